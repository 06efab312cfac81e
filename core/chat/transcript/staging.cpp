#include "core/chat/transcript/staging.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "core/chat/reply/spaces.hpp"

namespace reprise::transcript {
namespace {

constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

bool drop_billing_lines(std::string& text) {
  std::string kept;
  std::size_t from = 0;
  for (auto at = text.find(kBillingLine); at != text.npos; at = text.find(kBillingLine, at + 1)) {
    if (at > 0 && text[at - 1] != '\n') continue;
    kept.append(text, from, at - from);
    from = std::min(text.find_first_not_of("\r\n", text.find('\n', at)), text.size());
  }
  if (from == 0) return false;
  if (from == text.size()) kept.resize(kept.find_last_not_of("\r\n") + 1);
  text = kept.append(text, from);
  return true;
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

class Stager {
 public:
  explicit Stager(const Habits& habits) : habits_(habits) {}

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
    staged_.places.push_back(staged_.messages.size() - 1);
  }

  Staged finish() && {
    close_calls();
    add_first_question();
    for (Message& message : staged_.messages) {
      if (habits_.takes_empty_reply || message.role != Role::assistant) continue;
      if (message.content.empty() && message.tool_calls.empty()) message.content = " ";
    }
    return std::move(staged_);
  }

 private:
  /// A call of the latest reply that has no result so far.
  struct OpenCall {
    ToolCall call;
    bool is_shown = true;  ///< Or else the template cannot show it beside the first.
  };

  Message& last() { return staged_.messages.back(); }
  bool last_is(Role role) { return !staged_.messages.empty() && last().role == role; }

  void warn(const char* warning) {
    if (std::ranges::count(staged_.warnings, warning) == 0) staged_.warnings.emplace_back(warning);
  }

  void add_first_question() {
    if (std::exchange(has_question_, true) || !habits_.needs_question_first) return;
    staged_.messages.push_back({Role::user, " "});
  }

  void add_input(Message message) {
    close_calls();
    has_question_ = true;
    if (last_is(Role::user) && !habits_.takes_user_after_user) {
      if (!message.name.empty()) message.prepend(message.name + ": ");
      return append(last(), message);
    }
    if (last_is(Role::tool) && !habits_.takes_user_after_result) {
      staged_.messages.push_back({Role::assistant});
    }
    staged_.messages.push_back(std::move(message));
  }

  void add_system(const Message& message) {
    close_calls();
    if (staged_.messages.empty() ? habits_.takes_system : habits_.keeps_system_in_place) {
      return staged_.messages.push_back(message);
    }
    if (last_is(Role::system)) return append(last(), message);
    warn(
        "the chat template does not take a system message where the request has one, so it stands "
        "in its place as the user's, between <system> tags");
    const Message moved{Role::user, "<system>\n" + message.content + "\n</system>"};
    // An empty reply in every round of a tool loop would teach the model to give one.
    if (last_is(Role::tool) && !habits_.takes_user_after_result) return append(last(), moved);
    add_input(moved);
  }

  void add_reply(const Message& message) {
    const bool follows_reply = last_is(Role::assistant);
    if (follows_reply && (is_same_reply(last(), message) || !habits_.takes_reply_after_reply)) {
      if (!meet_in_space(last().content, message.content)) last().content += "\n\n";
      last().content += message.content;
      add_paragraph(last().reasoning, message.reasoning);
    } else {
      close_calls();
      add_first_question();
      staged_.messages.push_back(message);
      last().tool_calls.clear();
    }
    for (const ToolCall& call : message.tool_calls) {
      const bool is_shown = habits_.takes_parallel_calls || last().tool_calls.empty();
      if (is_shown) last().tool_calls.push_back(call);
      open_.push_back({call, is_shown});
      calls_[call.id] = {&call, answered_ + open_.size() - 1};
    }
    if (open_.size() < 2 || habits_.takes_parallel_calls) return;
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
    if (habits_.takes_result_without_call) return staged_.messages.push_back(std::move(message));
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
      staged_.messages.push_back({Role::assistant, "", "", {open_.front().call}});
    }
    staged_.messages.push_back(std::move(result));
    open_.pop_front();
    ++answered_;
  }

  /// No more results follow the latest reply.
  void close_calls() {
    const bool is_partly_shown = !open_.empty() && !open_.back().is_shown;
    while (!open_.empty() && (is_partly_shown || !habits_.takes_call_without_result)) {
      answer(missing_result());
    }
    answered_ += open_.size();
    open_.clear();
  }

  struct KnownCall {
    const ToolCall* call = nullptr;
    std::size_t number = 0;  ///< Among all the calls.
  };

  const Habits& habits_;
  Staged staged_;
  bool has_question_ = false;
  std::size_t answered_ = 0;                     ///< The calls before those that are open.
  std::map<std::string_view, KnownCall> calls_;  ///< The latest with each id.
  std::deque<OpenCall> open_;
};

}  // namespace

bool drop_billing_lines(std::vector<Message>& messages) {
  bool any = false;
  for (Message& message : messages) {
    if (message.role == Role::system && drop_billing_lines(message.content)) any = true;
  }
  return any;
}

Staged stage(const std::vector<Message>& messages, const Habits& habits) {
  Habits shapes = habits;
  if (habits.system_needs_question_last && !messages.empty() &&
      messages.back().role != Role::user) {
    shapes.takes_system = false;
  }
  Stager stager(shapes);
  for (const Message& message : messages) stager.add(message);
  return std::move(stager).finish();
}

}  // namespace reprise::transcript
