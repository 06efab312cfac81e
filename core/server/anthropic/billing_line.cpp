#include "core/server/anthropic/billing_line.hpp"

#include <algorithm>
#include <string_view>

namespace reprise {
namespace {

constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

bool erase_billing_lines(std::string& text) {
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

}  // namespace

void drop_billing_lines(std::vector<Message>& messages, std::vector<std::string>& warnings) {
  bool any = false;
  for (Message& message : messages) {
    if (message.role == Role::system && erase_billing_lines(message.content)) any = true;
  }
  if (!any) return;
  warnings.emplace_back(
      "the system prompt's billing line (x-anthropic-billing-header) is left out of the prompt, "
      "because it changes from one request to the next");
}

}  // namespace reprise
