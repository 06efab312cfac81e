#include "core/chat/transcript/results.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string_view>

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

}  // namespace reprise::transcript
