#include "core/lib/grammar/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/unicode.hpp"
#include "core/lib/schema/validator.hpp"

namespace reprise::grammar {
namespace {

/// Rules that must all hold.
using Conjunction = std::set<RuleId>;

using Regexes = std::vector<std::string_view>;

struct Alternative {
  Conjunction rules;
  unsigned types = kAllTypes;  ///< That all of them allow.
};

/// A step is about 16 bytes of memory, or as much time as they take to fill.
constexpr std::int64_t kStepsPerShape = sizeof(Shape) / 16;
/// What is charged for one, since lists grow by doubling.
constexpr std::uint64_t kBytesPerStep = 32;
constexpr std::int64_t kStepsPerEntry = 4;
constexpr int kMaxReferenceChain = 256;

void narrow(Count& count, const Count& limit) {
  count = {std::max(count.min, limit.min), std::min(count.max, limit.max)};
}

/// Whether a value of this shape exists whose members nest less than `depth` deep.
bool is_possible(const Shape& shape, std::uint32_t depth) {
  if (shape.kind == Shape::Kind::word || shape.kind == Shape::Kind::string) return true;
  if (depth == 0) return false;
  const std::size_t needed = std::min<std::size_t>(shape.count.min, shape.first_items.size() + 1);
  for (std::size_t index = 0; index < needed; ++index) {
    if (shape.item(index)->depth >= depth) return false;
  }
  return std::ranges::none_of(shape.properties, [depth](const Property& property) {
    return property.required && property.value->depth >= depth;
  });
}

void measure_depths(Schema& schema) {
  for (std::uint32_t depth = 0; depth <= kMaxValueDepth; ++depth) {
    for (Shape& shape : schema.shapes) {
      if (shape.depth == kUnlimited && is_possible(shape, depth)) shape.depth = depth;
    }
    for (Choice& choice : schema.choices) {
      if (choice.depth != kUnlimited) continue;
      for (const Shape* shape : choice.shapes) choice.depth = std::min(choice.depth, shape->depth);
    }
  }
}

/// `spelling` is a string in JSON.
bool matches(const Pattern* pattern, const std::string& spelling) {
  if (pattern == nullptr) return true;
  const auto text = parse_json(spelling, "a constant").get<std::string>();
  Pattern::State state = Pattern::kStart;
  for (std::string_view rest = text; !rest.empty();) {
    const Character character = first_character(rest);
    state = pattern->after(state, character.code);
    rest.remove_prefix(character.bytes);
  }
  return pattern->accepts(state);
}

/// The order in which the rules list them, and then those that are only required.
void rank_properties(Shape& shape, const std::vector<const Rule*>& rules) {
  std::set<const Property*> ranked;
  std::uint32_t earliest = 0;
  const auto place = [&](Property& property) {
    if (!ranked.insert(&property).second) return;
    property.rank = ranked.size() - 1;
    property.earliest = earliest;
    if (property.required) earliest = property.rank + 1;
  };
  for (const Rule* rule : rules) {
    for (const std::string& name : rule->order) {
      place(*std::ranges::lower_bound(shape.properties, name, {}, &Property::name));
    }
  }
  for (Property& property : shape.properties) place(property);
}

/// Makes one Choice for each set of rules that can apply to a value, which also ends recursion.
class Compiler {
 public:
  Compiler(Rules rules, std::string_view what, SchemaBudget& budget)
      : rules_(std::move(rules)), what_(what), budget_(budget) {}

  std::unique_ptr<const Schema> compile(Purpose purpose) {
    const unsigned types = purpose == Purpose::answer ? kAllTypes : kObject;
    schema_->purpose = purpose;
    if (purpose != Purpose::answer) allow_null_for_optional();
    spend(rules_.rules.size());
    rules_.rules.push_back({.types = types});
    schema_->root = choice_for({rules_.root, static_cast<RuleId>(rules_.rules.size() - 1)});
    for (; !pending_.empty(); pending_.pop_front()) {
      fill(*pending_.front().second, pending_.front().first);
    }
    measure_depths(*schema_);
    if (schema_->root->depth == kUnlimited) {
      throw Error(fmt::format(
          "no {} meets {}: its keywords contradict each other, it refers to itself without end, "
          "or it must nest over {} levels deep; correct it",
          types == kObject ? "object" : "value", what_, kMaxValueDepth));
    }
    schema_->unenforced = std::move(rules_.unenforced);
    return std::move(schema_);
  }

