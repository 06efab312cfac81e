#include "core/lib/schema/validator.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "core/lib/base/strings.hpp"
#include "core/lib/schema/formats.hpp"

namespace reprise::schema {
namespace {

constexpr std::int64_t kMaxSteps = 2'000'000;
constexpr int kMaxSchemaNesting = 400;
constexpr std::uint32_t kMaxBacktracks = 1'000'000;
constexpr std::uint32_t kMaxMatchKibibytes = 16 << 10;

struct OverBudget : std::exception {};

using Regex = std::shared_ptr<const pcre2_code>;

/// With ECMAScript's `\u`, `$` and `[^]`. Null if it is malformed.
Regex compile_regex(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE place = 0;
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY |
                                     PCRE2_ALLOW_EMPTY_CLASS | PCRE2_NEVER_BACKSLASH_C;
  const std::unique_ptr<pcre2_compile_context, void (*)(pcre2_compile_context*)> context(
      pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_ALT_BSUX);
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), kOptions,
                        &error, &place, context.get()),
          pcre2_code_free};
}

bool is_integer(const Json& value) {
  return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
}

/// A name that is no type's allows anything.
bool has_type(const Json& value, const Json& name) {
  static const std::set<std::string> kTypes = {"null",   "boolean", "number",
                                               "string", "array",   "object"};
  if (name == "integer") return is_integer(value);
  return !name.is_string() || !kTypes.contains(name.get<std::string>()) ||
         name == value.type_name();
}

bool is_multiple(const Json& value, const Json& step) {
  if (value.is_number_integer() && step.is_number_integer()) {
    return value.get<std::int64_t>() % step.get<std::int64_t>() == 0;
  }
  // Both were written in decimal, and each has been rounded once.
  const double times = value.get<double>() / step.get<double>();
  return std::abs(times - std::round(times)) <= 1e-15 * std::abs(times);
}

/// The members or items that a schema has spoken of, for unevaluatedProperties and -Items.
using Evaluated = std::set<const Json*>;

class Validator {
 public:
  explicit Validator(References& document) : document_(document) {}

  bool meets(const Json& schema, const Json& value, Evaluated* evaluated = nullptr) {
    if (!schema.is_object()) return schema != false || breach("false");
    if (++nesting_ > kMaxSchemaNesting) throw OverBudget();
    Evaluated own;
    const Place place{schema, value, own};
    bool met = true;
    for (const auto& [keyword, rule] : schema.get_ref<const Json::object_t&>()) {
      spend(1);
      if (!(met = holds(place, keyword, rule))) break;
    }
    met = met && meets_rest(place, value.is_array() ? "unevaluatedItems" : "unevaluatedProperties");
    if (met && evaluated != nullptr) evaluated->merge(own);
    --nesting_;
    return met;
  }

  std::string last_breach() const {
    return fmt::format("{} breaks {}", where_.empty() ? "the value" : quote(where_),
                       quote(broken_));
  }

 private:
  struct Place {
    const Json& schema;
    const Json& value;
    Evaluated& evaluated;
  };

  void spend(std::size_t steps) {
    if ((steps_left_ -= static_cast<std::int64_t>(steps)) < 0) throw OverBudget();
  }

  bool breach(std::string_view keyword) {
    where_.clear();
    broken_ = keyword;
    return false;
  }

  const Json* beside(const Place& place, std::string_view keyword) {
    return document_.member(place.schema, keyword);
  }

  bool holds(const Place& place, const std::string& keyword, const Json& rule) {
    if (is_reference(keyword)) {
      const Json* target = document_.find(place.schema, rule);
      return target == nullptr || meets(*target, place.value, &place.evaluated);
    }
    if (keyword == "allOf" && rule.is_array()) {
      return std::ranges::all_of(
          rule, [&](const Json& part) { return meets(part, place.value, &place.evaluated); });
    }
    if (keyword == "if") {
      const bool met = meets(rule, place.value, &place.evaluated);
      const Json* branch = beside(place, met ? "then" : "else");
      return branch == nullptr || meets(*branch, place.value, &place.evaluated);
    }
    if (place.value.is_object() && !members_meet(place, keyword, rule)) return false;
    if (place.value.is_array() && !items_meet(place, keyword, rule)) return false;
    return (holds_for_any(place, keyword, rule) && is_in_bounds(place, keyword, rule) &&
            (!place.value.is_string() || holds_for_string(place, keyword, rule)) &&
            (!place.value.is_array() || holds_for_array(place, keyword, rule))) ||
           breach(keyword);
  }

