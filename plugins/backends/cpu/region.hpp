#pragma once

#include <cstddef>

namespace reprise::cpu {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Zeroed memory that costs nothing until it is touched.
class Region {
 public:
  /// Huge pages, where the system gives them, read faster. Small ones suit what is seldom full.
  enum class Pages { huge, small };

  explicit Region(std::size_t bytes, Pages pages = Pages::huge);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  std::byte* data() const { return data_; }

  /// Gives the system's whole pages within a range back to it. They are zero when next touched.
  void give_back(std::size_t offset, std::size_t bytes);
  /// For what is touched from now on. A huge page would fill the gaps that `give_back` leaves.
  void use(Pages pages);

 private:
  std::size_t mapped_bytes_;
  void* mapping_;
  std::byte* data_;
};

}  // namespace reprise::cpu