 private:
  void require(bool within_limits) const {
    if (within_limits) return;
    throw Error(fmt::format(
        "{} is too complex once anyOf, allOf and $ref are multiplied out; simplify it", what_));
  }

  void spend(std::size_t steps) {
    require((budget_.steps -= std::int64_t(steps) + 1) > 0);
    budget_.meter.add((steps + 1) * kBytesPerStep);
  }

  /// Only for a plain list of arguments, of which the parser is sure to know the same.
  void allow_null_for_optional() {
    Rule arguments = rules_.rules[rules_.root];
    if (!arguments.all_of.empty() || !arguments.any_of.empty()) return;
    const auto add = [this](Rule rule) {
      rules_.rules.push_back(std::move(rule));
      return static_cast<RuleId>(rules_.rules.size() - 1);
    };
    const RuleId null = add({.types = kNull});
    for (auto& [name, id] : arguments.properties) {
      const unsigned types = rules_.rules[id].types;
      const unsigned barring = kNull | (schema_->purpose == Purpose::xml_arguments ? kString : 0);
      if (arguments.required.contains(name) || types == 0 || (types & barring) != 0) continue;
      id = add({.any_of = {{id, null}}});
    }
    rules_.root = add(std::move(arguments));
  }

  const Choice* choice_for(Conjunction rules) {
    rules.erase(kAnyRule);
    spend(rules.size());
    Choice*& choice = choices_[rules];
    if (choice == nullptr) {
      spend(kStepsPerEntry * (rules.size() + 1));
      choice = &schema_->choices.emplace_back();
      pending_.emplace_back(std::move(rules), choice);
    }
    return choice;
  }

  /// Adds a rule to each alternative, and splits them where it offers a choice.
  std::vector<Alternative> with(std::vector<Alternative> given, RuleId id) {
    // A rule that leads back to itself for the same value allows nothing by that way.
    if (given.empty() || !open_.insert(id).second) return {};
    require(open_.size() <= kMaxReferenceChain);
    spend(given.size());
    const Rule& rule = rules_.rules[id];
    std::vector<Alternative> done;
    std::vector<Alternative> fresh;
    for (Alternative& one : given) {
      one.types &= rule.types;
      if (one.types != 0) (one.rules.insert(id).second ? fresh : done).push_back(std::move(one));
    }
    for (const RuleId part : rule.all_of) fresh = with(std::move(fresh), part);
    for (const std::vector<RuleId>& branches : rule.any_of) {
      std::vector<Alternative> split;
      for (const RuleId branch : branches) {
        spend(0);
        for (const Alternative& one : fresh) spend(one.rules.size());
        std::ranges::move(with(fresh, branch), std::back_inserter(split));
        require(done.size() + split.size() <= kMaxAlternatives);
      }
      fresh = std::move(split);
    }
    open_.erase(id);
    std::ranges::move(fresh, std::back_inserter(done));
    return done;
  }

  void fill(Choice& choice, const Conjunction& rules) {
    std::vector<Alternative> alternatives(1);
    for (const RuleId id : rules) alternatives = with(std::move(alternatives), id);
    choice.anything = rules.empty();
    // Constants of all alternatives share one shape, in which they are found by bisection.
    Shape words{Shape::Kind::word};
    Shape strings{Shape::Kind::string};
    for (const Alternative& alternative : alternatives) {
      add_alternative(choice, alternative.rules, words.spellings, strings.spellings);
    }
    for (Shape* listed : {&words, &strings}) {
      std::ranges::sort(listed->spellings);
      if (!listed->spellings.empty()) add(choice, std::move(*listed));
    }
    std::ranges::sort(choice.shapes);
  }

  void add(Choice& choice, Shape shape) {
    spend(kStepsPerShape);
    choice.shapes.push_back(&schema_->shapes.emplace_back(std::move(shape)));
  }