  bool holds_for_any(const Place& place, std::string_view keyword, const Json& rule) {
    const Json& value = place.value;
    if (keyword == "type") {
      spend(rule.size());
      return std::any_of(rule.begin(), rule.end(),  // A string is a range of itself.
                         [&](const Json& name) { return has_type(value, name); });
    }
    if (keyword == "const") return meaning(rule) == meaning(value);
    if (keyword == "not") return !meets(rule, value);
    if (!rule.is_array()) return true;
    if (keyword == "enum") {
      const std::string wanted = meaning(value);
      return std::ranges::any_of(rule, [&](const Json& one) { return meaning(one) == wanted; });
    }
    if (keyword != "anyOf" && keyword != "oneOf") return true;
    const auto met = std::ranges::count_if(
        rule, [&](const Json& branch) { return meets(branch, value, &place.evaluated); });
    return keyword == "oneOf" ? met == 1 : met > 0;
  }

  bool is_in_bounds(const Place& place, std::string_view keyword, const Json& bound) {
    const Json& value = place.value;
    if (!bound.is_number()) return true;
    if (value.is_number()) {
      // In draft 4, these two qualify the plain keywords.
      const auto is_set = [&](const char* flag) {
        return beside(place, flag) != nullptr && *beside(place, flag) == true;
      };
      if (keyword == "minimum") return is_set("exclusiveMinimum") ? value > bound : value >= bound;
      if (keyword == "maximum") return is_set("exclusiveMaximum") ? value < bound : value <= bound;
      if (keyword == "exclusiveMinimum") return value > bound;
      if (keyword == "exclusiveMaximum") return value < bound;
      return keyword != "multipleOf" || bound <= 0 || is_multiple(value, bound);
    }
    const char* counted = value.is_string() ? "Length" : value.is_array() ? "Items" : "Properties";
    if ((!value.is_string() && !value.is_structured()) || !keyword.ends_with(counted)) return true;
    const auto count = static_cast<double>(
        value.is_string() ? count_characters(value.get_ref<const std::string&>()) : value.size());
    if (keyword.starts_with("min")) return count >= bound.get<double>();
    return !keyword.starts_with("max") || count <= bound.get<double>();
  }

  bool holds_for_string(const Place& place, std::string_view keyword, const Json& rule) {
    if (!rule.is_string()) return true;
    const auto& text = place.value.get_ref<const std::string&>();
    if (keyword == "pattern") return matches(rule.get_ref<const std::string&>(), text, true);
    if (keyword != "format" || beside(place, "pattern") != nullptr) return true;
    if (rule == "regex") {
      spend(text.size());
      return compile_regex(text) != nullptr;
    }
    return matches(pattern_of_format(rule.get_ref<const std::string&>()).value_or(""), text, true);
  }

  bool holds_for_array(const Place& place, std::string_view keyword, const Json& rule) {
    if (keyword == "uniqueItems" && rule == true) {
      std::set<std::string> seen;
      return std::ranges::all_of(
          place.value, [&](const Json& item) { return seen.insert(meaning(item)).second; });
    }
    if (keyword != "contains") return true;
    double found = 0;
    for (const Json& item : place.value) {
      if (!meets(rule, item)) continue;
      ++found;
      place.evaluated.insert(&item);
    }
    const auto limit = [&](const char* name, double absent) {
      const Json* given = beside(place, name);
      return given != nullptr && given->is_number() ? given->get<double>() : absent;
    };
    return found >= limit("minContains", 1) && found <= limit("maxContains", found);
  }

  bool part_meets(const Place& place, const Json& schema, const std::string& step,
                  const Json& part) {
    spend(1);
    place.evaluated.insert(&part);
    if (meets(schema, part)) return true;
    where_.insert(0, "/" + step);
    return false;
  }

  bool items_meet(const Place& place, std::string_view keyword, const Json& rule) {
    const bool is_list = rule.is_array() && (keyword == "prefixItems" || keyword == "items");
    const Json* list = beside(place, keyword == "items" ? "prefixItems" : "items");
    const bool has_list = list != nullptr && list->is_array();
    if (!is_list && keyword != "items" && !(keyword == "additionalItems" && has_list)) return true;
    const std::size_t end = std::min(place.value.size(), is_list ? rule.size() : SIZE_MAX);
    for (std::size_t at = !is_list && has_list ? list->size() : 0; at < end; ++at) {
      if (!part_meets(place, is_list ? rule[at] : rule, std::to_string(at), place.value[at])) {
        return false;
      }
    }
    return true;
  }

  bool members_meet(const Place& place, std::string_view keyword, const Json& rule) {
    if (keyword == "required") return has_all(place.value, rule, keyword);
    const bool depends = keyword.starts_with("dependen") && is_checked(keyword);
    if (!depends && !keyword.ends_with("roperties") && keyword != "propertyNames") return true;
    for (const auto& [name, part] : place.value.get_ref<const Json::object_t&>()) {
      spend(1);
      const Json* own = rule.is_object() ? document_.member(rule, name) : nullptr;
      if (depends && own != nullptr &&
          !(own->is_array() ? has_all(place.value, *own, keyword)
                            : meets(*own, place.value, &place.evaluated))) {
        return false;
      }
      if (keyword == "propertyNames" && !meets(rule, name)) return breach(keyword);
      for (const Json* schema : schemas_for(place, keyword, rule, name)) {
        if (!part_meets(place, *schema, name, part)) return false;
      }
    }
    return true;
  }

