#include "core/text/history/results.hpp"

#include <algorithm>
#include <map>
#include <string_view>

namespace reprise::history {

void order_results(std::vector<Message>& messages) {
  const auto is_reply = [](const Message& message) { return message.role == Role::assistant; };
  for (auto next = messages.begin(); next != messages.end();) {
    const auto reply = std::find_if(next, messages.end(), is_reply);
    const auto first = std::find_if_not(reply, messages.end(), is_reply);
    next = std::find_if(first, messages.end(), is_reply);
    std::map<std::string_view, std::size_t> places;
    bool are_distinct = true;
    for (auto item = reply; item != first; ++item) {
      for (const ToolCall& call : item->tool_calls) {
        are_distinct &= !call.id.empty() && places.emplace(call.id, places.size()).second;
      }
    }
    if (places.empty() || !are_distinct) continue;
    std::ranges::stable_sort(first, next, {}, [&](const Message& message) {
      const auto found = places.find(message.tool_call_id);
      return message.role == Role::tool && found != places.end() ? found->second : places.size();
    });
  }
}

}  // namespace reprise::history
