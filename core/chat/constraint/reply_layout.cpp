#include "core/chat/constraint/reply_layout.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/syntax.hpp"

namespace reprise::grammar {
namespace {

using Arrival = Place::Arrival;
using Body = CallSyntax::Body;
using Calls = ReplyPlan::Calls;

/// Between two parts of a call, outside its arguments.
constexpr std::size_t kMostSpaces = 8;

class Layout {
 public:
  Layout(ReplyPlan plan, const ReplySyntax& syntax)
      : plan_(std::move(plan)),
        calls_(syntax.calls),
        think_(syntax.think),
        is_free_(plan_.answer == nullptr && plan_.calls != Calls::required),
        is_bare_(calls_.body == Body::json_object && calls_.open.empty()),
        has_headers_(syntax.has_headers) {}

  std::unique_ptr<const Automaton> build() {
    if (plan_.calls == Calls::optional || plan_.calls == Calls::required) add_calls();
    if (is_free_ && !has_headers_) bar_calls();
    if (is_free_ && (plan_.calls != Calls::unwatched || plan_.one_call)) {
      out_->text = &text_;
      out_->code = &code_;
      out_->unchecked = &unchecked_;
      if (plan_.one_call) out_->last = &add({.may_end = true});
    }
    const Place& answer = !is_free_      ? fixed_answer()
                          : has_headers_ ? free_message()
                                         : free_answer();
    out_->start = has_headers_ ? &with_reasoning_message(answer) : &with_reasoning(answer);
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

  /// Where `words` lead from `from`, with white space allowed between them.
  Place& spell(Place& from, std::initializer_list<std::string_view> words) {
    Place* place = &from;
    for (const std::string_view& word : words) {
      if (&word != words.begin()) place = &spaced(*place);
      place = &extend(*place, word);
    }
    return *place;
  }

  /// A new place, which `from` reaches by some white space or none.
  Place& spaced(Place& from) {
    Place& next = add();
    from.also.push_back(&after_spaces(next, kMostSpaces));
    return next;
  }

  /// The place from which a marker is sure. Where the marker starts with an exact token and goes on
  /// in words, that is the token's end, so that free text need not be searched for those words.
  Place& sure_of(Place& from, std::string_view marker) {
    const std::size_t end = marker.find_last_of(">]");
    const bool is_exact = marker.starts_with(reply::kTokenFlag) && end != marker.npos;
    return extend(from, is_exact ? marker.substr(0, end + 1) : marker);
  }

  /// Lets a message end at `from`, and the header of the next one start at `header`. Of the exact
  /// tokens, only those that do this may come there. Models also leave out the first of two.
  void end_message(Place& from, const Place& header) {
    const std::string_view between = think_.after_reasoning;
    const std::size_t last_token = between.rfind(reply::kTokenFlag);
    extend(from, between).also = {&header};
    extend(from, between.substr(last_token)).also = {&header};
  }

  void add_calls() {
    Place& names = calls_.body == Body::tagged        ? add_xml_call()
                   : calls_.body == Body::json_object ? add_json_call()
                                                      : add_named_call();
    // An answer that opens like a call is one. Without a marker, only a tool's name tells so.
    if (is_free_ && !is_bare_ && !has_headers_) {
      (calls_.quote.empty() ? names : sure_of(call_, calls_.before_name)).arrival =
          Arrival::decides;
    }
    for (const ReplyPlan::Tool& tool : plan_.tools) add_name(names, tool);
    names_ = &names;
    if (plan_.one_call) return;
    if (is_free_ && !is_bare_) return after_call_.also.push_back(&text_);
    const Place& end = add({.may_end = true});
    if (has_headers_) {
      after_call_.fallback = &end;
      return end_message(after_call_, call_);
    }
    Place* gap = &after_call_;
    for (std::size_t spaces = 0; spaces <= kMostSpaces; ++spaces) {
      if (spaces > 0) {
        Place& next = add({.may_end = true});
        on_space(*std::exchange(gap, &next), next);
      }
      gap->also.push_back(&call_);
      gap->fallback = &end;
    }
  }

  /// One name may start another, so a name that nothing closes keeps the edges that it has.
  void add_name(Place& names, const ReplyPlan::Tool& tool) {
    const std::string brace = calls_.quote.empty() ? "" : "{";
    const std::string name_end = calls_.body == Body::tagged        ? calls_.tags->name_close
                                 : calls_.body == Body::json_object ? "\""
                                                                    : calls_.after_name + brace;
    const std::string recipient = calls_.after_recipient.empty()
                                      ? ""
                                      : tool.name + calls_.after_recipient + calls_.before_name;
    Place& named = extend(names, recipient + tool.name + name_end);
    named.arrival = is_free_ || tool.arguments == nullptr ? Arrival::decides : Arrival::plain;
    if (tool.arguments != nullptr) {
      named.also = {&after_name_};
      named.schema = tool.arguments;
      if (calls_.body == Body::tagged || !brace.empty()) named.json = "{";
      if (!brace.empty()) read_bare_json(named);
    } else if (name_end.empty()) {
      Place& first = spaced(named);
      connect(first, calls_.tags->key_open, unchecked_);
      connect(first, calls_.close, unchecked_);
    } else {
      named.also = {&unchecked_};
    }
  }

  void read_bare_json(Place& arguments) {
    arguments.reads = Place::Reads::bare_json;
    arguments.quote = out_->quote;
    if (calls_.after_arguments.empty()) arguments.after_object = &after_call_;
  }

  // Each of the next three returns where the name starts.

  Place& add_named_call() {
    if (!calls_.quote.empty()) {
      out_->quote = calls_.quote;
      if (!calls_.after_arguments.empty())
        connect(after_name_, calls_.after_arguments, after_call_);
      return extend(call_, calls_.before_name);
    }
    Place& arguments = add({.reads = Place::Reads::json});
    after_name_.edges.push_back({'{', &arguments, "{"});
    if (calls_.after_arguments.empty()) {
      arguments.after_object = &after_call_;
    } else {
      connect(arguments, calls_.after_arguments, after_call_);
    }
    return extend(call_, calls_.before_name);
  }

  Place& spell_name_key(Place& object) {
    return spell(object, {"{", '"' + calls_.json_keys->name + '"', ":", "\""});
  }

  Place& add_json_call() {
    Place& object = is_bare_ ? call_ : spaced(extend(call_, calls_.open));
    Place& names = spell_name_key(object);
    Place& colon =
        spell(spaced(after_name_), {",", '"' + calls_.json_keys->arguments.front() + '"', ":"});
    Place& arguments = add({.reads = Place::Reads::json});
    spaced(colon).edges.push_back({'{', &arguments, "{"});
    if (calls_.close.empty()) {
      connect(spaced(arguments), "}", after_call_);
      return names;
    }
    Place& closing = spaced(extend(spaced(arguments), "}"));
    connect(closing, calls_.close, after_call_);
    if (!is_free_) return names;
    // Several calls in one marker, as some models write them.
    Place& item = add();
    connect(object, "[", after_spaces(item, kMostSpaces));
    item.edges.push_back({'{', &extend(object, "{")});
    connect(spaced(extend(closing, "]")), calls_.close, after_call_);
    if (!plan_.one_call) connect(closing, ",", after_spaces(item, kMostSpaces));
    return names;
  }

  Place& add_xml_call() {
    XmlExits& exits = out_->exits;
    Place& key = add({.reads = Place::Reads::xml_key});
    Place& after_function = add();
    const XmlTags& tags = *calls_.tags;
    exits = {.tags = tags,
             .ending = &add({.reads = Place::Reads::xml_ending, .exits = &exits}),
             .key = &key,
             .json = &add({.reads = Place::Reads::xml_json, .exits = &exits}),
             .string = &add({.reads = Place::Reads::xml_string, .json = "\"", .exits = &exits}),
             .after_function = &after_function,
             .after_call = &after_call_};
    for (const Place* value : {exits.json, exits.string})
      connect(key, tags.key_close, *value, "\":");
    Place& first = spaced(after_name_);
    connect(first, tags.key_open, key, "\"");
    if (tags.function_close.empty()) {
      connect(first, calls_.close, after_call_, "}");
    } else {
      connect(first, tags.function_close, after_function, "}");
      connect(spaced(after_function), calls_.close, after_call_);
    }
    if (!calls_.before_recipient.empty()) return extend(call_, calls_.before_recipient);
    if (tags.function_open.empty()) return extend(call_, calls_.before_name);
    return spell(call_, {calls_.open, tags.function_open});
  }

  void bar_calls() {
    if (!is_bare_ && plan_.calls == Calls::barred) {
      extend(call_, calls_.open).arrival = Arrival::refused;
    }
    if (!is_bare_ || plan_.barred.empty()) return;
    Place& names = names_ != nullptr ? *names_ : spell_name_key(call_);
    for (const std::string& name : plan_.barred)
      extend(names, name + '"').arrival = Arrival::refused;
  }

  const Place& free_answer() {
    for (Place* free : {&text_, &code_, &unchecked_}) free->otherwise = free;
    if (!is_bare_) text_.also = {&call_};
    // The parser takes a call from the reasoning if nothing follows it, and that one is unchecked.
    Place& blank = add({.also = {&call_}, .otherwise = &text_});
    blank.may_end = !plan_.strict;
    on_space(blank, blank);
    return blank;
  }

  /// A header, which is never free, and then a call or free text.
  const Place& free_message() {
    for (Place* free : {&text_, &code_, &unchecked_}) free->otherwise = free;
    Place& header = add({.also = {&call_}});
    connect(header, think_.before_text, text_);
    end_message(text_, header);
    return header;
  }

  const Place& fixed_answer() {
    if (plan_.calls == Calls::required) return call_;
    Place& start = add();
    if (plan_.unquoted_answer) {
      add_unquoted_answer(start);
    } else {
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
    Place& text = think_.before_text.empty() ? start : add();
    if (&text != &start) connect(text, think_.before_text, start);
    if (plan_.calls != Calls::optional) return text;
    return add({.also = {&call_, &text}, .fallback = plan_.words_start_answer ? &text : nullptr});
  }

  void add_unquoted_answer(Place& start) {
    JsonMatcher empty(*plan_.answer);
    start.may_end = empty.push('"') && empty.push('"');
    start.begins_text =
        &add({.reads = Place::Reads::text, .schema = plan_.answer, .may_end = true});
  }

  const Place& with_reasoning(const Place& answer) {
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
    opened = {.also = {&inside}, .reasoning = true};
    sure_of(start, think_.open).arrival = Arrival::decides;
    if (is_free_) on_space(start, start);
    return start;
  }

  const Place& with_reasoning_message(const Place& answer) {
    if (think_.start == ThinkSyntax::Start::closed || !think_.known) return answer;
    Place& inside = add({.may_end = is_free_ && !plan_.strict, .reasoning = true});
    inside.otherwise = &inside;
    end_message(inside, answer);
    if (think_.start == ThinkSyntax::Start::inside) return inside;
    Place& start = add({.also = {&answer}});
    connect(start, think_.before_reasoning, inside);
    return start;
  }

  ReplyPlan plan_;
  const CallSyntax& calls_;
  const ThinkSyntax& think_;
  bool is_free_;  ///< The answer may be any text.
  bool is_bare_;
  bool has_headers_;
  std::unique_ptr<Automaton> out_ = std::make_unique<Automaton>();
  std::map<std::pair<const Place*, char>, Place*> shared_;
  Place& call_ = add();  ///< Where a call begins. It leads nowhere if calls are not watched.
  Place& after_call_ = add({.may_end = true});
  Place& after_name_ = add();
  Place* names_ = nullptr;
  Place& text_ = add({.may_end = true});
  Place& code_ = add({.may_end = true});
  Place& unchecked_ = add({.may_end = true});
};

}  // namespace

std::unique_ptr<const Automaton> lay_out_reply(ReplyPlan plan, const ReplySyntax& syntax) {
  return Layout(std::move(plan), syntax.flagged()).build();
}

}  // namespace reprise::grammar
