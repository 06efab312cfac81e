#include "core/text/grammar/reply_layout.hpp"

#include <algorithm>
#include <map>

#include "core/text/reply/syntax.hpp"

namespace reprise::grammar {
namespace {

using Arrival = Place::Arrival;
using Calls = ReplyPlan::Calls;

constexpr std::string_view kSpaces = " \n\t\r";

class Layout {
 public:
  Layout(ReplyPlan plan, const ReplySyntax& syntax)
      : plan_(std::move(plan)),
        calls_(syntax.calls),
        think_(syntax.think),
        is_free_(plan_.answer == nullptr && plan_.calls != Calls::required),
        is_bare_(calls_.format == CallSyntax::Format::bare_json) {}

  std::unique_ptr<const Automaton> build() {
    if (plan_.calls == Calls::optional || plan_.calls == Calls::required) add_calls();
    if (plan_.calls == Calls::barred && is_free_) bar_calls();
    out_->start = &with_reasoning(is_free_ ? free_answer() : fixed_answer());
    out_->schemas = std::move(plan_.schemas);
    return std::move(out_);
  }

 private:
  Place& add(Place place = {}) { return out_->places.emplace_back(std::move(place)); }

  /// Where `text` leads from `from`. Texts that begin alike share their places.
  Place& extend(Place& from, std::string_view text) {
    Place* place = &from;
    for (const char byte : text) {
      Place*& next = shared_[{place, byte}];
      if (next == nullptr) place->edges.push_back({byte, next = &add()});
      place = next;
    }
    return *place;
  }

  /// A way of its own from `from` to `to`. With its first byte, the matcher must take `json`.
  void connect(Place& from, std::string_view text, const Place& to, std::string_view json = {}) {
    if (text.empty()) return from.also.push_back(&to);
    const Place* next = &to;
    for (std::size_t at = text.size() - 1; at > 0; --at) next = &add({{{text[at], next}}});
    from.edges.push_back({text.front(), next, json});
  }

  static void on_space(Place& from, const Place& to) {
    for (const char byte : kSpaces) from.edges.push_back({byte, &to});
  }

  const Place& after_spaces(const Place& then, std::size_t most) {
    const Place* place = &then;
    for (; most > 0; --most) {
      Place& before = add({.also = {&then}});
      on_space(before, *place);
      place = &before;
    }
    return *place;
  }

  void add_calls() {
    Place& names = extend(call_, calls_.before_name);
    if (is_free_) {
      // An answer that opens like a call is one. Llama's has no marker, so JSON answers stay
      // possible unless a call in another spelling would escape its schema.
      const std::string& opening = !is_bare_ ? calls_.open : calls_.before_name;
      extend(call_, is_bare_ && plan_.strict ? "{" : opening).arrival = Arrival::decides;
    }
    Place& closing = add();
    connect(closing, calls_.after_arguments, after_call_);
    const Place& xml = calls_.format == CallSyntax::Format::xml ? xml_arguments() : closing;
    for (const ReplyPlan::Tool& tool : plan_.tools) {
      Place& arguments = add({.schema = tool.arguments});
      if (calls_.format == CallSyntax::Format::xml) {
        arguments.json = "{";
        arguments.also = {&xml};
      } else {
        arguments.reads = Place::Reads::json;
        arguments.also = {&closing};
      }
      connect(extend(names, tool.name), calls_.after_name, arguments);
    }
    if (plan_.one_call) return;
    if (is_free_ && !is_bare_) return after_call_.also.push_back(&text_);
    connect(after_call_, calls_.between_calls, call_);
  }

  const Place& xml_arguments() {
    Place& first = add();
    Place& later = add();
    Place& key = add({.reads = Place::Reads::xml_key});
    Place& json = add({.reads = Place::Reads::xml_json});
    Place& string = add({.reads = Place::Reads::xml_string, .json = "\""});
    Place& closing = add();
    connect(first, calls_.before_key, key, "\"");
    connect(later, calls_.before_key, key, ",\"");
    connect(key, calls_.after_key, json, "\":");
    connect(key, calls_.after_key, string, "\":");
    connect(json, calls_.after_value, later);
    connect(string, calls_.after_value, later, "\"");
    connect(closing, calls_.after_arguments, after_call_, "}");
    first.also = later.also = {&closing};
    return first;
  }

