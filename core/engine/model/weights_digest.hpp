#pragma once

#include <chrono>
#include <filesystem>

#include "core/engine/model/model_graph.hpp"
#include "core/lib/base/key.hpp"

namespace reprise {

/// ModelIdentity::weights. Make it before the weights are loaded and finish it afterwards, so that
/// it is the digest of what the backend was given.
class WeightsDigest {
 public:
  /// `graph` must outlive it.
  explicit WeightsDigest(const ModelGraph& graph, std::chrono::system_clock::time_point now =
                                                      std::chrono::system_clock::now());

  /// Reads the tensors, unless `memo` knows their files; an empty path knows none. Throws Error if
  /// a file cannot be read, or has changed in the meantime.
  Key finish(const std::filesystem::path& memo) const;

 private:
  const ModelGraph& graph_;
  Key files_;
  bool settled_ = true;  ///< Any later change to a file will show in its times.
};

}  // namespace reprise
