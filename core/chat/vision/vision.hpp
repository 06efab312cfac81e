#pragma once

#include <memory>
#include <string>

#include "core/chat/service/service.hpp"
#include "core/chat/vision/patches.hpp"
#include "core/engine/model/load_model.hpp"

namespace reprise {

/// Takes the served model's vision tower, if it has one, through the stages of a start.
class Vision {
 public:
  /// Describes the tower, and has the loader plan for pictures. Throws Error for an mmproj file
  /// that is bad or another model's.
  Vision(Runtime& runtime, PluginHandle<reprise_backend> backend, const Checkpoint& checkpoint,
         ModelLoader& loader);

  void add_to(MemoryNeeds& needs) const;
  /// Sets the service's `pictures`, and its `tower` if there is one. Throws Error.
  void load(Service& service);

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
