#include "core/cache/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "core/cache/difference.hpp"
#include "core/cache/prefix.hpp"

namespace reprise {
namespace {

/// Charged for each record beside its contents. It also bounds the length of a lookup.
constexpr std::size_t kRecordBytes = 4096;
/// Unrelated raw prompts often begin with this many equal tokens.
constexpr std::size_t kChanceTokens = 16;

std::size_t bytes_of(const Turn& turn) {
  std::size_t bytes = kRecordBytes + turn.tokens.capacity() * sizeof(Token) + turn.reply.capacity();
  if (!turn.conversation) return bytes;
  bytes += turn.conversation->template_variables.capacity();
  for (const std::string& tool : turn.conversation->tools)
    bytes += sizeof(std::string) + tool.capacity();
  bytes += turn.conversation->messages.capacity() * (sizeof(Message) + sizeof(std::size_t));
  for (const Message& message : turn.conversation->messages) {
    bytes += message.content.capacity() + message.reasoning.capacity() +
             message.tool_call_id.capacity() + message.name.capacity();
    for (const ToolCall& call : message.tool_calls) {
      bytes += sizeof(call) + call.id.capacity() + call.name.capacity() + call.arguments.capacity();
    }
  }
  return bytes;
}

/// The messages after the system prompt.
std::span<const Message> dialogue(const Conversation& conversation) {
  const auto& all = conversation.messages;
  return {std::ranges::find_if(all, [](const Message& m) { return m.role != Role::system; }),
          all.end()};
}

std::size_t hash_of(const Message& message) {
  const std::hash<std::string> hash;
  std::size_t value = hash(message.content) + static_cast<std::size_t>(message.role);
  for (const ToolCall& call : message.tool_calls) value = value * 31 + hash(call.arguments);
  return value;
}

std::vector<std::size_t> hashes_of(std::span<const Message> messages) {
  std::vector<std::size_t> hashes(messages.size());
  std::ranges::transform(messages, hashes.begin(), hash_of);
  return hashes;
}

bool open_alike(const Conversation& a, const Conversation& b) {
  if (dialogue(a).empty() || dialogue(b).empty()) return a.messages == b.messages;
  return dialogue(a).front() == dialogue(b).front();
}

bool mostly_within(const std::vector<std::size_t>& some, const std::vector<std::size_t>& sorted) {
  const std::size_t found = std::ranges::count_if(
      some, [&](std::size_t hash) { return std::ranges::binary_search(sorted, hash); });
  return 2 * found > some.size();
}

bool alike_by_tokens(const Turn& turn, const Prompt& prompt, std::size_t common) {
  const std::size_t known = std::min(turn.prompt_length, turn.tokens.size());
  return common >= known ||
         (common > kChanceTokens && 2 * common > std::min(known, prompt.tokens.size()));
}

/// Whether `later` is a further turn of `earlier`, by its tokens or else by its messages.
bool supersedes(const Turn& later, const Turn& earlier) {
  if (is_prefix(earlier.tokens, later.tokens)) return true;
  if (!later.conversation || !earlier.conversation) return false;
  const auto& before = earlier.conversation->messages;
  const auto& after = later.conversation->messages;
  return after.size() > before.size() && after[before.size()].content == earlier.reply &&
         later.conversation->tools == earlier.conversation->tools && is_prefix(before, after);
}

}  // namespace

History::History(std::size_t max_bytes, std::string eviction_advice)
    : max_bytes_(max_bytes), eviction_advice_(std::move(eviction_advice)) {}

void History::remember(Turn turn) {
  records_.remove_if([&](const Record& record) { return supersedes(turn, record.turn); });
  turn.tokens.shrink_to_fit();
  Record record{.bytes = bytes_of(turn)};
  if (record.bytes > max_bytes_) return;
  if (turn.conversation && !dialogue(*turn.conversation).empty()) {
    record.later_messages = hashes_of(dialogue(*turn.conversation).subspan(1));
    record.later_messages.push_back(hash_of({Role::assistant, turn.reply}));
  }
  record.turn = std::move(turn);
  records_.push_front(std::move(record));
  for (std::size_t total = bytes(); total > max_bytes_; records_.pop_back()) {
    total -= records_.back().bytes;
  }
}

void History::forget(std::span<const Token> tokens) {
  records_.remove_if([&](const Record& record) { return is_prefix(record.turn.tokens, tokens); });
}

std::size_t History::bytes() const {
  std::size_t total = 0;
  for (const Record& record : records_) total += record.bytes;
  return total;
}

History::Match History::closest(const Prompt& prompt) const {
  std::vector<std::size_t> messages;
  if (prompt.conversation != nullptr) messages = hashes_of(dialogue(*prompt.conversation));
  std::ranges::sort(messages);

  Match match;
  bool continues_newer = false;
  for (const Record& record : records_) {
    const Turn& turn = record.turn;
    const std::size_t common = common_prefix(turn.tokens, prompt.tokens);
    // An opening that was edited or trimmed away leaves the later messages to go by.
    const bool related = prompt.conversation != nullptr && turn.conversation
                             ? open_alike(*turn.conversation, *prompt.conversation) ||
                                   mostly_within(record.later_messages, messages)
                             : alike_by_tokens(turn, prompt, common);
    if (!related) continue;
    const bool continued = common == std::min(turn.tokens.size(), prompt.tokens.size());
    // To go on from a turn is no edit of an older branch that happens to share more with it.
    continues_newer = continues_newer || continued;
    if (match.turn == nullptr || common > match.common || (common == match.common && continued)) {
      match = {&turn, common, continues_newer};
    }
  }
  return match;
}

std::optional<Miss> History::explain(const Prompt& prompt, std::size_t reused) const {
  if (prompt.needs_all_logits) {
    return Miss{"not_cached", "a prompt that is scored is read from its start"};
  }
  const std::size_t most = prompt.tokens.size() - 1;
  if (reused > 0 && reused == most) return std::nullopt;

  const Match match = closest(prompt);
  if (match.turn == nullptr) {
    return Miss{"new_conversation", "it continues no recent conversation"};
  }
  const std::size_t evicted = std::max(std::min(match.common, most), reused) - reused;
  const std::size_t edited = match.continued ? 0 : match.turn->tokens.size() - match.common;
  if (evicted == 0 && edited == 0) return std::nullopt;
  // When both happened, the reason is the one that cost more.
  if (edited > evicted) return describe_difference(*match.turn, prompt, match.common);
  return Miss{"evicted", fmt::format("{} of its tokens had made way for other requests; {}",
                                     evicted, eviction_advice_)};
}

}  // namespace reprise
