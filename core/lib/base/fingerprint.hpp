// Hashes that tell where two runs of bytes part, without keeping the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/base/binary.hpp"

namespace reprise {

/// A fast hash that is the same in every release. A collision never causes a hit.
std::uint64_t digest(std::string_view bytes, std::uint64_t hash = 0);

/// Enough of a run of bytes to say where another parts from it.
///
/// Only the size and a 32-bit hash of each block are ever stored, since a hash for each byte would
/// spell the text out. So after a restart the answer is a block, not a byte. The hashes can still
/// confirm a guess, so a tier must be treated as private.
struct Fingerprint {
  static constexpr std::size_t kBlock = 64;

  struct Overlap {
    std::size_t common = 0;  ///< So many leading bytes are equal.
    bool exact = true;       ///< If not, up to kBlock - 1 more may be.
  };

  /// Lists the stored fields, for the formats of base/binary.hpp that include a fingerprint.
  struct Format {
    static void fields(auto& io, binary::Is<Fingerprint> auto& print) {
      io(print.size, print.blocks);
      const std::size_t room = print.blocks.size() * kBlock;
      io.require(print.size <= room && room - print.size < kBlock);
    }
  };

  static Fingerprint of(std::string_view bytes);

  Overlap overlap(std::string_view other) const;
  bool equals(std::string_view other) const;
  /// Returns roughly how much memory it takes.
  std::size_t bytes() const;

  std::size_t size = 0;
  std::vector<std::uint32_t> blocks;
  std::optional<std::string> text;  ///< These are the bytes themselves, unless a tier gave it.
};

}  // namespace reprise
