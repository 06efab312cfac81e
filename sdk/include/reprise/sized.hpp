// Reading and writing the ABI's structs, which the other side may know in a shorter or a longer
// form. plugin.h has the rule. The host and the wrappers reach every struct that they did not
// allocate through these functions, so code above them always sees a whole one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "plugin.h"

namespace reprise::sdk {

/// Returns a struct with its size set and all else zero.
template <class Struct>
constexpr Struct sized() {
  Struct value{};
  value.size = sizeof(Struct);
  return value;
}

/// Returns a whole copy of `given`, in which the fields beyond its size are zero. A function of the
/// struct that takes the struct itself must still be passed `given`, and not the copy.
template <class Struct>
Struct read_sized(const Struct* given) {
  if (given->size >= sizeof(Struct)) {
    Struct whole = *given;
    whole.size = sizeof whole;
    return whole;
  }
  Struct whole{};
  std::memcpy(&whole, given, given->size);
  whole.size = sizeof whole;
  return whole;
}

/// Writes the fields of `value` that `room` has. Its size, and any later fields, stay as they are.
template <class Struct>
void write_sized(Struct value, Struct* room) {
  value.size = room->size;
  std::memcpy(room, &value, std::min(value.size, sizeof value));
}

/// Calls `change` with a whole copy of `room`, and writes that back unless it throws.
template <class Struct, class Change>
void update_sized(Struct* room, Change&& change) {
  Struct whole = read_sized(room);
  change(whole);
  write_sized(whole, room);
}

/// Whole copies of the structs in a list of pointers. Moving it leaves them where they are.
template <class Struct>
class SizedList {
 public:
  SizedList(const Struct* const* given, std::size_t count) : copies_(count), pointers_(count) {
    for (std::size_t i = 0; i < count; ++i) pointers_[i] = &(copies_[i] = read_sized(given[i]));
  }
  SizedList(SizedList&&) noexcept = default;

  std::span<Struct* const> items() const { return pointers_; }

 private:
  std::vector<Struct> copies_;
  std::vector<Struct*> pointers_;
};

}  // namespace reprise::sdk