  void add_alternative(Choice& choice, const Conjunction& ids, std::vector<std::string>& words,
                       std::vector<std::string>& strings) {
    Rule all;
    std::vector<const Rule*> rules;
    std::vector<const std::map<std::string, Scalar>*> lists;
    for (const RuleId id : ids) {
      const Rule& rule = *rules.emplace_back(&rules_.rules[id]);
      if (rule.scalars) lists.push_back(&*rule.scalars);
      all.types &= rule.types;
      all.numbers = all.numbers.within(rule.numbers);
      narrow(all.length, rule.length);
      narrow(all.count, rule.count);
    }
    if (lists.empty()) return add_types(choice, all, rules, words);
    for (const auto& entry : *lists.front()) {
      const auto& [spelling, scalar] = entry;
      spend(lists.size() * (1 + spelling.size() / 16));
      const auto lists_it = [&entry](const auto* list) { return list->contains(entry.first); };
      if ((scalar.type & all.types) == 0 || !std::ranges::all_of(lists, lists_it)) continue;
      if (scalar.type == kString) {
        if (scalar.length < all.length.min || scalar.length > all.length.max) continue;
        if (matches(pattern_for(rules, {}), spelling)) strings.push_back(spelling.substr(1));
      } else if (scalar.type <= kBoolean || all.numbers.contains(scalar.number)) {
        words.push_back(spelling);
      }
    }
  }

  void add_types(Choice& choice, const Rule& all, const std::vector<const Rule*>& rules,
                 std::vector<std::string>& words) {
    if ((all.types & kNull) != 0) words.emplace_back("null");
    if ((all.types & kBoolean) != 0) words.insert(words.end(), {"false", "true"});
    NumberRange numbers = (all.types & kFraction) != 0 ? all.numbers : all.numbers.integers();
    if (numbers.whole && schema_->purpose == Purpose::answer) numbers = numbers.narrow_integers();
    if ((all.types & kInteger) != 0 && !numbers.empty()) add(choice, {.numbers = numbers});
    if ((all.types & kString) != 0 && all.length.min <= all.length.max) {
      const Pattern* pattern = pattern_for(rules, all.length);
      if (pattern == nullptr || pattern->can_finish(Pattern::kStart, 0)) {
        add(choice, {.kind = Shape::Kind::string, .count = all.length, .pattern = pattern});
      }
    }
    if ((all.types & kArray) != 0 && all.count.min <= all.count.max) {
      add(choice, array_shape(rules, all.count));
    }
    if ((all.types & kObject) != 0) add(choice, object_shape(rules));
  }

  /// Null if the rules have no pattern or format that can be enforced.
  const Pattern* pattern_for(const std::vector<const Rule*>& rules, Count length) {
    Regexes patterns;
    Regexes formats;
    spend(rules.size());
    for (const Rule* rule : rules) {
      if (rule->pattern) patterns.emplace_back(*rule->pattern);
      if (!rule->format.empty()) formats.push_back(rule->format);
    }
    Regexes all = patterns;
    all.insert(all.end(), formats.begin(), formats.end());
    const Pattern* both = compiled(all, length);
    if (both != nullptr && (patterns.empty() || both->can_finish(Pattern::kStart, 0))) return both;
    // A pattern says more exactly than a format what its author means, as for a time without a
    // zone.
    if (const Pattern* own = compiled(patterns, length)) return own;
    for (const std::string_view pattern : patterns) {
      const bool is_new = checked_.insert(pattern).second;
      if (is_new && !schema::is_regex(std::string(pattern))) schema_->unreadable = pattern;
      rules_.unenforced.insert("pattern");
    }
    const Pattern* general = compiled(formats, length);
    if (general == nullptr && !formats.empty()) rules_.unenforced.insert("format");
    return general;
  }

  const Pattern* compiled(const Regexes& regexes, Count length) {
    if (regexes.empty()) return nullptr;
    for (const std::string_view regex : regexes) spend(regex.size() / 256);
    const auto [entry, is_new] = patterns_.try_emplace({regexes, length});
    if (!is_new) return entry->second;
    // One that is too hard must leave something for the others.
    std::int64_t share = budget_.pattern_steps / 2;
    budget_.pattern_steps -= share;
    const std::uint64_t before = budget_.meter.used();
    std::optional<Pattern> pattern = Pattern::compile(regexes, length, share, &budget_.meter);
    budget_.meter.keep_only(before + (pattern ? sizeof(Pattern) + pattern->bytes() : 0));
    budget_.pattern_steps += std::max<std::int64_t>(share, 0);
    if (pattern) entry->second = &schema_->patterns.emplace_back(std::move(*pattern));
    return entry->second;
  }

