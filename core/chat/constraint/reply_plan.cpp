#include "core/chat/constraint/reply_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/reply/syntax.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/grammar/automaton.hpp"
#include "core/lib/schema/validator.hpp"

namespace reprise::grammar {
namespace {

using Wish = OutputOptions::Calls;

/// Whether the text can stand within a tag, or in quotes, as it is.
bool is_label(std::string_view text, std::size_t most_bytes) {
  const auto is_odd = [](unsigned char byte) {
    return byte < ' ' || byte == '>' || byte == '"' || byte == '\\';
  };
  return !text.empty() && text.size() <= most_bytes && text.front() != ' ' && text.back() != ' ' &&
         std::ranges::none_of(text, is_odd);
}

/// A tagged call has no escapes, and a reply must not be led where it cannot go on.
void check_for_xml(const Schema& schema, const XmlTags& tags, std::string_view what) {
  const auto check_text = [&](std::string_view text) {
    if (text.find(tags.value_close) == text.npos) return;
    throw Error(
        fmt::format("{} asks for the text {}, which this model's calls cannot hold; remove it",
                    what, tags.value_close));
  };
  for (const Shape& shape : schema.shapes) {
    std::ranges::for_each(shape.spellings, check_text);
    std::ranges::for_each(shape.properties, check_text, &Property::name);
  }
  for (const Shape* shape : schema.root->shapes) {
    for (const Property& property : shape->properties) {
      const bool closes = property.name.find(tags.key_close.front()) != std::string::npos;
      if (is_label(property.name, kMaxXmlKeyLength) && !closes) continue;
      throw Error(
          fmt::format("{} has the property {}, which this model's calls cannot spell; "
                      "give it a plain name of at most {} bytes",
                      what, quote(property.name), kMaxXmlKeyLength));
    }
  }
}

void check_for_bare_keys(const Schema& schema, std::string_view what) {
  for (const Shape& shape : schema.shapes) {
    for (const Property& property : shape.properties) {
      const std::string& name = property.name;
      if (name.find_first_of(kNotInBareKeys) == name.npos && name.find("\\n") == name.npos)
        continue;
      throw Error(
          fmt::format("{} has the property {}, which this model's calls cannot spell; give it a "
                      "name without colons, braces and line breaks",
                      what, quote(name)));
    }
  }
}

class Planner {
 public:
  Planner(const OutputOptions& output_options, const ReplySyntax& syntax)
      : output_options_(output_options),
        syntax_(syntax),
        forced_(output_options.calls == Wish::required || output_options.calls == Wish::named),
        budget_{.meter = Meter(output_options.make_room)} {}

  ReplyPlan plan() {
    if (syntax_.think.start != ThinkSyntax::Start::closed) {
      plan_.reasoning_budget = output_options_.reasoning_budget;
    }
    if (!output_options_.answer_schema.empty()) {
      plan_.answer = compile(output_options_.answer_schema, "the answer's schema", Purpose::answer,
                             output_options_.strict_answer);
      plan_.unquoted_answer = output_options_.unquoted_answer;
      plan_.words_start_answer = output_options_.follows_results;
    }
    plan_calls();
    for (const ReplyPlan::Tool& tool : plan_.tools) make_room_to_spell(tool.name);
    for (const std::string& name : plan_.barred) make_room_to_spell(name);
    return std::move(plan_);
  }

 private:
  /// The layout has a place for each byte of a name, with an edge and an entry in its index.
  void make_room_to_spell(const std::string& name) {
    constexpr std::uint64_t kBytesBesidePlace = 160;
    const CallSyntax& it = syntax_.calls;
    const std::size_t again = it.after_recipient.empty()
                                  ? 0
                                  : it.after_recipient.size() + it.before_name.size() + name.size();
    budget_.meter.add((name.size() + 1 + it.after_name.size() + again) *
                      (sizeof(Place) + kBytesBesidePlace));
  }

  void plan_calls() {
    std::vector<const OutputOptions::Tool*> callable;
    for (const OutputOptions::Tool& tool : output_options_.tools) {
      if (output_options_.calls == Wish::none) break;
      if (output_options_.calls != Wish::named || tool.name == output_options_.named)
        callable.push_back(&tool);
    }
    if (forced_ && callable.empty()) {
      throw Error(output_options_.calls == Wish::named
                      ? fmt::format("tool_choice names {}, which is not among the tools; add it",
                                    quote(output_options_.named))
                      : "tool_choice requires a call, but there are no tools; add one");
    }
    plan_.strict = forced_ || std::ranges::any_of(callable, &OutputOptions::Tool::strict);
    if (syntax_.calls.body == CallSyntax::Body::none)
      return plan_undescribed_calls(!callable.empty());
    plan_.barred = output_options_.withdrawn;
    for (const OutputOptions::Tool& tool : output_options_.tools) {
      if (callable.empty()) plan_.barred.push_back(tool.name);
    }
    check_count(plan_.barred.size());
    std::erase_if(plan_.barred, [](const auto& name) { return name.size() > kMaxToolNameBytes; });
    if (callable.empty()) {
      if (!plan_.barred.empty()) plan_.calls = ReplyPlan::Calls::barred;
      return;
    }
    plan_.one_call = output_options_.one_call;
    // Only by its header can a message that reasons again, or calls again, be ruled out.
    const bool spells_headers = syntax_.has_headers && plan_.is_needed();
    if (!plan_.strict && output_options_.withdrawn.empty() && !plan_.answer && !spells_headers)
      return;
    check_count(callable.size());
    plan_.calls = forced_ ? ReplyPlan::Calls::required : ReplyPlan::Calls::optional;
    plan_.one_call =
        output_options_.one_call || output_options_.calls == Wish::named || !syntax_.calls.parallel;
    for (const OutputOptions::Tool* tool : callable) add_tool(*tool);
  }

