#include "core/chat/transcript/normalize.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "core/chat/reply/bytes.hpp"

namespace reprise::transcript {
namespace {

/// For each of `inputs`, the place of the call that it answers; or the number of calls.
std::vector<std::size_t> match_results(const std::vector<const ToolCall*>& calls,
                                       std::span<const Message> inputs) {
  std::vector<std::size_t> places(inputs.size(), calls.size());
  std::vector<bool> answered(calls.size());
  // Results and calls that are left, and have equal labels, pair off in their order.
  const auto match = [&](const auto& of_call, const auto& of_result, bool may_be_empty) {
    std::map<std::string_view, std::deque<std::size_t>> open;
    for (std::size_t place = 0; place < calls.size(); ++place) {
      if (!answered[place]) open[std::invoke(of_call, *calls[place])].push_back(place);
    }
    if (!may_be_empty) open.erase("");
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index].role != Role::tool || places[index] < calls.size()) continue;
      const auto found = open.find(std::invoke(of_result, inputs[index]));
      if (found == open.end() || found->second.empty()) continue;
      answered[places[index] = found->second.front()] = true;
      found->second.pop_front();
    }
  };
  match(&ToolCall::id, &Message::tool_call_id, false);
  // A result with an id of its own may answer a call of an earlier turn.
  const auto name_of = [](const Message& result) -> std::string_view {
    return result.tool_call_id.empty() ? std::string_view(result.name) : "";
  };
  match(&ToolCall::name, name_of, false);
  match([](const ToolCall&) { return std::string_view(); }, &Message::tool_call_id, true);
  return places;
}

bool meet_in_space(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() || reply::is_space(first.back()) ||
         reply::is_space(second.front());
}

