// Gives an ngram_embed node's rows during a step. Its tables stay with the host, on disk.
#pragma once

#include <exception>
#include <mutex>
#include <reprise/ngrams.hpp>
#include <utility>

#include "api.hpp"

namespace reprise::ggml {

class TableReader {
 public:
  /// Throws for tables of a type that ggml cannot decode.
  explicit TableReader(const sdk::Node& node);

  /// A custom op of ggml, whose context is a reader and whose source is the node's input. Such an
  /// op cannot fail, so after a read that does, it gives zeros and keeps the failure.
  static void run(ggml_tensor* result, int thread, int threads, void* context);

  /// Returns what went wrong since the last call, or null. Not during a step.
  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

 private:
  void read(const float* ids, std::size_t head, std::span<float> row);

  sdk::NgramTable table_;
  std::mutex mutex_;  ///< Guards `failure_` during a step.
  std::exception_ptr failure_;
};

}  // namespace reprise::ggml
