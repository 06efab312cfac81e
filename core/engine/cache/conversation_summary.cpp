#include "core/engine/cache/conversation_summary.hpp"

namespace reprise::cache {
namespace {

/// Charged for each record beside its contents. It also bounds the length of a lookup.
constexpr std::size_t kRecordBytes = 4096;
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
  for (const Message& message : messages) builder.number(gist_of(message));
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

std::uint64_t gist_of(const Message& message) {
  return digest(message.content, digest(role_name(message.role), calls_of(message)));
}

MessagePrint MessagePrint::of(const Message& message) {
  return {message.role,
          Fingerprint::of(message.content),
          Fingerprint::of(message.reasoning),
          calls_of(message),
          labels_of(message),
          gist_of(message),
          pictures_of(message)};
}

ConversationSummary ConversationSummary::of(const ModelIdentity& model, const PromptView& prompt,
                                            std::span<const Token> tokens, std::string_view reply) {
  ConversationSummary record{.model = model,
                             .keys = record_keys(prompt),
                             .tokens = Fingerprint::of(as_text(tokens)),
                             .prompt_length = static_cast<std::uint32_t>(prompt.given().size()),
                             .prompt_digest = digest(as_text(prompt.given())),
                             .input_end = prompt.input_end(),
                             .partition = prompt.partition};
  if (prompt.conversation == nullptr) return record;
  Outline& outline = record.outline.emplace();
  for (const Message& message : prompt.conversation->messages) {
    outline.messages.push_back(MessagePrint::of(message));
  }
  for (const std::string& tool : prompt.conversation->tools) {
    outline.tools.push_back(Fingerprint::of(tool));
  }
  outline.variables = digest(prompt.conversation->template_variables);
  outline.reply = MessagePrint::of({Role::assistant, std::string(reply)});
  return record;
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

std::uint32_t ConversationSummary::last_claim(std::uint32_t position) const {
  std::uint32_t best = 0;
  for (const ResumePointRef& claim : claims) {
    if (claim.position <= position) best = std::max(best, claim.position);
  }
  return best;
}

std::size_t ConversationSummary::bytes() const {
  std::size_t total = kRecordBytes + bytes_of(tokens) + claims.size() * sizeof(ResumePointRef) +
                      (superseded.size() + written.size()) * sizeof(Key);
  if (!outline) return total;
  for (const MessagePrint& message : outline->messages) {
    total += sizeof(message) + bytes_of(message.content) + bytes_of(message.reasoning);
  }
  for (const Fingerprint& tool : outline->tools) total += bytes_of(tool);
  return total + bytes_of(outline->reply.content);
}

bool repeats_input(const PromptView& prompt, const ConversationSummary& record) {
  if (prompt.conversation == nullptr || !record.outline) return false;
  const Outline& before = *record.outline;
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

bool has_later_replies(const PromptView& prompt, const ConversationSummary& record) {
  if (prompt.conversation == nullptr || !record.outline) return false;
  const std::span<const Message> all = prompt.conversation->messages;
  const auto later = all.subspan(std::min(record.outline->messages.size(), all.size()));
  const bool gave_none = record.length() < record.prompt_length;
  if (gave_none && !later.empty() && later.front().role == Role::assistant) return true;
  // One reply may come back as several messages in a row.
  return std::ranges::adjacent_find(later, [](const Message& first, const Message& second) {
           return first.role != Role::assistant && second.role == Role::assistant;
         }) != later.end();
}

std::vector<Key> record_keys(const PromptView& prompt) {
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

}  // namespace reprise::cache