  void plan_undescribed_calls(bool may_call) {
    if (syntax_.has_reader && (forced_ || (may_call && plan_.answer != nullptr))) {
      throw Error(fmt::format(
          "the reply format {} does not let calls be constrained, so {}", syntax_.format.name,
          forced_ ? "tool_choice cannot force one; use \"auto\""
                  : "an answer with a schema cannot come with tools; send only one of the two"));
    }
    if (forced_) {
      throw Error(
          "tool_choice cannot force a call, since this model's template writes calls in a format "
          "of its own; use \"auto\"");
    }
    plan_.strict = false;  // No call reaches the client, or the parser checks it once it is whole.
  }

  static void check_count(std::size_t tools) {
    if (tools <= kMaxConstrainedTools) return;
    throw Error(fmt::format("there are over {} tools; send fewer", kMaxConstrainedTools));
  }

  void add_tool(const OutputOptions::Tool& tool) {
    // A name that is neither quoted nor closed by a tag ends at white space.
    const CallSyntax& calls = syntax_.calls;
    const bool is_bare =
        calls.body == CallSyntax::Body::name_then_json || trim(calls.after_name).empty();
    if (!is_label(tool.name, kMaxToolNameBytes) ||
        (is_bare && tool.name.find_first_of(" <{") != std::string::npos)) {
      throw Error(
          fmt::format("the tool name {} cannot be written in a call; use up to {} letters, "
                      "digits, dots, dashes and underscores",
                      quote(tool.name), kMaxToolNameBytes));
    }
    if (std::ranges::count(plan_.tools, tool.name, &ReplyPlan::Tool::name) > 0) return;
    const Schema* arguments = nullptr;
    try {
      if ((tool.strict || forced_) && !tool.parameters.empty()) {
        arguments = compile(tool.parameters, "the schema of the tool " + quote(tool.name),
                            for_calls(), tool.strict);
      }
    } catch (const Error& error) {
      // One odd tool among an agent's dozens must not fail its every request.
      if (tool.strict || budget_.meter.refused()) throw;
      plan_.warnings.push_back(
          fmt::format("a tool's arguments are not enforced: {}", error.what()));
    }
    // Where the reply cannot be text, a call must not go wrong and become text.
    if (arguments == nullptr && (forced_ || plan_.answer != nullptr)) arguments = any_object();
    plan_.tools.push_back({tool.name, arguments});
  }

  Purpose for_calls() const {
    const bool is_xml = syntax_.calls.body == CallSyntax::Body::tagged;
    return is_xml ? Purpose::xml_arguments : Purpose::json_arguments;
  }

  const Schema* any_object() {
    if (any_object_ != nullptr) return any_object_;
    SchemaBudget budget;
    return any_object_ =
               plan_.schemas.emplace_back(compile_schema("{}", "", for_calls(), budget)).get();
  }

  const Schema* compile(std::string_view text, const std::string& what, Purpose purpose,
                        bool strict) {
    std::unique_ptr<const Schema> schema = compile_schema(text, what, purpose, budget_);
    if (purpose == Purpose::xml_arguments) check_for_xml(*schema, *syntax_.calls.tags, what);
    if (purpose != Purpose::answer && !syntax_.calls.quote.empty())
      check_for_bare_keys(*schema, what);
    if (strict && !schema->unreadable.empty()) {
      throw Error(fmt::format("{} has the pattern {}, which is no regular expression; correct it",
                              what, quote(schema->unreadable)));
    }
    constexpr std::size_t kMostNamed = 32;
    std::vector<std::string> named;
    for (const std::string& keyword : schema->unenforced) {
      if (named.size() > kMostNamed || (strict && schema::is_checked(keyword))) continue;
      named.push_back(named.size() < kMostNamed ? quote(keyword) : "...");
    }
    if (!named.empty()) {
      plan_.warnings.push_back(
          fmt::format("in {}, these keywords are not enforced: {}", what, join(named)));
    }
    return plan_.schemas.emplace_back(std::move(schema)).get();
  }

  const OutputOptions& output_options_;
  const ReplySyntax& syntax_;
  bool forced_;
  ReplyPlan plan_;
  const Schema* any_object_ = nullptr;
  SchemaBudget budget_;
};

}  // namespace

ReplyPlan plan_reply(const OutputOptions& output_options, const ReplySyntax& syntax) {
  return Planner(output_options, syntax).plan();
}

}  // namespace reprise::grammar