void add_paragraph(std::string& text, const std::string& more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

/// Two whole answers in a row are two replies. Anything else is one, in items.
bool is_same_reply(const Message& first, const Message& second) {
  if (first.role != Role::assistant || first.name != second.name) return false;
  if (!first.tool_calls.empty() || first.content.empty()) return true;
  return second.reasoning.empty() &&
         (!second.tool_calls.empty() || meet_in_space(first.content, second.content));
}

void append(Message& message, const Message& more) {
  add_paragraph(message.content, more.content);
  const std::size_t start = message.content.size() - more.content.size();
  for (const auto& [at, picture] : more.pictures) message.pictures.push_back({start + at, picture});
}

class Normalizer {
 public:
  explicit Normalizer(const chat::OrderTraits& order) : order_(order) {}

  void add(const Message& message) {
    if (message.role == Role::system) {
      add_system(message);
    } else if (message.role == Role::assistant) {
      add_reply(message);
    } else if (message.role == Role::tool) {
      add_result(message);
    } else {
      add_input(message);
    }
    result_.indices.push_back(result_.messages.size() - 1);
  }

  NormalizedMessages finish() && {
    close_calls();
    add_first_question();
    for (Message& message : result_.messages) {
      if (order_.takes_empty_reply || message.role != Role::assistant) continue;
      if (message.content.empty() && message.tool_calls.empty()) message.content = " ";
    }
    return std::move(result_);
  }

 private:
  /// A call of the latest reply that has no result so far.
  struct OpenCall {
    ToolCall call;
    bool is_shown = true;  ///< Or else the template cannot show it beside the first.
  };

  Message& last() { return result_.messages.back(); }
  bool last_is(Role role) { return !result_.messages.empty() && last().role == role; }

  void warn(const char* warning) {
    if (std::ranges::count(result_.warnings, warning) == 0) result_.warnings.emplace_back(warning);
  }

  void add_first_question() {
    if (std::exchange(has_question_, true) || !order_.needs_question_first) return;
    result_.messages.push_back({Role::user, " "});
  }

  void add_input(Message message) {
    close_calls();
    has_question_ = true;
    if (last_is(Role::user) && !order_.takes_user_after_user) {
      if (!message.name.empty()) message.prepend(message.name + ": ");
      return append(last(), message);
    }
    if (last_is(Role::tool) && !order_.takes_user_after_result) {
      result_.messages.push_back({Role::assistant});
    }
    result_.messages.push_back(std::move(message));
  }

  void add_system(const Message& message) {
    close_calls();
    if (result_.messages.empty() ? order_.takes_system : order_.keeps_system_in_place) {
      return result_.messages.push_back(message);
    }
    if (last_is(Role::system)) return append(last(), message);
    warn(
        "the chat template does not take a system message where the request has one, so it stands "
        "in its place as the user's, between <system> tags");
    const Message moved{Role::user, "<system>\n" + message.content + "\n</system>"};
    // An empty reply in every round of a tool loop would teach the model to give one.
    if (last_is(Role::tool) && !order_.takes_user_after_result) return append(last(), moved);
    add_input(moved);
  }

  void add_reply(const Message& message) {
    const bool follows_reply = last_is(Role::assistant);
    if (follows_reply && (is_same_reply(last(), message) || !order_.takes_reply_after_reply)) {
      if (!meet_in_space(last().content, message.content)) last().content += "\n\n";
      last().content += message.content;
      add_paragraph(last().reasoning, message.reasoning);
    } else {
      close_calls();
      add_first_question();
      result_.messages.push_back(message);
      last().tool_calls.clear();
    }
    for (const ToolCall& call : message.tool_calls) {
      const bool is_shown = order_.takes_parallel_calls || last().tool_calls.empty();
      if (is_shown) last().tool_calls.push_back(call);
      open_.push_back({call, is_shown});
      calls_[call.id] = {&call, answered_ + open_.size() - 1};
    }
    if (open_.size() < 2 || order_.takes_parallel_calls) return;
    warn(
        "the chat template shows one call in a message, so parallel calls stand one after another");
  }

  void add_result(Message message) {
    const auto known =
        message.tool_call_id.empty() ? calls_.end() : calls_.find(message.tool_call_id);
    const bool is_open = known != calls_.end() && known->second.number >= answered_;
    if (is_open) {
      // The results of the calls before its own will not come, and it must not pass for one.
      while (open_.front().call.id != message.tool_call_id) answer(missing_result());
    }
    if (is_open || (known == calls_.end() && !open_.empty())) return answer(std::move(message));
    if (known != calls_.end()) {
      message.prepend(fmt::format("From the earlier call to {}:\n", known->second.call->name));
      if (last_is(Role::tool)) return append(last(), message);
    }
    close_calls();
    add_first_question();
    if (order_.takes_result_without_call) return result_.messages.push_back(std::move(message));
    message.prepend("<tool_response>\n");
    add_input({.content = message.content + "\n</tool_response>", .pictures = message.pictures});
  }

  Message missing_result() const {
    const ToolCall& call = open_.front().call;
    return {Role::tool, "This call gave no result.", "", {}, call.id, call.name};
  }

  /// Adds the result of the first open call, and before it that call, if it has had to wait.
  void answer(Message result) {
    if (!open_.front().is_shown) {
      result_.messages.push_back({Role::assistant, "", "", {open_.front().call}});
    }
    result_.messages.push_back(std::move(result));
    open_.pop_front();
    ++answered_;
  }

  /// No more results follow the latest reply.
  void close_calls() {
    const bool is_partly_shown = !open_.empty() && !open_.back().is_shown;
    while (!open_.empty() && (is_partly_shown || !order_.takes_call_without_result)) {
      answer(missing_result());
    }
    answered_ += open_.size();
    open_.clear();
  }

  struct KnownCall {
    const ToolCall* call = nullptr;
    std::size_t number = 0;  ///< Among all the calls.
  };

  const chat::OrderTraits& order_;
  NormalizedMessages result_;
  bool has_question_ = false;
  std::size_t answered_ = 0;                     ///< The calls before those that are open.
  std::map<std::string_view, KnownCall> calls_;  ///< The latest with each id.
  std::deque<OpenCall> open_;
};

}  // namespace

void order_results(std::vector<Message>& messages) {
  const auto is_reply = [](const Message& message) { return message.role == Role::assistant; };
  for (auto next = messages.begin(); next != messages.end();) {
    const auto reply = std::find_if(next, messages.end(), is_reply);
    const auto first = std::find_if_not(reply, messages.end(), is_reply);
    next = std::find_if(first, messages.end(), is_reply);
    std::vector<const ToolCall*> calls;
    for (auto item = reply; item != first; ++item) {
      for (const ToolCall& call : item->tool_calls) calls.push_back(&call);
    }
    const std::vector<std::size_t> places = match_results(calls, {first, next});
    if (std::ranges::is_sorted(places)) continue;
    std::multimap<std::size_t, Message> ordered;
    for (std::size_t index = 0; index < places.size(); ++index) {
      ordered.emplace(places[index], std::move(first[index]));
    }
    for (auto to = first; auto& [place, message] : ordered) *to++ = std::move(message);
  }
}

NormalizedMessages normalize_messages(const std::vector<Message>& messages,
                                      const chat::OrderTraits& order) {
  chat::OrderTraits effective = order;
  if (order.system_needs_question_last && !messages.empty() && messages.back().role != Role::user) {
    effective.takes_system = false;
  }
  Normalizer normalizer(effective);
  for (const Message& message : messages) normalizer.add(message);
  return std::move(normalizer).finish();
}

}  // namespace reprise::transcript