  void bar_calls() {
    if (!is_bare_) extend(call_, calls_.open).arrival = Arrival::refused;
    for (const std::string& name : plan_.barred) {
      if (is_bare_) extend(call_, calls_.before_name + name + '"').arrival = Arrival::refused;
    }
  }

  const Place& free_answer() {
    text_.otherwise = &text_;
    if (!is_bare_ && plan_.calls != Calls::unwatched) {
      // To the parser, a marker after one or two backticks is prose.
      Place& fence = add({.also = {&call_}, .otherwise = &text_, .may_end = true});
      fence.edges = {{'`', &fence}};
      Place& two = add({.edges = {{'`', &fence}}, .otherwise = &text_, .may_end = true});
      Place& one = add({.edges = {{'`', &two}}, .otherwise = &text_, .may_end = true});
      text_.edges = {{'`', &one}};
      text_.also = {&call_};
    }
    // The parser takes a call from the reasoning if nothing follows it, and that one is unchecked.
    Place& blank = add({.edges = text_.edges, .also = {&call_}, .otherwise = &text_});
    blank.may_end = !plan_.strict;
    on_space(blank, blank);
    return blank;
  }

  const Place& fixed_answer() {
    Place& start = add({.also = {&call_}});
    if (plan_.calls != Calls::required) {
      // An edge consumes a byte, so each byte that can begin a value has one of its own.
      static constexpr std::string_view kFirstBytes = "{[\"-0123456789tfn";
      for (std::size_t at = 0; at < kFirstBytes.size(); ++at) {
        const Place& value = add({.reads = Place::Reads::json,
                                  .schema = plan_.answer,
                                  .json = kFirstBytes.substr(at, 1),
                                  .may_end = true});
        start.edges.push_back({kFirstBytes[at], &value});
      }
    }
    return start;
  }

  const Place& without_reasoning(const Place& answer) {
    Place& start = add({.also = {&answer}});
    extend(start, think_.open).arrival = Arrival::refused;
    on_space(start, start);
    return start;
  }

  const Place& with_reasoning(const Place& answer) {
    if (plan_.bars_reasoning) return is_free_ ? without_reasoning(answer) : answer;
    const bool opens = think_.start == ThinkSyntax::Start::undecided && (is_free_ || think_.known);
    if (!opens && think_.start != ThinkSyntax::Start::inside) return answer;

    const std::size_t gap =
        std::max(think_.after_reasoning.size(), think_.close.size() + 2) - think_.close.size();
    Place& closing = add();
    Place& closed = extend(closing, think_.close);
    closed.arrival = Arrival::decides;
    closed.also = {is_free_ ? &answer : &after_spaces(answer, gap)};
    Place& inside = add({.also = {&closing}, .reasoning = true});
    inside.otherwise = &inside;
    inside.may_end = is_free_ && !plan_.strict;
    if (!opens) return inside;

    Place& start = add({.also = {&answer}});
    Place& opened = extend(start, think_.open);
    opened = {.also = {&inside}, .arrival = Arrival::decides, .reasoning = true};
    if (is_free_) on_space(start, start);
    return start;
  }

  ReplyPlan plan_;
  const CallSyntax& calls_;
  const ThinkSyntax& think_;
  bool is_free_;  ///< The answer may be any text.
  bool is_bare_;
  std::unique_ptr<Automaton> out_ = std::make_unique<Automaton>();
  std::map<std::pair<const Place*, char>, Place*> shared_;
  Place& call_ = add();  ///< Where a call begins. It leads nowhere if calls are not watched.
  Place& after_call_ = add({.may_end = true});
  Place& text_ = add({.may_end = true});
};

}  // namespace

std::unique_ptr<const Automaton> lay_out_reply(ReplyPlan plan, const ReplySyntax& syntax) {
  return Layout(std::move(plan), syntax).build();
}

}  // namespace reprise::grammar
