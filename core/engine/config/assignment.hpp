// A setting on its way in, and once it is in effect.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace reprise {

/// std::monostate stands for TOML that no setting takes, such as a date or a list of tables.
using SettingValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<std::string>>;

/// A value as the user gave it, not yet checked.
struct Assignment {
  std::string key;  ///< Dotted; or the variable's name, if `is_variable`.
  SettingValue value;
  std::string origin;  ///< "FILE:LINE", a variable's name or a flag.
  /// What relative paths start from. Empty for the working directory.
  std::filesystem::path folder = {};
  /// As typed in a variable or after --set, where 123 may be meant as a string.
  std::optional<std::string> bare = {};
  bool is_variable = false;
  bool is_default = false;  ///< It stands in the default profile.
};

/// A checked value. A secret is already hidden in both forms.
struct Setting {
  std::string key;
  SettingValue value;  ///< Sizes are in bytes, durations in seconds, and paths absolute.
  std::string shown;   ///< For people, in TOML's syntax.
  std::string origin;
  bool is_default = false;  ///< It stands in the default profile.
};

}  // namespace reprise