  /// Those that one keyword gives a member.
  std::vector<const Json*> schemas_for(const Place& place, std::string_view keyword,
                                       const Json& rule, const std::string& name) {
    std::vector<const Json*> found;
    if (keyword == "properties" && rule.is_object()) {
      if (const Json* own = document_.member(rule, name)) found.push_back(own);
    } else if (keyword == "patternProperties" && rule.is_object()) {
      for (const auto& [pattern, schema] : rule.get_ref<const Json::object_t&>()) {
        if (matches(pattern, name, false)) found.push_back(&schema);
      }
    } else if (keyword == "additionalProperties") {
      for (const char* other : {"properties", "patternProperties"}) {
        const Json* given = beside(place, other);
        if (given != nullptr && !schemas_for(place, other, *given, name).empty()) return {};
      }
      found.push_back(&rule);
    }
    return found;
  }

  bool has_all(const Json& object, const Json& names, std::string_view keyword) {
    if (!names.is_array()) return true;
    spend(object.size() + names.size());
    std::set<std::string_view> present;
    for (const auto& entry : object.get_ref<const Json::object_t&>()) present.insert(entry.first);
    for (const Json& name : names) {
      if (!name.is_string() || present.contains(name.get_ref<const std::string&>())) continue;
      breach(keyword);
      where_ = "/" + name.get<std::string>();
      return false;
    }
    return true;
  }

  bool meets_rest(const Place& place, std::string_view keyword) {
    const Json* rule = beside(place, keyword);
    if (rule == nullptr || !place.value.is_structured()) return true;
    for (const auto& item : place.value.items()) {
      if (place.evaluated.contains(&item.value())) continue;
      if (!part_meets(place, *rule, item.key(), item.value())) return false;
    }
    return true;
  }

  /// Equal for two values exactly if JSON Schema calls them equal.
  std::string meaning(const Json& value) {
    if (!value.is_structured()) {
      const bool whole = value.is_number_float() && is_integer(value);
      std::string text = whole ? fmt::format("{:.0f}", value.get<double>() + 0) : dump_json(value);
      spend(1 + text.size() / 64);
      return text;
    }
    std::set<std::string> parts;
    for (const auto& item : value.items()) {
      parts.insert(dump_json(item.key()) + meaning(item.value()));
    }
    return fmt::format("{}({})", value.type_name(), join(parts));
  }

  bool matches(std::string_view pattern, const std::string& text, bool if_malformed) {
    spend(16 + (pattern.size() + text.size()) / 64);
    const auto [entry, is_new] = regexes_.try_emplace(pattern);
    if (is_new) entry->second = compile_regex(pattern);
    if (!entry->second) return if_malformed;
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits(
        pcre2_match_context_create(nullptr), pcre2_match_context_free);
    pcre2_set_heap_limit(limits.get(), kMaxMatchKibibytes);
    // The library does not say what a match has cost, so it is tried under rising limits.
    for (std::uint32_t most = 1000; most <= kMaxBacktracks; most *= 10) {
      pcre2_set_match_limit(limits.get(), most);
      const int result = pcre2_match(entry->second.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                     text.size(), 0, 0, match.get(), limits.get());
      if (result >= 0 || result == PCRE2_ERROR_NOMATCH) return result >= 0;
      spend(most);
    }
    throw OverBudget();
  }

  References& document_;
  std::map<std::string_view, Regex> regexes_;
  std::int64_t steps_left_ = kMaxSteps;
  int nesting_ = 0;
  std::string where_;  ///< A JSON Pointer, which grows on the way out.
  std::string broken_;
};

}  // namespace

std::optional<std::string> find_breach(References& document, const Json& value) {
  Validator validator(document);
  try {
    if (validator.meets(document.root(), value)) return {};
    return validator.last_breach();
  } catch (const OverBudget&) {
    return "the value takes too much work to check";
  }
}

bool is_checked(std::string_view keyword) {
  // Those that the token masks always enforce are left out.
  static const std::set<std::string_view> kChecked = {"contains",
                                                      "dependencies",
                                                      "dependentRequired",
                                                      "dependentSchemas",
                                                      "else",
                                                      "format: regex",
                                                      "if",
                                                      "maxContains",
                                                      "maxProperties",
                                                      "minContains",
                                                      "minProperties",
                                                      "multipleOf",
                                                      "not",
                                                      "oneOf",
                                                      "pattern",
                                                      "patternProperties",
                                                      "propertyNames",
                                                      "then",
                                                      "unevaluatedItems",
                                                      "unevaluatedProperties",
                                                      "uniqueItems"};
  return kChecked.contains(keyword);
}

bool is_regex(const std::string& pattern) { return compile_regex(pattern) != nullptr; }

}  // namespace reprise::schema
