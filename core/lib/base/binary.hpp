// The binary encoding of stored records.
//
// A number, an enumerator or a Key is its own little-endian bytes, and a bool is one byte. A string
// or a vector is a 32-bit count and then its items. An optional is a bool and then its value, if it
// has one. Any other type is its fields in order, which a `Format` lists once for both directions:
//
//   struct Format {
//     static void fields(auto& io, Is<Range> auto& range) {
//       io(range.begin, range.end);
//       io.require(range.begin <= range.end);
//     }
//   };
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/key.hpp"

namespace reprise::binary {

static_assert(std::endian::native == std::endian::little);

/// `Wanted`, const for a writer and mutable for a reader.
template <class T, class Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

template <class T>
concept Plain = !std::same_as<T, bool> && (std::is_scalar_v<T> || std::same_as<T, Key>);
template <class T>
concept List = std::same_as<T, std::string> || std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

/// Appends values to a buffer, which must outlive it.
template <class Format>
class Writer {
 public:
  explicit Writer(std::vector<std::byte>& bytes) : bytes_(bytes) {}

  void operator()(const auto&... values) { (write(values), ...); }
  /// Does nothing: only a reader checks.
  void require(bool /*is_sound*/) const {}

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (Plain<T> || std::same_as<T, bool>) {
      append(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (List<T>) {
      write(static_cast<std::uint32_t>(value.size()));
      if constexpr (Plain<typename T::value_type>) {
        append(std::as_bytes(std::span(value)));
      } else {
        for (const auto& item : value) write(item);
      }
    } else if constexpr (Optional<T>) {
      write(value.has_value());
      if (value) write(*value);
    } else {
      Format::fields(*this, value);
    }
  }

  void append(std::span<const std::byte> more) {
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  std::vector<std::byte>& bytes_;
};

/// Reads values from bytes that may be damaged, and must outlive it. It throws Error if they end
/// early or break a rule of the format, having allocated no more than a few times their size.
template <class Format>
class Reader {
 public:
  /// `what` names what the bytes should be, such as "a list of conversations", for the error.
  Reader(std::span<const std::byte> bytes, const char* what) : bytes_(bytes), what_(what) {}

  /// Lists and optionals among the values must be empty.
  void operator()(auto&... values) { (read(values), ...); }
  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }
  void require(bool is_sound) const {
    if (!is_sound) throw Error(std::string("it is not ") + what_);
  }
  bool is_done() const { return bytes_.empty(); }
  /// Returns the bytes that have not been read, for a reader of another format.
  std::span<const std::byte> rest() const { return bytes_; }

 private:
  template <class T>
  void read(T& value) {
    if constexpr (std::same_as<T, bool>) {
      value = next<std::uint8_t>() != 0;
    } else if constexpr (Plain<T>) {
      take(&value, sizeof(T));
    } else if constexpr (List<T>) {
      read_items(value, next<std::uint32_t>());
    } else if constexpr (Optional<T>) {
      if (next<bool>()) read(value.emplace());
    } else {
      Format::fields(*this, value);
    }
  }

  template <List T>
  void read_items(T& list, std::size_t count) {
    using Item = typename T::value_type;
    if constexpr (Plain<Item>) {
      require(count <= bytes_.size() / sizeof(Item));
      list.resize(count);
      if (count > 0) take(list.data(), count * sizeof(Item));
    } else {
      // It grows only as items are read, so a false count costs nothing.
      while (list.size() < count) read(list.emplace_back());
    }
  }

  void take(void* destination, std::size_t size) {
    require(size <= bytes_.size());
    std::memcpy(destination, bytes_.data(), size);
    bytes_ = bytes_.subspan(size);
  }

  std::span<const std::byte> bytes_;
  const char* what_;
};

}  // namespace reprise::binary
