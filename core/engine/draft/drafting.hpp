#pragma once

#include <memory>
#include <optional>

#include "core/engine/draft/open_drafter.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/scheduler/drafter.hpp"

namespace reprise {

/// Takes use.drafter through the stages of a start. Without a drafter each does nothing.
class Drafting {
 public:
  /// Opens the drafter, and has the loader plan for it. Throws Error; but where the backend cannot
  /// check drafts and the user chose no drafter, it only warns.
  Drafting(Runtime& runtime, ModelLoader& loader);

  void add_to(MemoryNeeds& needs);
  /// Loads the drafter, and replaces `runner` by one that includes it. Throws Error.
  Drafter* load(std::unique_ptr<Runner>& runner, const MemoryPlan& plan);

 private:
  const ModelLoader& loader_;
  std::optional<OpenDrafter> drafter_;
  std::uint32_t tap_width_ = 0;
};

}  // namespace reprise
