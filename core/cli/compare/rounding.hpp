// Tells rounding from a fault. No fixed bound can: what rounding does to a node depends on its
// inputs, and a real model's have outliers. So the node is run again on inputs that are rounded a
// little more coarsely than a sound backend would, and an error may be a few times what that gives.
#pragma once

#include <reprise/kv.h>

#include <array>
#include <optional>

#include "core/cli/compare/piece.hpp"

namespace reprise::compare {

enum Phase { kPrefill, kDecode, kPhases };
inline constexpr std::array<const char*, kPhases> kPhaseNames = {"prefill", "decode"};

/// Over the rows of a phase. A row's error is a share of its length, or of the median length if
/// that is greater. It is infinite if a value on either side is not finite.
struct Spread {
  double median = 0;
  double worst = 0;
  std::size_t worst_token = 0;
  /// By what share the median row is too long. Rounding hardly moves this, so it shows a small
  /// fault that has one direction.
  double scale = 0;
};
using Errors = std::array<Spread, kPhases>;

/// Returns how a node's rows differ. They are the last ones of a text of so many tokens.
Errors measure(const sdk::Node& node, const Rows& got, const Rows& wanted, std::size_t tokens);

/// What a sound set-up may do to a piece's inputs, beyond holding them in 16 bits.
struct Rounding {
  bool bytes = false;  ///< It may round them to bytes, as products do.
  double noise = 0;    ///< As a share of a row's length; this stands for quantized weights or KV.
};

/// These return the share of a row's length that a sound quantizer loses. Null is 16 bits.
double noise_of(const sdk::TypeInfo& type);
double noise_of(const reprise_kv_quantizer* quantizer);

/// Returns a piece's inputs as they might be rounded. The same arguments give the same result.
std::vector<Rows> rounded(const sdk::Graph& graph, const Piece& piece, std::vector<Rows> inputs,
                          const Rounding& rounding);

/// An error that rounding does not explain.
struct Excess {
  Phase phase;
  const char* measure;  ///< "median", "worst" or "scale", as in Spread.
  double error;
  double bound;
  std::size_t worst_token;
};

/// The most that rounding explains of each measure of a Spread.
struct Bounds {
  double median;
  double worst;
  double scale;
};

/// `moved` is what rounded inputs did to the piece; with none, these are the least bounds that any
/// rounding gives it.
Bounds bounds_for(const sdk::Graph& graph, const Piece& piece, const Errors& moved = {},
                  const Rounding& rounding = {});

std::optional<Excess> find_excess(const Errors& errors, const Bounds& bounds);

}  // namespace reprise::compare
