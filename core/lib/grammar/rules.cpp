#include "core/lib/grammar/rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/grammar/json_values.hpp"
#include "core/lib/grammar/overlap.hpp"
#include "core/lib/schema/formats.hpp"
#include "core/lib/schema/references.hpp"

namespace reprise::grammar {
namespace {

/// The parsed text, and the names and constants that rules copy from it.
constexpr std::uint64_t kBytesPerSchemaByte = 40;
/// With its path, and its entries in the reader's lists.
constexpr std::uint64_t kBytesPerRule = 2 * sizeof(Rule);

/// These say nothing about which values are valid.
bool is_annotation(std::string_view keyword) {
  static const std::set<std::string_view> kAnnotations = {"$anchor",         "$comment",
                                                          "$defs",           "$id",
                                                          "$schema",         "default",
                                                          "definitions",     "deprecated",
                                                          "description",     "examples",
                                                          "readOnly",        "title",
                                                          "writeOnly",       "id",
                                                          "$dynamicAnchor",  "$recursiveAnchor",
                                                          "contentEncoding", "contentMediaType",
                                                          "contentSchema",   "discriminator"};
  return kAnnotations.contains(keyword);
}

class RuleReader {
 public:
  RuleReader(const Json& root, std::string_view what, Meter& meter)
      : root_(root), what_(what), meter_(meter), references_(root) {}

  Rules read() {
    out_.rules.emplace_back();
    out_.root = rule_for(root_, "#");
    // A list of work, since a chain of references can be longer than the stack is deep.
    for (; !pending_.empty(); pending_.pop_front()) read_object(pending_.front());
    if (!are_exclusive(out_.rules, one_ofs_)) out_.unenforced.insert("oneOf");
    return std::move(out_);
  }

 private:
  struct Pending {
    const Json* schema;
    RuleId id;
    std::string path;
  };

  void need(bool holds, std::string_view expected) const {
    if (holds) return;
    throw Error(fmt::format("{} is malformed: {} must be {}", what_, quote(path_), expected));
  }

  RuleId add(Rule rule) {
    if (out_.rules.size() == kMaxSubschemas) {
      throw Error(fmt::format("{} has over {} parts; simplify it", what_, kMaxSubschemas));
    }
    meter_.add(kBytesPerRule);
    out_.rules.push_back(std::move(rule));
    return out_.rules.size() - 1;
  }

  RuleId rule_for(const Json& schema, std::string path) {
    if (schema.is_boolean()) return schema.get<bool>() ? kAnyRule : add({.types = 0});
    if (!schema.is_object()) path_ = path;
    need(schema.is_object(), "a schema, which is an object or a boolean");
    const auto [known, is_new] = ids_.try_emplace(&schema, out_.rules.size());
    if (is_new) pending_.push_back({&schema, add({}), std::move(path)});
    return known->second;
  }

  std::vector<RuleId> rules_for(const Json& list) {
    need(list.is_array(), "a list of schemas");
    std::vector<RuleId> ids;
    for (const Json& item : list) ids.push_back(rule_for(item, below(std::to_string(ids.size()))));
    return ids;
  }

  std::string below(std::string_view step) const {
    constexpr std::size_t kShownBytes = 256;
    return fmt::format("{}/{}", path_, step).substr(0, kShownBytes);
  }

  void read_object(const Pending& work) {
    Rule& rule = out_.rules[work.id];
    for (const auto& [keyword, value] : work.schema->get_ref<const Json::object_t&>()) {
      path_ = work.path;
      path_ = below(keyword);
      const bool enforced = read_general(rule, keyword, value, *work.schema) ||
                            read_text(rule, keyword, value, *work.schema) ||
                            read_limit(rule, keyword, value, *work.schema) ||
                            read_members(rule, keyword, value, *work.schema);
      if (enforced || is_annotation(keyword)) continue;
      out_.unenforced.insert(keyword == "format" && value == "regex" ? "format: regex" : keyword);
    }
  }

  bool read_general(Rule& rule, std::string_view keyword, const Json& value, const Json& holder) {
    if (keyword == "type") {
      unsigned types = 0;
      for (const Json& name : value) {  // A string is a range of itself.
        need(type_named(name) != 0, "null, boolean, integer, number, string, array or object");
        types |= type_named(name);
      }
      need(types != 0, "a type, or a list of them");
      rule.types = types;
    } else if (keyword == "enum") {
      need(value.is_array(), "a list");
      rule.all_of.push_back(rule_for_values(value.get_ref<const Json::array_t&>()));
    } else if (keyword == "const") {
      rule.all_of.push_back(rule_for_values({&value, 1}));
    } else if (schema::is_reference(keyword)) {
      const Json* target = references_.find(holder, value);
      need(target != nullptr, "a place in this schema, such as \"#/$defs/name\"");
      rule.all_of.push_back(rule_for(*target, value.get<std::string>()));
    } else if (keyword == "allOf") {
      std::ranges::copy(rules_for(value), std::back_inserter(rule.all_of));
    } else if (keyword == "anyOf" || keyword == "oneOf") {
      rule.any_of.push_back(rules_for(value));
      if (keyword == "oneOf") one_ofs_.push_back(rule.any_of.back());
    } else {
      return false;
    }
    return true;
  }

