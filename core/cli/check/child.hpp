#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "core/engine/config/sources.hpp"

namespace reprise::check {

/// The first rules, which hold for any plugin and try none of its work.
inline constexpr std::size_t kCommonRules = 4;

struct Outcome {
  std::string rule;
  std::string result;  ///< "ok", "broken" or "skipped".
  std::string detail;
};

struct Order {
  std::filesystem::path plugin;
  Overrides overrides;
  std::chrono::seconds patience{};  ///< For each rule.
};

/// Tries a plugin's rules in a child process, and reports each as it ends. A crash or a hang breaks
/// that rule, and a new child takes the rest. Call it before any thread starts. Throws Error for
/// settings that are wrong.
void check_in_child(const Order& order, const std::function<void(const Outcome&)>& report);

}  // namespace reprise::check
