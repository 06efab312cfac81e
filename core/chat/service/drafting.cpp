#include "core/chat/service/drafting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/engine/draft/drafting_runner.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

bool drafter_is_default(const Runtime& runtime) {
  return std::ranges::find(runtime.effective, "use.drafter", &Setting::key)->is_default;
}

/// A drafter may load a model with these limits. Nobody would drop its window pages, so it keeps
/// every token.
reprise_limits without_windows(reprise_limits limits) {
  limits.window_tokens = 0;
  return limits;
}

}  // namespace

Drafting::Drafting(Runtime& runtime, ModelLoader& loader) : loader_(loader) {
  const std::string& name = runtime.settings.drafter;
  if (name.empty()) return;
  OpenDrafter drafter(runtime, name);
  try {
    tap_width_ = loader.allow_drafts(drafter.max_depth(), drafter.tap());
    drafter_ = std::move(drafter);
  } catch (const Error& error) {
    const std::string message = fmt::format(
        "drafter {} cannot be used: {}; set use.drafter to \"off\"", name, error.what());
    if (!drafter_is_default(runtime)) throw Error(message);
    log::warning(message);
  }
}

void Drafting::add_to(MemoryNeeds& needs) {
  if (!drafter_) return;
  needs.consumers.push_back(
      drafter_->plan(without_windows(loader_.limits()), tap_width_, needs.state_bytes > 0));
}

Drafter* Drafting::load(std::unique_ptr<Runner>& runner, const MemoryPlan& plan) {
  if (!drafter_) return nullptr;
  reprise_limits limits = without_windows(loader_.limits(plan.context));
  limits.pool_tokens = plan.pool_tokens();
  const DrafterStateFormat drafter_state = drafter_->load(limits);
  log::info(fmt::format(
      "drafter: {}, {} {} tokens a step", drafter_->name(),
      drafter_->fixed_depth() ? "always checked, for up to" : "where it pays, for up to",
      drafter_->max_depth()));
  auto both =
      std::make_unique<DraftingRunner>(std::move(runner), std::move(*drafter_), drafter_state);
  Drafter* const drafter = both.get();
  runner = std::move(both);
  return drafter;
}

}  // namespace reprise
