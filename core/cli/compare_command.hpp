// The command `reprise compare`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/engine/config/sources.hpp"

namespace reprise::compare {

struct Options {
  /// What makes B of A: a profile in place of A's, or settings as KEY=VALUE, or both.
  std::vector<std::string> against;
  std::filesystem::path text;  ///< If it is empty, a built-in text is read.
  std::uint32_t tokens = 256;  ///< The most to read; at least 2.
  bool json = false;
};

/// Prints how far A's predictions are from B's, and where the two part. Returns 1 if a node differs
/// by more than rounding, or a model gives no finite logits. Throws Error.
int run(const Overrides& overrides, const Options& options);

}  // namespace reprise::compare
