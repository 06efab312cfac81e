// What the machine can do at best, and how much of that a model's step needs.
#pragma once

#include <cstdint>
#include <reprise/graph.hpp>
#include <string>

namespace reprise {

struct Ceilings {
  unsigned threads = 0;
  double bytes_per_second = 0;       ///< Read from memory.
  double operations_per_second = 0;  ///< Of dot products of bytes; a multiply-add is two.
  std::string instructions;          ///< Those that gave that rate.
};

/// The best of many tries, on all the processors that the process may use. It takes two seconds,
/// and 512 MiB meanwhile.
Ceilings measure_ceilings();

/// One token's share of a graph's products.
struct TokenWork {
  explicit TokenWork(const sdk::Graph& graph);

  double weight_bytes = 0;
  double operations = 0;
  double head_operations = 0;  ///< Of those, what only a token with logits needs.
};

}  // namespace reprise
