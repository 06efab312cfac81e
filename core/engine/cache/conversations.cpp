#include "core/engine/cache/conversations.hpp"
#include <algorithm>
#include <cmath>
#include <utility>
#include "core/chat/reply/spaces.hpp"
#include "core/lib/base/binary.hpp"

namespace reprise::cache {
namespace {

/// Charged for each summary beside its contents. It also bounds the length of a lookup.
constexpr std::size_t kSummaryBytes = 4096;
constexpr std::size_t kRawOpening = 16;

std::string_view as_text(std::span<const Token> tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

std::size_t bytes_of(const Fingerprint& print) {
  return sizeof(print) + print.blocks.size() * sizeof(std::uint32_t) +
         (print.text ? print.size : 0);
}

Key key_of(std::span<const Message> messages, const Partition& partition) {
  KeyBuilder builder("reprise.turns/1");
  for (const Message& message : messages) builder.number(identity_of(message));
  return partition.scoped(builder.finish());
}

}  // namespace

std::uint64_t calls_of(const Message& message) {
  std::uint64_t hash = 0;
  for (const ToolCall& call : message.tool_calls) {
    hash = digest(call.arguments, digest(call.name, hash));
  }
  return hash;
}

std::uint64_t labels_of(const Message& message) {
  std::uint64_t hash = digest(message.tool_call_id, digest(message.name));
  for (const ToolCall& call : message.tool_calls) hash = digest(call.id, hash);
  return hash;
}

std::vector<std::uint64_t> pictures_of(const Message& message) {
  std::vector<std::uint64_t> digests;
  digests.reserve(message.pictures.size());
  for (const auto& [at, picture] : message.pictures)
    digests.push_back(digest(to_hex(picture->key), at));
  return digests;
}

std::uint64_t identity_of(const Message& message) {
  return digest(message.content, digest(role_name(message.role), calls_of(message)));
}

MessagePrint MessagePrint::of(const Message& message) {
  return {message.role,
          Fingerprint::of(message.content),
          Fingerprint::of(message.reasoning),
          calls_of(message),
          labels_of(message),
          identity_of(message),
          pictures_of(message)};
}

ConversationSummary ConversationSummary::of(const ModelIdentity& model, const PromptView& prompt,
                                            std::span<const Token> tokens, std::string_view reply) {
  ConversationSummary summary{.model = model,
                              .keys = summary_keys(prompt),
                              .tokens = Fingerprint::of(as_text(tokens)),
                              .prompt_length = static_cast<std::uint32_t>(prompt.given().size()),
                              .prompt_digest = digest(as_text(prompt.given())),
                              .input_end = prompt.input_end(),
                              .partition = prompt.partition};
  if (prompt.conversation == nullptr) return summary;
  Outline& outline = summary.outline.emplace();
  for (const Message& message : prompt.conversation->messages) {
    outline.messages.push_back(MessagePrint::of(message));
  }
  for (const std::string& tool : prompt.conversation->tools) {
    outline.tools.push_back(Fingerprint::of(tool));
  }
  outline.variables = digest(prompt.conversation->template_variables);
  outline.reply = MessagePrint::of({Role::assistant, std::string(reply)});
  return summary;
}

std::uint32_t ConversationSummary::common(std::span<const Token> other) const {
  const auto [bytes, exact] = tokens.overlap(as_text(other));
  const std::uint32_t count = bytes / sizeof(Token);
  const bool shares_prompt = !exact && count < prompt_length && prompt_length <= other.size() &&
                             has_prompt(other.first(prompt_length));
  return shares_prompt ? std::min(prompt_length, length()) : count;
}

bool ConversationSummary::has_prompt(std::span<const Token> prompt) const {
  return prompt.size() == prompt_length && digest(as_text(prompt)) == prompt_digest;
}

std::uint32_t ConversationSummary::last_resume_point(std::uint32_t position) const {
  std::uint32_t best = 0;
  for (const ResumePointRef& point : resume_points) {
    if (point.position <= position) best = std::max(best, point.position);
  }
  return best;
}

std::size_t ConversationSummary::bytes() const {
  std::size_t total = kSummaryBytes + bytes_of(tokens) +
                      resume_points.size() * sizeof(ResumePointRef) +
                      (superseded.size() + written.size()) * sizeof(Key);
  if (!outline) return total;
  for (const MessagePrint& message : outline->messages) {
    total += sizeof(message) + bytes_of(message.content) + bytes_of(message.reasoning);
  }
  for (const Fingerprint& tool : outline->tools) total += bytes_of(tool);
  return total + bytes_of(outline->reply.content);
}

bool repeats_input(const PromptView& prompt, const ConversationSummary& summary) {
  if (prompt.conversation == nullptr || !summary.outline) return false;
  const Outline& before = *summary.outline;
  const Conversation& now = *prompt.conversation;
  const auto is_same = [](const MessagePrint& print, const Message& message) {
    return print.role == message.role && print.content.equals(message.content) &&
           print.pictures == pictures_of(message);
  };
  return std::ranges::mismatch(before.messages, now.messages, is_same).in1 ==
             before.messages.end() &&
         std::ranges::equal(before.tools, now.tools, &Fingerprint::equals) &&
         before.variables == digest(now.template_variables);
}

bool has_later_replies(const PromptView& prompt, const ConversationSummary& summary) {
  if (prompt.conversation == nullptr || !summary.outline) return false;
  const std::span<const Message> all = prompt.conversation->messages;
  const auto later = all.subspan(std::min(summary.outline->messages.size(), all.size()));
  const bool gave_none = summary.length() < summary.prompt_length;
  if (gave_none && !later.empty() && later.front().role == Role::assistant) return true;
  // One reply may come back as several messages in a row.
  return std::ranges::adjacent_find(later, [](const Message& first, const Message& second) {
           return first.role != Role::assistant && second.role == Role::assistant;
         }) != later.end();
}

std::vector<Key> summary_keys(const PromptView& prompt) {
  const Partition& partition = prompt.partition;
  if (prompt.conversation == nullptr) {
    const auto opening = prompt.given().first(std::min(kRawOpening, prompt.given().size()));
    return {partition.scoped(KeyBuilder("reprise.raw-turns/1").text(as_text(opening)).finish())};
  }
  const std::span<const Message> messages = dialogue(*prompt.conversation);
  if (messages.empty()) return {key_of(prompt.conversation->messages, partition)};
  if (messages.size() < 3) return {key_of(messages.first(1), partition)};
  return {key_of(messages.first(1), partition), key_of(messages.subspan(1, 2), partition)};
}

namespace {

using binary::Is;

struct SummaryFormat {
  static void fields(auto& io, Is<Fingerprint> auto& print) {
    io(print.size, print.blocks);
    const std::size_t room = print.blocks.size() * Fingerprint::kBlock;
    io.require(print.size <= room && room - print.size < Fingerprint::kBlock);
  }
  static void fields(auto& io, Is<MessagePrint> auto& m) {
    io(m.role, m.content, m.reasoning, m.calls, m.labels, m.identity, m.pictures);
    io.require(m.role >= Role::system && m.role <= Role::tool);
  }
  static void fields(auto& io, Is<Outline> auto& o) {
    io(o.messages, o.tools, o.variables, o.reply);
  }
  static void fields(auto& io, Is<ResumePointRef> auto& point) { io(point.position, point.key); }
  static void fields(auto& io, Is<ConversationSummary> auto& r) {
    io(r.model.name, r.model.weights, r.model.kv_layout, r.model.numerics);
    io(r.keys, r.tokens, r.prompt_length, r.prompt_digest, r.input_end, r.outline);
    io(r.resume_points, r.branches, r.superseded, r.written, r.saved);
    io.require(!r.keys.empty());
  }
};

}  // namespace

void append_summary(std::vector<std::byte>& bytes, const ConversationSummary& summary) {
  binary::Writer<SummaryFormat> write(bytes);
  write(summary);
}

std::vector<ConversationSummary> parse_summaries(std::span<const std::byte> bytes) {
  std::vector<ConversationSummary> summaries;
  binary::Reader<SummaryFormat> read(bytes, "a list of conversations");
  while (!read.is_done()) read(summaries.emplace_back());
  return summaries;
}

namespace {

/// Unrelated raw prompts often begin with this many equal tokens.
constexpr std::size_t kChanceTokens = 16;
/// Conversations that open alike share a blob, which is rewritten at every turn of any of them.
constexpr std::size_t kSummariesInBlob = 16;
constexpr std::size_t kBlobBytes = 256 << 10;

bool same_state(const ModelIdentity& a, const ModelIdentity& b) {
  return a.weights == b.weights && a.kv_layout == b.kv_layout && a.numerics == b.numerics;
}

std::vector<std::uint64_t> sorted_identities(const PromptView& prompt) {
  std::vector<std::uint64_t> identities;
  if (prompt.conversation == nullptr) return identities;
  for (const Message& message : dialogue(*prompt.conversation))
    identities.push_back(identity_of(message));
  std::ranges::sort(identities);
  return identities;
}

/// An opening that was edited or trimmed away leaves the later messages to go by.
bool mostly_within(const Outline& outline, const std::vector<std::uint64_t>& identities) {
  const auto known = [&](const MessagePrint& m) {
    return std::ranges::binary_search(identities, m.identity);
  };
  const auto& all = outline.messages;
  const auto opening =
      std::ranges::find_if(all, [](const MessagePrint& m) { return m.role != Role::system; });
  if (opening == all.end()) return false;
  const auto found = std::count_if(opening + 1, all.end(), known) + (known(outline.reply) ? 1 : 0);
  return 2 * found > all.end() - opening;
}

bool alike_by_tokens(const ConversationSummary& summary, const PromptView& prompt) {
  const std::size_t common = summary.common(prompt.tokens);
  const std::size_t known = std::min(summary.prompt_length, summary.length());
  return common >= known ||
         (common > kChanceTokens && 2 * common > std::min(known, prompt.tokens.size()));
}

bool follows(const ConversationSummary& summary, const PromptView& prompt, std::uint32_t common) {
  return common == summary.length() ||
         (summary.outline && prompt.conversation != nullptr && common >= summary.input_end &&
          prompt.conversation->messages.size() > summary.outline->messages.size());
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
  if (before->identity == identity_of(*now)) return true;
  // The summary has the reply as it was sampled, and a client may spell it anew, but not its
  // answer.
  const auto is_input = [](const auto& message) { return message.role != Role::assistant; };
  const auto answer_before = std::find_if(before, outline.messages.end(), is_input);
  const auto answer_now = std::find_if(now, messages.end(), is_input);
  return answer_before != outline.messages.end() && answer_now != messages.end() &&
         answer_before->identity == identity_of(*answer_now);
}

/// Whether it has the summary's tokens up to its own first reply, which may then have been edited.
/// A compressor may just have rewritten either.
bool shares_opening(const ConversationSummary& summary, const PromptView& prompt) {
  const std::vector<Message>& messages = prompt.conversation->messages;
  const std::size_t reply =
      std::ranges::find(messages, Role::assistant, &Message::role) - messages.begin();
  return !prompt.epoch.empty() || reply >= prompt.boundaries.size() ||
         summary.common(prompt.tokens) >= prompt.boundaries[reply];
}

std::size_t progress_of(const ConversationSummary& summary) {
  return summary.outline ? summary.outline->messages.size() : summary.prompt_length;
}

/// Whether another model's turn came after the one of ours that `match` has, in one conversation.
bool took_over(const ConversationSummary& foreign, bool is_newer,
               const ConversationIndex::Match& match, const PromptView& prompt) {
  const ConversationSummary& ours = *match.summary;
  if (match.continued && ours.outline && !has_later_replies(prompt, ours)) return false;
  return progress_of(foreign) > progress_of(ours) ||
         (progress_of(foreign) == progress_of(ours) && is_newer && !match.continued);
}

}  // namespace

ConversationIndex::ConversationIndex(ModelIdentity model, std::size_t max_bytes)
    : model_(std::move(model)), max_bytes_(max_bytes) {}

ConversationIndex::Match ConversationIndex::closest(const PromptView& prompt) const {
  const Key opening = summary_keys(prompt).front();
  const std::vector<std::uint64_t> identities = sorted_identities(prompt);
  Match match;
  bool continues_newer = false;
  bool foreign_is_newer = false;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) {
    if (summary->partition != prompt.partition) continue;
    const bool is_chat = prompt.conversation != nullptr && summary->outline;
    const bool opens_alike = is_chat && summary->keys[0] == opening &&
                             (replies_alike(*summary->outline, prompt) ||
                              (is_ours(*summary) && shares_opening(*summary, prompt)));
    if (!opens_alike && !(is_chat ? mostly_within(*summary->outline, identities)
                                  : alike_by_tokens(*summary, prompt))) {
      continue;
    }
    if (!is_ours(*summary)) {
      if (match.foreign && progress_of(*summary) <= progress_of(*match.foreign)) continue;
      match.foreign = summary;
      foreign_is_newer = !match.summary;
      continue;
    }
    const std::uint32_t common = summary->common(prompt.tokens);
    const bool continued = common == std::min<std::size_t>(summary->length(), prompt.tokens.size());
    // To go on from a turn is no edit of an older branch that happens to share more with it.
    continues_newer = continues_newer || continued;
    if (!match.summary || common > match.common || (common == match.common && continued)) {
      match = {summary, common, continues_newer, follows(*summary, prompt, common), match.foreign};
    }
  }
  if (match.summary && match.foreign &&
      !took_over(*match.foreign, foreign_is_newer, match, prompt)) {
    match.foreign = nullptr;
  }
  return match;
}

std::vector<std::shared_ptr<ConversationSummary>> ConversationIndex::remember(
    const std::shared_ptr<ConversationSummary>& summary, std::span<const Token> tokens,
    const ConversationSummary* parent) {
  std::vector<std::shared_ptr<ConversationSummary>> replaced;
  summaries_.remove_if([&](const std::shared_ptr<ConversationSummary>& earlier) {
    if (earlier.get() != parent && !is_continued(*earlier, summary->partition, tokens))
      return false;
    replaced.push_back(earlier);
    return true;
  });
  summaries_.push_front(summary);
  trim();
  return replaced;
}

void ConversationIndex::forget(const Partition& partition, std::span<const Token> tokens) {
  summaries_.remove_if(
      [&](const auto& summary) { return is_continued(*summary, partition, tokens); });
}

bool ConversationIndex::is_wanted(const Key& point) const {
  return std::ranges::any_of(summaries_, [&](const auto& summary) {
    return std::ranges::find(summary->resume_points, point, &ResumePointRef::key) !=
           summary->resume_points.end();
  });
}

bool ConversationIndex::knows(const Key& key) const {
  return std::ranges::any_of(summaries_,
                             [&](const auto& summary) { return summary->keys[0] == key; });
}

Payload ConversationIndex::dump(const Key& key) const {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  std::size_t count = 0;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) {
    if (std::ranges::count(summary->keys, key) == 0) continue;
    append_summary(*bytes, *summary);
    if (++count == kSummariesInBlob || bytes->size() > kBlobBytes) break;
  }
  return {{bytes, bytes->data()}, bytes->size()};
}

