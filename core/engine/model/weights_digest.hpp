// The digest of what a graph computes: the content of its tensors and their scales, the types that
// they are held in, and its nodes. It does not depend on where the files are.
//
// Code cannot be digested from here, which is what build ids and revisions are for. This covers
// what code may depend on besides: a custom op counts by the settings that the family read and by
// its result for one fixed row, and a tensor that a family from plugins.path made by its content.
#pragma once

#include <chrono>
#include <filesystem>

#include "core/engine/model/model_graph.hpp"
#include "core/lib/base/key.hpp"

namespace reprise {

/// Gives ModelIdentity::weights. Make it before the weights are loaded and finish it afterwards, so
/// that it is the digest of what the backend was given.
class WeightsDigest {
 public:
  /// `graph` must outlive it. A file that changed just before `now` is not put in the memo.
  explicit WeightsDigest(const ModelGraph& graph, std::chrono::system_clock::time_point now =
                                                      std::chrono::system_clock::now());

  /// Returns the digest. It reads the tensors unless the memo at that path knows their files; an
  /// empty path knows none. Throws Error if
  /// a file cannot be read, or has changed in the meantime.
  Key finish(const std::filesystem::path& memo) const;

 private:
  const ModelGraph& graph_;
  Key files_;
  bool settled_ = true;  ///< Any later change to a file will show in its times.
};

}  // namespace reprise
