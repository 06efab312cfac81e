#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/engine/store/store.hpp"

namespace reprise::cache {

/// How one turn's writes to the tiers have gone.
struct WriteStatus {
  std::size_t pending = 0;
  std::uint64_t mark = 0;  ///< The store's, after the last of them was queued.
  WriteFault fault;        ///< The first.
  /// The end of the first page that no tier took. What reaches that far is no use without it.
  std::uint32_t lost_from = std::numeric_limits<std::uint32_t>::max();
  bool reply_sent = false;  ///< So only the log can tell of a fault.
};

}  // namespace reprise::cache
