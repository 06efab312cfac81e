// Belady's optimum: what a cache would reuse if it knew the future.
//
// It is the most pages that any cache of so many can reuse, if it may keep any page that a request
// has just used or written, and decline any. No policy can do better. One that knew the future
// would do as well on a dense model with one tier, unless the trace has `reply_ids`: then the
// optimum may keep a page without its parent, which the store never does.
#pragma once

#include <cstdint>
#include <vector>

#include "core/cli/simulate/trace.hpp"

namespace reprise::simulate {

class Optimum {
 public:
  explicit Optimum(const Trace& trace);

  /// Returns how many different pages the trace has.
  std::uint64_t pages() const { return pages_; }
  /// Returns how many times a page is reused, with room for `capacity` pages.
  std::uint64_t hits(std::uint64_t capacity) const;

 private:
  /// For each event, and each of its pages that some request would reuse next: the event at which
  /// that request starts.
  std::vector<std::vector<std::uint32_t>> next_uses_;
  std::uint64_t pages_ = 0;
};

}  // namespace reprise::simulate
