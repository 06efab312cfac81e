// Block traces: recorded requests, without text, as runs of ids that stand for blocks of tokens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "core/lib/base/key.hpp"

namespace reprise::simulate {

inline constexpr std::uint64_t kLargestTrace = 256 << 20;

struct TracedRequest {
  double time = 0;  ///< Seconds from the start.
  std::uint32_t tokens = 0;
  std::vector<Key> pages;  ///< Equal where two prompts of one file start alike.
};

/// The requests of all the files, or of a folder's *.json, in the order of time. Each file starts
/// `stagger` seconds after the one before. Throws Error.
std::vector<TracedRequest> read_traces(const std::vector<std::filesystem::path>& paths,
                                       double stagger);

}  // namespace reprise::simulate
