#include "core/chat/miss/outline.hpp"

#include <algorithm>
#include <utility>

#include "core/lib/base/strings.hpp"

namespace reprise::miss {
namespace {

struct OutlineFormat {
  static void fields(auto& io, binary::Is<Fingerprint> auto& print) {
    Fingerprint::Format::fields(io, print);
  }
  static void fields(auto& io, binary::Is<MessagePrint> auto& it) {
    io(it.role, it.content, it.reasoning, it.calls, it.labels, it.identity, it.pictures);
    io.require(it.role >= Role::system && it.role <= Role::tool);
  }
  static void fields(auto& io, binary::Is<InputPrint> auto& it) {
    io(it.messages, it.tools, it.variables);
  }
};

/// Returns the messages after the system prompt.
std::span<const MessagePrint> dialogue(std::span<const MessagePrint> all) {
  const auto is_dialogue = [](const MessagePrint& message) { return message.role != Role::system; };
  return {std::ranges::find_if(all, is_dialogue), all.end()};
}

Key key_of(std::span<const MessagePrint> messages) {
  KeyBuilder builder("reprise.turns/1");
  for (const MessagePrint& message : messages) builder.number(message.identity);
  return builder.finish();
}

std::vector<Key> keys_of(std::span<const MessagePrint> all) {
  const std::span<const MessagePrint> messages = dialogue(all);
  if (messages.empty()) return {key_of(all)};
  if (messages.size() < 3) return {key_of(messages.first(1))};
  return {key_of(messages.first(1)), key_of(messages.subspan(1, 2))};
}

std::shared_ptr<const InputPrint> print_input(const Conversation& conversation) {
  auto input = std::make_shared<InputPrint>();
  for (const Message& message : conversation.messages) {
    input->messages.push_back(MessagePrint::of(message));
  }
  for (const std::string& tool : conversation.tools) input->tools.push_back(Fingerprint::of(tool));
  input->variables = digest(conversation.template_variables);
  return input;
}

/// `written` is a reply as the model wrote it, with any reasoning and the markup of its calls.
bool may_echo(const MessagePrint& echo, const Fingerprint& written) {
  const std::string_view content = trim(text_of(echo.content));
  if (written.text) return written.text->find(content) != std::string::npos;
  return content.size() < written.size || written.equals(content);
}

}  // namespace

MessagePrint MessagePrint::of(const Message& message) {
  MessagePrint print{.role = message.role,
                     .content = Fingerprint::of(message.content),
                     .reasoning = Fingerprint::of(message.reasoning),
                     .labels = digest(message.tool_call_id, digest(message.name))};
  for (const ToolCall& call : message.tool_calls) {
    print.calls = digest(call.arguments, digest(call.name, print.calls));
    print.labels = digest(call.id, print.labels);
  }
  print.identity = digest(message.content, digest(role_name(message.role), print.calls));
  for (const MessagePicture& each : message.pictures) {
    print.pictures.push_back(digest(to_hex(each.picture->key), each.at));
  }
  return print;
}

ChatTurnOutline::ChatTurnOutline(std::shared_ptr<const InputPrint> input, MessagePrint reply)
    : input_(std::move(input)), reply_(std::move(reply)), bytes_(reply_.content.bytes()) {
  for (const MessagePrint& message : input_->messages) {
    bytes_ += sizeof(message) + message.content.bytes() + message.reasoning.bytes();
  }
  for (const Fingerprint& tool : input_->tools) bytes_ += tool.bytes();
}

void ChatTurnOutline::append_to(std::vector<std::byte>& bytes) const {
  binary::Writer<OutlineFormat> write(bytes);
  write(*input_, reply_);
}

ChatPromptOutline::ChatPromptOutline(const Conversation& conversation,
                                     std::span<const std::uint32_t> boundaries,
                                     std::optional<Recalled> recalled, std::string compression)
    : input_(print_input(conversation)),
      recalled_(std::move(recalled)),
      compression_(std::move(compression)) {
  const std::vector<MessagePrint>& messages = input_->messages;
  for (const MessagePrint& message : dialogue(messages)) identities_.push_back(message.identity);
  std::ranges::sort(identities_);

  keys = keys_of(messages);
  parts = messages.size();
  has_replies = last_reply().has_value();
  if (const std::size_t opening = parts - identities_.size(); opening < boundaries.size()) {
    preamble_end = boundaries[opening];
  }
  for (std::size_t index = 0; index < std::min(parts, boundaries.size()); ++index) {
    if (messages[index].role == Role::user) latest_question = boundaries[index];
  }
}

std::optional<std::size_t> ChatPromptOutline::last_reply() const {
  for (std::size_t index = input_->messages.size(); index-- > 0;) {
    if (input_->messages[index].role == Role::assistant) return index;
  }
  return std::nullopt;
}

bool ChatPromptOutline::repeats_input(const ChatTurnOutline& earlier) const {
  const InputPrint& before = earlier.input();
  const auto is_same_message = [](const MessagePrint& then, const MessagePrint& now) {
    return then.role == now.role && then.content.equals(text_of(now.content)) &&
           then.pictures == now.pictures;
  };
  return std::ranges::mismatch(before.messages, input_->messages, is_same_message).in1 ==
             before.messages.end() &&
         std::ranges::equal(before.tools, input_->tools, &Fingerprint::equals, {}, text_of) &&
         before.variables == input_->variables;
}

bool ChatPromptOutline::belongs_to(const cache::PromptView& prompt,
                                   const cache::ConversationSummary& earlier,
                                   bool is_same_model) const {
  const ChatTurnOutline& turn = *ChatTurnOutline::of(earlier);
  const bool opens_alike =
      earlier.keys.front() == prompt.keys.front() &&
      (replies_alike(turn) || (is_same_model && shares_opening(prompt, earlier)));
  return opens_alike || holds_most_of(turn);
}

/// Separate runs with the same first question part at the first reply and what answers it, if both
/// have come so far.
bool ChatPromptOutline::replies_alike(const ChatTurnOutline& earlier) const {
  const std::vector<MessagePrint>& old_messages = earlier.input().messages;
  const std::vector<MessagePrint>& messages = input_->messages;
  const auto before = std::ranges::find(old_messages, Role::assistant, &MessagePrint::role);
  const auto now = std::ranges::find(messages, Role::assistant, &MessagePrint::role);
  if (now == messages.end()) return true;
  if (before == old_messages.end()) return may_echo(*now, earlier.reply().content);
  if (before->identity == now->identity) return true;
  // The turn has the reply as it was sampled, and a client may spell it anew, but not its answer.
  const auto is_input = [](const MessagePrint& message) { return message.role != Role::assistant; };
  const auto answer_before = std::find_if(before, old_messages.end(), is_input);
  const auto answer_now = std::find_if(now, messages.end(), is_input);
  return answer_before != old_messages.end() && answer_now != messages.end() &&
         answer_before->identity == answer_now->identity;
}

/// Returns whether it has the turn's tokens up to its own first reply, which may then have been
/// edited. A compressor may just have rewritten either.
bool ChatPromptOutline::shares_opening(const cache::PromptView& prompt,
                                       const cache::ConversationSummary& earlier) const {
  const std::vector<MessagePrint>& messages = input_->messages;
  const std::size_t reply =
      std::ranges::find(messages, Role::assistant, &MessagePrint::role) - messages.begin();
  return !compression_.empty() || reply >= prompt.boundaries.size() ||
         earlier.common(prompt.tokens) >= prompt.boundaries[reply];
}

/// An opening that was edited or trimmed away leaves the later messages to go by.
bool ChatPromptOutline::holds_most_of(const ChatTurnOutline& earlier) const {
  const auto is_held = [this](const MessagePrint& message) {
    return std::ranges::binary_search(identities_, message.identity);
  };
  const std::span<const MessagePrint> messages = dialogue(earlier.input().messages);
  if (messages.empty()) return false;
  const std::size_t held =
      std::ranges::count_if(messages.subspan(1), is_held) + (is_held(earlier.reply()) ? 1 : 0);
  return 2 * held > messages.size();
}

bool ChatPromptOutline::has_later_replies(const cache::ConversationSummary& earlier) const {
  const auto later = std::span(input_->messages).subspan(std::min(earlier.outline->parts(), parts));
  const bool gave_none = earlier.length() < earlier.prompt_length;
  if (gave_none && !later.empty() && later.front().role == Role::assistant) return true;
  // One reply may come back as several messages in a row.
  const auto starts_reply = [](const MessagePrint& first, const MessagePrint& second) {
    return first.role != Role::assistant && second.role == Role::assistant;
  };
  return std::ranges::adjacent_find(later, starts_reply) != later.end();
}

std::shared_ptr<const cache::TurnOutline> ChatPromptOutline::with_reply(
    std::string_view reply) const {
  return std::make_shared<ChatTurnOutline>(input_,
                                           MessagePrint::of({Role::assistant, std::string(reply)}));
}

std::shared_ptr<const cache::TurnOutline> ChatPromptOutline::parse(
    std::span<const std::byte>& bytes) const {
  binary::Reader<OutlineFormat> read(bytes, "a list of conversations");
  auto input = std::make_shared<InputPrint>();
  MessagePrint reply;
  read(*input, reply);
  bytes = read.rest();
  return std::make_shared<ChatTurnOutline>(std::move(input), std::move(reply));
}

}  // namespace reprise::miss
