#pragma once

#include <cstddef>

namespace reprise::cpu {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Zeroed memory that costs nothing until it is touched, on huge pages where the system gives them.
class Region {
 public:
  explicit Region(std::size_t bytes);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  std::byte* data() const { return data_; }

 private:
  std::size_t mapped_bytes_;
  void* mapping_;
  std::byte* data_;
};

}  // namespace reprise::cpu