bool ConversationIndex::learn(std::vector<ConversationSummary> stored, const PromptView& prompt,
                              double now) {
  if (stored.empty()) return false;
  const Match before = closest(prompt);
  bool went_further = false;
  std::list<std::shared_ptr<ConversationSummary>> news;
  for (ConversationSummary& summary : stored) {
    const auto is_it = [&](const std::shared_ptr<ConversationSummary>& other) {
      return other->keys[0] == summary.keys[0] && same_state(other->model, summary.model) &&
             other->tokens.size == summary.tokens.size &&
             other->tokens.blocks == summary.tokens.blocks;
    };
    // The others may be this process's own, and outdated.
    if (knows(summary.keys[0]) && is_ours(summary) &&
        summary.common(prompt.tokens) <= before.common)
      continue;
    if (std::ranges::any_of(summaries_, is_it) || std::ranges::any_of(news, is_it)) continue;
    went_further =
        went_further || (before.continued && before.summary->write_status && is_ours(summary) &&
                         summary.common(prompt.tokens) > before.common);
    summary.partition = prompt.partition;
    summary.known_since = now;
    news.push_back(std::make_shared<ConversationSummary>(std::move(summary)));
  }
  summaries_.splice(summaries_.begin(), news);
  trim();
  return went_further;
}

double ConversationIndex::expire(double time) {
  while (!summaries_.empty() && summaries_.back()->known_since < time) summaries_.pop_back();
  return summaries_.empty() ? HUGE_VAL : summaries_.back()->known_since;
}

std::size_t ConversationIndex::bytes() const {
  std::size_t total = 0;
  for (const std::shared_ptr<ConversationSummary>& summary : summaries_) total += summary->bytes();
  return total;
}

bool ConversationIndex::is_ours(const ConversationSummary& summary) const {
  return same_state(summary.model, model_);
}

bool ConversationIndex::is_continued(const ConversationSummary& summary, const Partition& partition,
                                     std::span<const Token> tokens) const {
  return is_ours(summary) && summary.partition == partition &&
         summary.common(tokens) == summary.length();
}

void ConversationIndex::trim() {
  for (std::size_t total = bytes(); total > max_bytes_ && summaries_.size() > 1;) {
    total -= summaries_.back()->bytes();
    summaries_.pop_back();
  }
}

}  // namespace reprise::cache
