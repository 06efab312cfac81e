// A checkpoint as tokenizer plugins see it: the host's side of reprise_tokenizer_source.
#pragma once

#include <reprise/tokenizer.h>

#include <map>
#include <memory>
#include <string>

#include "core/lib/base/json.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// Hands out the checkpoint's keys without a copy, and holds each file that a plugin has asked for,
/// so that the next plugin does not parse it again. It is for one thread, and the checkpoint must
/// outlive it.
class CheckpointView {
 public:
  explicit CheckpointView(const Checkpoint& checkpoint);
  CheckpointView(const CheckpointView&) = delete;
  CheckpointView& operator=(const CheckpointView&) = delete;
  ~CheckpointView();

  const reprise_tokenizer_source* get() { return &source_; }

 private:
  struct Calls;

  const Checkpoint& checkpoint_;
  std::string printable_path_;
  std::map<std::string, std::string> files_;
  std::map<std::string, std::unique_ptr<const Json>> documents_;
  reprise_tokenizer_source source_;
};

}  // namespace reprise
