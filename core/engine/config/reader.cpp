#include "core/engine/config/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>

#include "core/lib/base/error.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/hub/hub_id.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

std::string show(std::monostate /*value*/) { return "a value of another type"; }
std::string show(bool value) { return value ? "true" : "false"; }
std::string show(std::int64_t value) { return std::to_string(value); }

// As TOML has it. fmt's "{:#}" gives "2." from version 10 on, which a profile would refuse.
std::string show(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == text.npos ? text + ".0" : text;
}

std::string show(const std::string& value) {
  std::string escaped;
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return '"' + printable(escaped) + '"';
}

std::string show(Texts items) {
  for (std::string& item : items) item = show(item);
  return '[' + join(items) + ']';
}

bool is_word(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return c <= ' ' || c == 0x7F; });
}

}  // namespace

SettingReader::SettingReader(std::string key, const Assignment& assignment)
    : assignment_(assignment),
      setting_{std::move(key), {}, {}, assignment.origin, assignment.is_default} {}

template <class Type>
Type SettingReader::keep(Type value) {
  setting_.value = value;
  setting_.shown = show(value);
  return value;
}

const std::string* SettingReader::string() const {
  return assignment_.bare ? &*assignment_.bare : std::get_if<std::string>(&assignment_.value);
}

fs::path SettingReader::resolve(const std::string& path) const {
  fs::path resolved;
  // ".." stays: before it there may be a link.
  for (const fs::path& part : fs::absolute(assignment_.folder / expand_home(path))) {
    if (part != ".") resolved /= part;
  }
  return resolved;
}

void SettingReader::refuse(std::string_view expected) const {
  const std::string given =
      string() != nullptr
          ? quote(*string())
          : std::visit([](const auto& value) { return show(value); }, assignment_.value);
  throw Error(
      fmt::format("{}: {} must be {}, not {}", setting_.origin, setting_.key, expected, given));
}

bool SettingReader::boolean() {
  const auto* value = std::get_if<bool>(&assignment_.value);
  if (value == nullptr) refuse("true or false (without quotes)");
  return keep(*value);
}

std::int64_t SettingReader::integer(std::int64_t lowest, std::int64_t highest) {
  const auto* value = std::get_if<std::int64_t>(&assignment_.value);
  if (value == nullptr || *value < lowest || *value > highest) {
    const bool bounded = highest < std::numeric_limits<std::int64_t>::max();
    const bool quoted = string() != nullptr && !assignment_.bare;
    refuse(fmt::format("an integer{}{}",
                       bounded ? fmt::format(" from {} to {}", lowest, highest) : "",
                       quoted ? " (without quotes)" : ""));
  }
  return keep(*value);
}

std::optional<std::int64_t> SettingReader::integer_or_auto(std::int64_t lowest,
                                                           std::int64_t highest) {
  if (string() != nullptr && text() == "auto") return {};
  const auto* value = std::get_if<std::int64_t>(&assignment_.value);
  if (value == nullptr || *value < lowest || *value > highest) {
    const bool quoted = string() != nullptr && !assignment_.bare;
    refuse(fmt::format("\"auto\" or an integer from {} to {}{}", lowest, highest,
                       quoted ? " (without quotes)" : ""));
  }
  return keep(*value);
}

double SettingReader::number(double lowest, double highest) {
  double value = std::nan("");
  if (const auto* real = std::get_if<double>(&assignment_.value)) value = *real;
  if (const auto* whole = std::get_if<std::int64_t>(&assignment_.value)) {
    value = static_cast<double>(*whole);
  }
  if (!std::isfinite(value) || value < lowest || value > highest) {
    refuse(std::isfinite(highest) ? fmt::format("a number from {} to {}", lowest, highest)
                                  : "a number");
  }
  return keep(value);
}

std::uint64_t SettingReader::size() {
  std::optional<std::uint64_t> bytes;
  if (const auto* value = std::get_if<std::int64_t>(&assignment_.value)) {
    if (*value >= 0) bytes = *value;
  } else if (string() != nullptr) {
    bytes = parse_size(*string());
  }
  if (!bytes) refuse(R"(a size such as "8G", "1.5 GiB" or a count of bytes)");
  keep(static_cast<std::int64_t>(*bytes));
  setting_.shown = show(format_size(*bytes));
  return *bytes;
}

std::uint64_t SettingReader::positive_size() {
  const std::uint64_t bytes = size();
  if (bytes == 0) refuse("above zero");
  return bytes;
}

std::optional<std::uint64_t> SettingReader::size_or_auto() {
  if (string() == nullptr || parse_size(*string())) return size();
  if (text() != "auto") refuse(R"("auto" or a size such as "8G")");
  return {};
}

