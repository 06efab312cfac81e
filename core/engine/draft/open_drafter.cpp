#include "core/engine/draft/open_drafter.hpp"

#include <fmt/format.h>

#include <reprise/error.hpp>

#include "core/engine/cache/page_chain.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

[[noreturn]] void refuse_drafter(const std::string& name, std::string_view reason) {
  throw Error(fmt::format(
      "drafter {} cannot be used: {}; or set use.drafter to another, or to \"off\"", name, reason));
}

template <class Function, class... Arguments>
void call_or_refuse(const std::string& name, Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
  } catch (const sdk::Failure& failure) {
    refuse_drafter(name, failure.what());
  }
}

}  // namespace

OpenDrafter::OpenDrafter(Runtime& runtime, const std::string& name)
    : plugin_(runtime.plugins.get<reprise_drafter>(name, REPRISE_DRAFTER_INTERFACE)),
      handle_(nullptr, table().close),
      traits_(sdk::sized<reprise_draft_traits>()),
      max_age_(runtime.settings.cache.max_age.value_or(std::chrono::milliseconds())) {
  reprise_drafting* opened = nullptr;
  call_or_refuse(name, table().open, &table(), plugin_.host, &opened, &traits_);
  handle_.reset(opened);
  if (traits_.max_depth < 1 || traits_.max_depth > REPRISE_DEEPEST_DRAFT) {
    refuse_drafter(name, fmt::format("its depth of {} is not from 1 to {}; tell its author",
                                     traits_.max_depth, int{REPRISE_DEEPEST_DRAFT}));
  }
}

Consumer OpenDrafter::plan(const reprise_limits& limits, std::uint32_t tap_width, bool hybrid) {
  auto needs = sdk::sized<reprise_draft_needs>();
  call_or_refuse(name(), table().plan, handle(), &limits, &needs);
  if (needs.export_state_bytes > 0 && !hybrid) {
    refuse_drafter(
        name(),
        "it has a recurrent state, which is saved only with a hybrid model's; draft for a "
        "dense model with a dense one");
  }
  drafter_state_ = {{}, needs.export_token_bytes, needs.export_state_bytes};
  tap_width_ = tap_width;
  const std::uint64_t row_bytes = tap_width * sizeof(float);
  const std::uint64_t exported =
      cache::kPageTokens * drafter_state_.token_bytes + drafter_state_.state_bytes;
  return {.name = "drafter " + name(),
          .fixed_bytes = needs.fixed_bytes + limits.step_tokens * row_bytes,
          .token_bytes = needs.token_bytes,
          .slot_bytes = needs.slot_bytes + max_depth() * row_bytes,
          .point_bytes = exported > 0 ? sizeof(Key) + exported : 0,
          .device = traits_.device != nullptr ? traits_.device : "",
          .payer = name()};
}

DrafterStateFormat OpenDrafter::load(const reprise_limits& limits) {
  Key identity{};
  call_or_refuse(name(), table().load, handle(), &limits, identity.data());
  KeyBuilder key("reprise.annex/1");
  key.text(name()).key(identity);
  if (!plugin_.build_id.empty()) key.text(plugin_.build_id);
  drafter_state_.identity = key.finish();
  return drafter_state_;
}

void OpenDrafter::remember(const Key& partition, std::span<const Token> tokens,
                           std::size_t first) const {
  reprise_turn turn{sizeof turn,
                    {},
                    tokens.data(),
                    static_cast<std::uint32_t>(tokens.size()),
                    static_cast<std::uint32_t>(first),
                    max_age_.count()};
  std::ranges::copy(partition, turn.partition);
  const auto function = sdk::read_sized(plugin_.table).remember;
  if (function != nullptr) sdk::checked(function, handle(), &turn);
}

}  // namespace reprise
