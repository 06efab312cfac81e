// The types that a setting can have, and how each is checked.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/config/assignment.hpp"
#include "core/lib/base/quantity.hpp"

namespace reprise {

/// Reads one assignment as the type that its key takes, and records the result as a Setting.
/// Each reading throws Error, with the origin and what the key takes, if the value does not fit.
class SettingReader {
 public:
  /// `assignment` must outlive the reader.
  SettingReader(std::string key, const Assignment& assignment);

  bool boolean();
  std::int64_t integer(std::int64_t lowest, std::int64_t highest);
  /// Empty for "auto".
  std::optional<std::int64_t> integer_or_auto(std::int64_t lowest, std::int64_t highest);
  double number(double lowest, double highest);
  std::uint64_t size();
  std::uint64_t positive_size();
  /// Empty for "auto".
  std::optional<std::uint64_t> size_or_auto();
  /// A size above zero, or a share of usable_memory() such as "70%".
  std::uint64_t memory();
  std::chrono::milliseconds duration(std::chrono::milliseconds shortest = {});
  /// A duration of a second or more, with its unit. Empty for "off".
  std::optional<std::chrono::milliseconds> age_or_off();

  std::string text();
  /// An integer reads as its digits.
  std::string text_or_integer();
  /// Not empty, and without spaces.
  std::string word();
  /// Empty for "off".
  std::string word_or_off();
  /// A word or nothing. It shows neither in the Setting nor in an Error.
  std::string secret();
  /// The index of the value in `choices`.
  std::size_t choice(const std::vector<std::string>& choices);
  /// Absolute, or empty for "".
  std::filesystem::path path();

  /// In all lists, one string stands for a list of one, and no item is empty.
  std::vector<std::string> texts();
  /// Each is "*", or a name with a scheme if `with_scheme` and else without; none has a path.
  std::vector<std::string> sites(bool with_scheme);
  /// Words, none twice. "off" stands for none.
  std::vector<std::string> names();
  std::vector<std::filesystem::path> paths();
  /// At least one. Hub ids stay as they are, and paths become absolute.
  std::vector<std::string> models();

  const Setting& setting() const { return setting_; }

 private:
  template <class Type>
  Type keep(Type value);
  const std::string* string() const;
  std::filesystem::path resolve(const std::string& path) const;
  [[noreturn]] void refuse(std::string_view expected) const;

  const Assignment& assignment_;
  Setting setting_;
};

}  // namespace reprise
