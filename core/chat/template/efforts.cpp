#include "core/chat/template/efforts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/template/probes.hpp"

namespace reprise::chat {

EffortSyntax EffortSyntax::of(const ChatTemplate& chat_template, const ThinkSyntax& think) {
  constexpr const char* kNonsense = "ProbeEffort";
  constexpr std::size_t kLevelsOfAScale = 3;
  const std::string on =
      think.switch_variable.empty() ? "" : fmt::format(R"("{}": true, )", think.switch_variable);
  for (const char* variable : {think.effort_variable.c_str(), "reasoning_effort", "thinking_effort",
                               "reasoning_strength"}) {
    if (*variable == '\0' || !chat_template.mentions(variable)) continue;
    const auto shown = [&](std::string_view level) {
      const std::string variables = fmt::format(R"({{{}"{}": "{}"}})", on, variable, level);
      return probe::text_of(chat_template, {{probe::question()}, {}, variables});
    };
    const std::string unknown = shown(kNonsense);
    // It prints any word, and its model has seen the usual three.
    if (unknown.find(kNonsense) != std::string::npos) {
      return {variable, {Effort::low, Effort::medium, Effort::high}};
    }
    EffortSyntax syntax{variable};
    for (std::size_t level = 0; level < kEffortNames.size(); ++level) {
      const std::string text = shown(kEffortNames[level]);
      if (!text.empty() && text != unknown) syntax.levels.push_back(static_cast<Effort>(level));
    }
    syntax.partial = !unknown.empty() && syntax.levels.size() < kLevelsOfAScale;
    if (!syntax.levels.empty()) return syntax;
  }
  return {};
}

std::optional<Effort> EffortSyntax::nearest(Effort wanted) const {
  if (std::ranges::count(levels, wanted) > 0) return wanted;
  std::optional<Effort> best;
  const auto distance = [wanted](Effort level) {
    return std::abs(static_cast<int>(level) - static_cast<int>(wanted));
  };
  for (const Effort level : levels) {
    if (partial || level == Effort::none) continue;
    if (!best || distance(level) <= distance(*best)) best = level;
  }
  return best;
}

}  // namespace reprise::chat