std::uint64_t SettingReader::memory() {
  const auto share = string() != nullptr ? parse_percentage(*string()) : std::nullopt;
  if (!share) return positive_size();
  if (*share <= 0 || *share > 100) refuse("a share of RAM above 0% and up to 100%");
  const auto bytes =
      keep(static_cast<std::int64_t>(static_cast<double>(usable_memory()) * *share / 100));
  setting_.shown = show(format_size(bytes));
  return bytes;
}

std::chrono::milliseconds SettingReader::duration(std::chrono::milliseconds shortest) {
  const std::string given =
      string() != nullptr
          ? *string()
          : std::visit([](const auto& value) { return show(value); }, assignment_.value);
  const auto time = parse_duration(given);
  if (!time) refuse(R"(a duration such as "60s", "500ms", "5m" or "1h", of at most a year)");
  if (*time < shortest) refuse(fmt::format("at least \"{}ms\"", shortest.count()));
  const double seconds = keep(std::chrono::duration<double>(*time).count());
  setting_.shown = show(fmt::format("{}s", seconds));
  return *time;
}

std::optional<std::chrono::milliseconds> SettingReader::age_or_off() {
  const std::string given = string() != nullptr ? text() : "";
  if (given == "off") return {};
  const auto time = parse_duration(given);
  // A bare 30 would mean seconds, and delete all that was meant to stay for a month.
  if (!time || *time < std::chrono::seconds(1) ||
      std::isalpha(static_cast<unsigned char>(given.back())) == 0) {
    refuse(R"("off" or a duration with its unit, such as "30d" or "12h", from a second to a year)");
  }
  keep(std::chrono::duration<double>(*time).count());
  setting_.shown = show(given);
  return time;
}

std::string SettingReader::text() {
  if (string() == nullptr || string()->find('\0') != std::string::npos) refuse("a string");
  return keep(*string());
}

std::string SettingReader::text_or_integer() {
  const auto* value = std::get_if<std::int64_t>(&assignment_.value);
  return value != nullptr && string() == nullptr ? keep(std::to_string(*value)) : text();
}

std::string SettingReader::word() {
  std::string value = text();
  if (value.empty() || !is_word(value)) refuse("a name without spaces");
  return value;
}

std::string SettingReader::word_or_off() {
  const std::string value = word();
  return value == "off" ? "" : value;
}

std::string SettingReader::secret() {
  if (string() == nullptr || !is_word(*string())) {
    throw Error(fmt::format("{}: {} must be a string without spaces or line breaks",
                            setting_.origin, setting_.key));
  }
  keep(std::string(string()->empty() ? "" : "(hidden)"));
  return *string();
}

std::size_t SettingReader::choice(const Texts& choices) {
  const auto found = string() != nullptr ? std::ranges::find(choices, text()) : choices.end();
  if (found == choices.end()) refuse("one of " + show(choices));
  return found - choices.begin();
}

fs::path SettingReader::path() {
  const std::string value = text();
  return value.empty() ? value : keep(resolve(value).string());
}

Texts SettingReader::texts() {
  Texts items;
  if (const auto* list = std::get_if<Texts>(&assignment_.value)) {
    items = *list;
  } else if (string() == nullptr) {
    refuse("a string or a list of strings");
  } else if (assignment_.bare && string()->starts_with('[')) {
    refuse(R"(a string or a list, quoted for the shell as in '["a", "b"]')");
  } else if (!string()->empty()) {
    items = {*string()};
  }
  for (const std::string& item : items) {
    if (item.empty() || item.find('\0') != item.npos) refuse("a list without empty strings");
  }
  return keep(items);
}

Texts SettingReader::sites(bool with_scheme) {
  Texts items = texts();
  for (std::string_view item : items) {
    if (item == "*" || (with_scheme && item == "null")) continue;
    const std::size_t scheme = item.find("://");
    if (scheme != item.npos) item.remove_prefix(scheme + 3);
    if (with_scheme && item.ends_with('/')) item.remove_suffix(1);
    if ((scheme != item.npos) != with_scheme || !is_word(item) ||
        item.find_first_of("/*") != item.npos) {
      refuse(with_scheme ? R"("*" or origins such as "http://localhost:3000")"
                         : R"("*" or names such as "host.docker.internal")");
    }
  }
  return items;
}

Texts SettingReader::names() {
  Texts items = texts();
  if (items == Texts{"off"}) return keep(Texts());
  for (const std::string& item : items) {
    if (!is_word(item) || std::ranges::count(items, item) > 1) refuse("a list of different names");
  }
  return items;
}

std::vector<fs::path> SettingReader::paths() {
  Texts items = texts();
  for (std::string& item : items) item = resolve(item);
  keep(items);
  return {items.begin(), items.end()};
}

Texts SettingReader::models() {
  Texts items = texts();
  if (items.empty()) refuse("at least one file, folder or hub id");
  for (std::string& item : items) {
    std::error_code unreadable;
    if (!parse_hub_id(item) || fs::exists(resolve(item), unreadable)) item = resolve(item);
  }
  return keep(items);
}

}  // namespace reprise
