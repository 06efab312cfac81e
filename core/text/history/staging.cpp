#include "core/text/history/staging.hpp"

#include <algorithm>
#include <utility>

#include "core/text/reply/spaces.hpp"

namespace reprise::history {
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

class Stager {
 public:
  explicit Stager(const Habits& habits) : habits_(habits) {}

  void add(const Message& message) {
    const bool joins_system = std::exchange(after_moved_system_, false);
    if (message.role != Role::tool && message.role != Role::assistant) add_waiting_calls();
    if (message.role == Role::system) {
      add_system(message);
    } else if (message.role == Role::assistant) {
      add_reply(message);
    } else if (message.role == Role::tool) {
      add_result(message);
    } else if (joins_system && !takes_user()) {
      add_paragraph(last().content, message.content);
      const std::size_t start = last().content.size() - message.content.size();
      for (const auto& [at, picture] : message.pictures)
        last().pictures.push_back({start + at, picture});
    } else {
      staged_.messages.push_back(message);
    }
    staged_.places.push_back(staged_.messages.size() - 1);
  }

  Staged finish() && {
    add_waiting_calls();
    for (Message& message : staged_.messages) {
      if (habits_.takes_empty_reply || message.role != Role::assistant) continue;
      if (message.content.empty() && message.tool_calls.empty()) message.content = " ";
    }
    return std::move(staged_);
  }

 private:
  Message& last() { return staged_.messages.back(); }

  void warn(const char* warning) {
    if (std::ranges::count(staged_.warnings, warning) == 0) staged_.warnings.emplace_back(warning);
  }

  bool takes_user() {
    if (last().role == Role::user) return habits_.takes_user_after_user;
    return last().role != Role::tool || habits_.takes_user_after_result;
  }

  void add_system(const Message& message) {
    if (staged_.messages.empty() || habits_.keeps_system_in_place) {
      return staged_.messages.push_back(message);
    }
    if (last().role == Role::system) return add_paragraph(last().content, message.content);
    warn(
        "the chat template takes a system message only at the start, so later ones stand in their "
        "places as the user's, between <system> tags");
    const std::string text = "<system>\n" + message.content + "\n</system>";
    if (takes_user()) staged_.messages.push_back({Role::user});
    add_paragraph(last().content, text);
    after_moved_system_ = true;
  }

  void add_reply(const Message& message) {
    if (staged_.messages.empty() || !is_same_reply(last(), message)) {
      add_waiting_calls();
      staged_.messages.push_back(message);
    } else {
      if (!meet_in_space(last().content, message.content)) last().content += "\n\n";
      last().content += message.content;
      add_paragraph(last().reasoning, message.reasoning);
      std::ranges::copy(message.tool_calls, std::back_inserter(last().tool_calls));
    }
    std::vector<ToolCall>& calls = last().tool_calls;
    if (habits_.takes_parallel_calls || calls.size() < 2) return;
    warn(
        "the chat template shows one call in a message, so parallel calls stand one after another");
    waiting_.insert(waiting_.end(), calls.begin() + 1, calls.end());
    calls.resize(1);
  }

  /// Each waiting call goes just before its result.
  void add_result(const Message& message) {
    if (!waiting_.empty()) {
      const auto own = std::ranges::find(waiting_, message.tool_call_id, &ToolCall::id);
      if (last().role != Role::assistant) {
        const auto call = own == waiting_.end() ? waiting_.begin() : own;
        staged_.messages.push_back({Role::assistant, "", "", {*call}});
        waiting_.erase(call);
      } else if (own != waiting_.end() && last().tool_calls.front().id != own->id) {
        std::swap(last().tool_calls.front(), *own);
      }
    }
    staged_.messages.push_back(message);
  }

  void add_waiting_calls() {
    for (const ToolCall& call : waiting_)
      staged_.messages.push_back({Role::assistant, "", "", {call}});
    waiting_.clear();
  }

  const Habits& habits_;
  Staged staged_;
  bool after_moved_system_ = false;
  std::vector<ToolCall> waiting_;  ///< Calls that the template cannot show beside their first.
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
  Stager stager(habits);
  for (const Message& message : messages) stager.add(message);
  return std::move(stager).finish();
}

}  // namespace reprise::history
