// Runs `reprise check` in child processes, so that a plugin's crash or hang is only a broken rule.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/cli/check/measure.hpp"
#include "core/engine/config/sources.hpp"

namespace reprise::check {

/// So many rules come first, which hold for any plugin and try none of its work.
inline constexpr std::size_t kCommonRules = 4;

/// What became of one rule.
struct Outcome {
  std::string rule;
  std::string result;  ///< "ok", "broken" or "skipped".
  std::string detail;
  std::vector<Measure> measures = {};
};

/// The plugin to check, and the settings to check it with.
struct ChildOptions {
  std::filesystem::path plugin;
  Overrides overrides;
  std::chrono::seconds timeout{};  ///< The longest that one rule may take.
};

/// Tries a plugin's rules in a child process, and reports each as it ends. A crash or a hang breaks
/// that rule, and a new child takes the rest. Call it before any thread starts. Throws Error for
/// settings that are wrong.
void check_in_child(const ChildOptions& options, const std::function<void(const Outcome&)>& report);

}  // namespace reprise::check
