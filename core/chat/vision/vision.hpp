#pragma once

#include <memory>
#include <string>

#include "core/chat/vision/patches.hpp"
#include "core/chat/vision/picture_reader.hpp"
#include "core/engine/memory/ledger.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"

namespace reprise {

/// Takes the served model's vision tower, if it has one, through the stages of a start.
class Vision {
 public:
  /// Describes the tower, and has the loader plan for pictures. Throws Error for an mmproj file
  /// that is bad or another model's.
  Vision(Runtime& runtime, PluginHandle<reprise_backend> backend, const Checkpoint& checkpoint,
         ModelLoader& loader);

  void add_to(MemoryNeeds& needs) const;
  struct Loaded {
    std::unique_ptr<PictureReader> reader;
    /// It uses the reader, and is null if that refuses every picture.
    std::unique_ptr<PictureEncoder> encoder;
  };
  /// Pixels are charged to `owner` on the ledger. Only with tiers are the weights hashed. Throws
  /// Error.
  Loaded load(const std::shared_ptr<Ledger>& ledger, const std::string& owner, bool has_tiers);

 private:
  bool describe(Runtime& runtime, const Checkpoint& checkpoint, const ModelGraph& served);

  PluginHandle<reprise_backend> backend_;
  std::string refusal_;  ///< Why the model takes no pictures; empty if it does.
  std::unique_ptr<const ModelGraph> graph_;
  vision::PatchFormat format_;
  reprise_limits limits_{};
  reprise_footprint footprint_{};
};

}  // namespace reprise
