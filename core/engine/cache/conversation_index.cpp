#include "core/engine/cache/conversation_index.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/chat/reply/spaces.hpp"
#include "core/engine/cache/summary_format.hpp"

namespace reprise::cache {
namespace {

/// Unrelated raw prompts often begin with this many equal tokens.
constexpr std::size_t kChanceTokens = 16;
/// Conversations that open alike share a blob, which is rewritten at every turn of any of them.
constexpr std::size_t kRecordsInBlob = 16;
constexpr std::size_t kBlobBytes = 256 << 10;

bool same_state(const ModelIdentity& a, const ModelIdentity& b) {
  return a.weights == b.weights && a.kv_layout == b.kv_layout && a.numerics == b.numerics;
}

std::vector<std::uint64_t> sorted_gists(const PromptView& prompt) {
  std::vector<std::uint64_t> gists;
  if (prompt.conversation == nullptr) return gists;
  for (const Message& message : dialogue(*prompt.conversation)) gists.push_back(gist_of(message));
  std::ranges::sort(gists);
  return gists;
}

/// An opening that was edited or trimmed away leaves the later messages to go by.
bool mostly_within(const Outline& outline, const std::vector<std::uint64_t>& gists) {
  const auto known = [&](const MessagePrint& m) {
    return std::ranges::binary_search(gists, m.gist);
  };
  const auto& all = outline.messages;
  const auto opening =
      std::ranges::find_if(all, [](const MessagePrint& m) { return m.role != Role::system; });
  if (opening == all.end()) return false;
  const auto found = std::count_if(opening + 1, all.end(), known) + (known(outline.reply) ? 1 : 0);
  return 2 * found > all.end() - opening;
}

bool alike_by_tokens(const ConversationSummary& record, const PromptView& prompt) {
  const std::size_t common = record.common(prompt.tokens);
  const std::size_t known = std::min(record.prompt_length, record.length());
  return common >= known ||
         (common > kChanceTokens && 2 * common > std::min(known, prompt.tokens.size()));
}

bool follows(const ConversationSummary& record, const PromptView& prompt, std::uint32_t common) {
  return common == record.length() ||
         (record.outline && prompt.conversation != nullptr && common >= record.input_end &&
          prompt.conversation->messages.size() > record.outline->messages.size());
}

/// `written` is a reply as the model wrote it, with any reasoning and the markup of its calls.
bool may_echo(const Message& echo, const Fingerprint& written) {
  const std::string_view content = reply::strip(echo.content);
  if (written.text) return written.text->find(content) != std::string::npos;
  return content.size() < written.size || written.equals(content);
}

/// Separate runs with the same first question part at the first reply and what answers it, if both
/// have come so far.
bool replies_alike(const Outline& outline, const PromptView& prompt) {
  const std::vector<Message>& messages = prompt.conversation->messages;
  const auto before = std::ranges::find(outline.messages, Role::assistant, &MessagePrint::role);
  const auto now = std::ranges::find(messages, Role::assistant, &Message::role);
  if (now == messages.end()) return true;
  if (before == outline.messages.end()) return may_echo(*now, outline.reply.content);
  if (before->gist == gist_of(*now)) return true;
  // The record has the reply as it was sampled, and a client may spell it anew, but not its answer.
  const auto is_input = [](const auto& message) { return message.role != Role::assistant; };
  const auto answer_before = std::find_if(before, outline.messages.end(), is_input);
  const auto answer_now = std::find_if(now, messages.end(), is_input);
  return answer_before != outline.messages.end() && answer_now != messages.end() &&
         answer_before->gist == gist_of(*answer_now);
}

/// Whether it has the record's tokens up to its own first reply, which may then have been edited. A
/// compressor may just have rewritten either.
bool shares_opening(const ConversationSummary& record, const PromptView& prompt) {
  const std::vector<Message>& messages = prompt.conversation->messages;
  const std::size_t reply =
      std::ranges::find(messages, Role::assistant, &Message::role) - messages.begin();
  return !prompt.epoch.empty() || reply >= prompt.boundaries.size() ||
         record.common(prompt.tokens) >= prompt.boundaries[reply];
}

std::size_t progress_of(const ConversationSummary& record) {
  return record.outline ? record.outline->messages.size() : record.prompt_length;
}

/// Whether another model's turn came after the one of ours that `match` has, in one conversation.
bool took_over(const ConversationSummary& foreign, bool is_newer,
               const ConversationIndex::Match& match, const PromptView& prompt) {
  const ConversationSummary& ours = *match.record;
  if (match.continued && ours.outline && !has_later_replies(prompt, ours)) return false;
  return progress_of(foreign) > progress_of(ours) ||
         (progress_of(foreign) == progress_of(ours) && is_newer && !match.continued);
}

}  // namespace

ConversationIndex::ConversationIndex(ModelIdentity model, std::size_t max_bytes)
    : model_(std::move(model)), max_bytes_(max_bytes) {}

ConversationIndex::Match ConversationIndex::closest(const PromptView& prompt) const {
  const Key opening = record_keys(prompt).front();
  const std::vector<std::uint64_t> gists = sorted_gists(prompt);
  Match match;
  bool continues_newer = false;
  bool foreign_is_newer = false;
  for (const std::shared_ptr<ConversationSummary>& record : records_) {
    if (record->partition != prompt.partition) continue;
    const bool is_chat = prompt.conversation != nullptr && record->outline;
    const bool opens_alike = is_chat && record->keys[0] == opening &&
                             (replies_alike(*record->outline, prompt) ||
                              (is_ours(*record) && shares_opening(*record, prompt)));
    if (!opens_alike &&
        !(is_chat ? mostly_within(*record->outline, gists) : alike_by_tokens(*record, prompt))) {
      continue;
    }
    if (!is_ours(*record)) {
      if (match.foreign && progress_of(*record) <= progress_of(*match.foreign)) continue;
      match.foreign = record;
      foreign_is_newer = !match.record;
      continue;
    }
    const std::uint32_t common = record->common(prompt.tokens);
    const bool continued = common == std::min<std::size_t>(record->length(), prompt.tokens.size());
    // To go on from a turn is no edit of an older branch that happens to share more with it.
    continues_newer = continues_newer || continued;
    if (!match.record || common > match.common || (common == match.common && continued)) {
      match = {record, common, continues_newer, follows(*record, prompt, common), match.foreign};
    }
  }
  if (match.record && match.foreign &&
      !took_over(*match.foreign, foreign_is_newer, match, prompt)) {
    match.foreign = nullptr;
  }
  return match;
}

std::vector<std::shared_ptr<ConversationSummary>> ConversationIndex::remember(
    const std::shared_ptr<ConversationSummary>& record, std::span<const Token> tokens,
    const ConversationSummary* parent) {
  std::vector<std::shared_ptr<ConversationSummary>> replaced;
  records_.remove_if([&](const std::shared_ptr<ConversationSummary>& earlier) {
    if (earlier.get() != parent && !is_continued(*earlier, record->partition, tokens)) return false;
    replaced.push_back(earlier);
    return true;
  });
  records_.push_front(record);
  trim();
  return replaced;
}

void ConversationIndex::forget(const Partition& partition, std::span<const Token> tokens) {
  records_.remove_if([&](const auto& record) { return is_continued(*record, partition, tokens); });
}

bool ConversationIndex::claims(const Key& point) const {
  return std::ranges::any_of(records_, [&](const auto& record) {
    return std::ranges::find(record->claims, point, &ResumePointRef::key) != record->claims.end();
  });
}

bool ConversationIndex::knows(const Key& key) const {
  return std::ranges::any_of(records_, [&](const auto& record) { return record->keys[0] == key; });
}

Payload ConversationIndex::dump(const Key& key) const {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  std::size_t count = 0;
  for (const std::shared_ptr<ConversationSummary>& record : records_) {
    if (std::ranges::count(record->keys, key) == 0) continue;
    append_record(*bytes, *record);
    if (++count == kRecordsInBlob || bytes->size() > kBlobBytes) break;
  }
  return {{bytes, bytes->data()}, bytes->size()};
}

bool ConversationIndex::learn(std::vector<ConversationSummary> stored, const PromptView& prompt,
                              double now) {
  if (stored.empty()) return false;
  const Match before = closest(prompt);
  bool went_further = false;
  std::list<std::shared_ptr<ConversationSummary>> news;
  for (ConversationSummary& record : stored) {
    const auto is_it = [&](const std::shared_ptr<ConversationSummary>& other) {
      return other->keys[0] == record.keys[0] && same_state(other->model, record.model) &&
             other->tokens.size == record.tokens.size &&
             other->tokens.blocks == record.tokens.blocks;
    };
    // The others may be this process's own, and outdated.
    if (knows(record.keys[0]) && is_ours(record) && record.common(prompt.tokens) <= before.common)
      continue;
    if (std::ranges::any_of(records_, is_it) || std::ranges::any_of(news, is_it)) continue;
    went_further =
        went_further || (before.continued && before.record->write_status && is_ours(record) &&
                         record.common(prompt.tokens) > before.common);
    record.partition = prompt.partition;
    record.known_since = now;
    news.push_back(std::make_shared<ConversationSummary>(std::move(record)));
  }
  records_.splice(records_.begin(), news);
  trim();
  return went_further;
}

double ConversationIndex::expire(double time) {
  while (!records_.empty() && records_.back()->known_since < time) records_.pop_back();
  return records_.empty() ? HUGE_VAL : records_.back()->known_since;
}

std::size_t ConversationIndex::bytes() const {
  std::size_t total = 0;
  for (const std::shared_ptr<ConversationSummary>& record : records_) total += record->bytes();
  return total;
}

bool ConversationIndex::is_ours(const ConversationSummary& record) const {
  return same_state(record.model, model_);
}

bool ConversationIndex::is_continued(const ConversationSummary& record, const Partition& partition,
                                     std::span<const Token> tokens) const {
  return is_ours(record) && record.partition == partition &&
         record.common(tokens) == record.length();
}

void ConversationIndex::trim() {
  for (std::size_t total = bytes(); total > max_bytes_ && records_.size() > 1;) {
    total -= records_.back()->bytes();
    records_.pop_back();
  }
}

}  // namespace reprise::cache