  template <class Pick>
  const Choice* member_of(const std::vector<const Rule*>& rules, const Pick& pick) {
    spend(rules.size());
    Conjunction member;
    for (const Rule* rule : rules) member.insert(pick(*rule));
    return choice_for(std::move(member));
  }

  Shape array_shape(const std::vector<const Rule*>& rules, Count count) {
    Shape shape{.kind = Shape::Kind::array, .count = count};
    std::size_t listed = 0;
    for (const Rule* rule : rules) listed = std::max(listed, rule->first_items.size());
    for (std::size_t index = 0; index < listed; ++index) {
      shape.first_items.push_back(member_of(rules, [index](const Rule& rule) {
        return index < rule.first_items.size() ? rule.first_items[index] : rule.items;
      }));
    }
    shape.rest = member_of(rules, [](const Rule& rule) { return rule.items; });
    return shape;
  }

  Shape object_shape(const std::vector<const Rule*>& rules) {
    Shape shape{Shape::Kind::object};
    std::map<std::string_view, bool> names;
    bool lists_properties = false;
    bool speaks_of_others = false;
    for (const Rule* rule : rules) {
      spend(rule->properties.size() + rule->required.size());
      for (const auto& property : rule->properties) names.emplace(property.first, false);
      for (const std::string& name : rule->required) names[name] = true;
      lists_properties |= !rule->properties.empty();
      speaks_of_others |= rule->additional.has_value();
    }
    for (const auto& [spelling, required] : names) {
      spend(kStepsPerEntry + (rules.size() + 1) * (spelling.size() / 16));
      const std::string name(spelling);
      const Choice* value = member_of(rules, [&](const Rule& rule) { return rule.property(name); });
      shape.properties.push_back({name, KeySet::hash(name), value, required});
      shape.required += required ? 1 : 0;
    }
    if (schema_->purpose == Purpose::answer) rank_properties(shape, rules);
    // Who lists properties and says nothing of others does not want a model to invent some.
    shape.rest =
        lists_properties && !speaks_of_others
            ? &nothing_
            : member_of(rules, [](const Rule& rule) { return rule.additional.value_or(kAnyRule); });
    return shape;
  }

  Rules rules_;
  std::string_view what_;
  SchemaBudget& budget_;
  std::unique_ptr<Schema> schema_ = std::make_unique<Schema>();
  const Choice& nothing_ = schema_->choices.emplace_back();
  std::map<Conjunction, Choice*> choices_;
  std::deque<std::pair<Conjunction, Choice*>> pending_;
  std::map<std::pair<Regexes, Count>, const Pattern*> patterns_;
  std::set<std::string_view> checked_;  ///< The patterns that are left to the validator.
  std::set<RuleId> open_;               ///< The rules that `with` is within.
};

}  // namespace

std::unique_ptr<const Schema> compile_schema(std::string_view text, std::string_view what,
                                             Purpose purpose, SchemaBudget& budget) {
  Meter& meter = budget.meter;
  const std::uint64_t before = meter.used();
  auto schema = Compiler(read_rules(text, what, meter), what, budget).compile(purpose);
  meter.keep_only(before + schema->bytes());
  return schema;
}

std::uint64_t Schema::bytes() const {
  constexpr std::uint64_t kEmptyLists = 3 << 10;
  constexpr std::uint64_t kSetNode = 96;
  std::uint64_t sum = sizeof *this + kEmptyLists + heap_bytes(unreadable);
  for (const std::string& keyword : unenforced) sum += kSetNode + heap_bytes(keyword);
  for (const Choice& choice : choices) sum += sizeof choice + heap_bytes(choice.shapes);
  for (const Pattern& pattern : patterns) sum += sizeof pattern + pattern.bytes();
  for (const Shape& shape : shapes) {
    sum += sizeof shape + heap_bytes(shape.spellings) + heap_bytes(shape.first_items) +
           heap_bytes(shape.properties);
    for (const std::string& spelling : shape.spellings) sum += heap_bytes(spelling);
    for (const Property& property : shape.properties) sum += heap_bytes(property.name);
  }
  return sum;
}

}  // namespace reprise::grammar