  bool read_text(Rule& rule, std::string_view keyword, const Json& value, const Json& holder) {
    if (keyword == "pattern") {
      need(value.is_string(), "a regular expression");
      rule.pattern = value.get<std::string>();
      return true;
    }
    if (keyword != "format" || !value.is_string()) return false;
    const auto known = schema::pattern_of_format(value.get_ref<const std::string&>());
    rule.format = known.value_or("");
    // zod writes each of its own formats with the pattern that it stands for.
    return known || holder.contains("pattern");
  }

  bool read_limit(Rule& rule, std::string_view keyword, const Json& value, const Json& schema) {
    if (keyword == "multipleOf") {
      constexpr double kFinestStep = 1e-15;
      need(value.is_number() && value > 0, "a number above 0");
      if (value >= kFinestStep) rule.numbers.step = limit_of(value, true, false);
      return rule.numbers.step != 0;
    }
    if (keyword == "minLength" || keyword == "maxLength" || keyword == "minItems" ||
        keyword == "maxItems") {
      need(value.is_number() && value >= 0 && scalar_of(value).type == kInteger, "a whole number");
      Count& count = keyword.ends_with("Items") ? rule.count : rule.length;
      (keyword.starts_with("min") ? count.min : count.max) =
          static_cast<std::uint32_t>(std::min<double>(value.get<double>(), kUnlimited));
      return true;
    }
    const bool lower = keyword == "minimum" || keyword == "exclusiveMinimum";
    if (!lower && keyword != "maximum" && keyword != "exclusiveMaximum") return false;
    const bool exclusive = keyword.starts_with("exclusive");
    if (exclusive && value.is_boolean()) return true;  // Draft 4: it qualifies the plain keyword.
    need(value.is_number(), "a number");
    const auto flag = schema.find(lower ? "exclusiveMinimum" : "exclusiveMaximum");
    const Fixed limit =
        limit_of(value, lower, exclusive || (flag != schema.end() && *flag == true));
    if (lower) rule.numbers.low = std::max(rule.numbers.low, limit);
    if (!lower) rule.numbers.high = std::min(rule.numbers.high, limit);
    return true;
  }

  bool read_members(Rule& rule, std::string_view keyword, const Json& value, const Json& schema) {
    if (keyword == "properties") {
      need(value.is_object(), "an object of schemas");
      for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        rule.properties[rule.order.emplace_back(spell_name(name))] = rule_for(member, below(name));
      }
    } else if (keyword == "required" && !value.is_boolean()) {
      need(value.is_array() && std::ranges::all_of(value, &Json::is_string), "a list of names");
      for (const Json& name : value) rule.required.insert(spell_name(name));
    } else if (keyword == "patternProperties") {
      rule.additional = kAnyRule;
      return false;
    } else if (keyword == "additionalProperties" && !schema.contains("patternProperties")) {
      rule.additional = rule_for(value, path_);
    } else if (keyword == "prefixItems" || (keyword == "items" && value.is_array())) {
      rule.first_items = rules_for(value);
    } else if (keyword == "items" || (keyword == "additionalItems" && schema.contains("items") &&
                                      schema["items"].is_array())) {
      rule.items = rule_for(value, path_);
    } else {
      return keyword == "uniqueItems" && value == false;
    }
    return true;
  }

  /// A rule that exactly these values meet.
  RuleId rule_for_values(std::span<const Json> values) {
    Rule scalars{.types = 0};
    auto& listed = scalars.scalars.emplace();
    std::vector<RuleId> choices;
    for (const Json& value : values) {
      if (value.is_structured()) {
        choices.push_back(rule_for_container(value));
        continue;
      }
      const Scalar scalar = scalar_of(value);
      scalars.types |= scalar.type;
      listed.emplace(spell_scalar(value), scalar);
    }
    choices.push_back(add(std::move(scalars)));
    return choices.size() == 1 ? choices.front() : add({.any_of = {choices}});
  }

  RuleId rule_for_container(const Json& value) {
    Rule rule{.types = value.is_array() ? kArray : kObject};
    if (value.is_array()) {
      rule.count.min = rule.count.max = value.size();
      for (const Json& item : value) rule.first_items.push_back(rule_for_values({&item, 1}));
      return add(std::move(rule));
    }
    rule.additional = add({.types = 0});
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      rule.properties[rule.order.emplace_back(spell_name(name))] = rule_for_values({&member, 1});
      rule.required.insert(spell_name(name));
    }
    return add(std::move(rule));
  }

  const Json& root_;
  std::string_view what_;
  Meter& meter_;
  std::string path_;  ///< Of the keyword being read.
  schema::References references_;
  Rules out_;
  std::map<const Json*, RuleId> ids_;
  std::deque<Pending> pending_;
  std::vector<std::vector<RuleId>> one_ofs_;
};

}  // namespace

Rules read_rules(std::string_view text, std::string_view what, Meter& meter) {
  if (text.size() > kMaxSchemaBytes) {
    throw Error(fmt::format("{} is over {}; shorten it", what, format_size(kMaxSchemaBytes)));
  }
  meter.add(text.size() * kBytesPerSchemaByte);
  const Json root = parse_json(text, what);
  return RuleReader(root, what, meter).read();
}

}  // namespace reprise::grammar
