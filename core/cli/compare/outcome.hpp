// What `reprise compare` prints.
#pragma once

#include <array>
#include <string>

#include "core/cli/check/divergence.hpp"
#include "core/cli/compare/findings.hpp"

namespace reprise::compare {

struct Outcome {
  std::array<std::string, 2> setups;
  std::size_t tokens = 0;
  std::vector<std::string>
      failures;           ///< Why a whole model gave no logits, or none that are finite.
  check::Divergence all;  ///< Of A from B. It has no rows unless both gave logits.
  std::array<check::Divergence, kPhases> phases;
  bool identical = false;  ///< The logits are the same, bit for bit. No nodes are compared then.
  Findings findings;
};

void print_text(const Outcome& outcome);
void print_json(const Outcome& outcome);

}  // namespace reprise::compare
