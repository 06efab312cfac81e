// What the machine can do at best, and how much of that a model's step needs.
#pragma once

#include <cstdint>
#include <reprise/graph.hpp>
#include <string>
#include <vector>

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

/// One token's share of a graph's products, and of its keys and values.
struct TokenWork {
  explicit TokenWork(const sdk::Graph& graph);

  /// Returns how many tokens' worth of keys and values it reads after `depth` others. Windows and
  /// selected blocks make that fewer than `depth`, and layers that share keys more.
  double tokens_read(double depth) const;

  double weight_bytes = 0;
  double operations = 0;
  double head_operations = 0;  ///< Of those, what only a token with logits needs.

 private:
  struct Reader {
    double width;  ///< The values of each token that it reads.
    double reach;  ///< The most tokens.
  };

  std::vector<Reader> readers_;
  double kept_width_ = 0;
};

}  // namespace reprise
