#include "core/chat/pipeline/chat_turn.hpp"

#include <algorithm>
#include <set>

#include "core/chat/miss/outline.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/transcript/normalize.hpp"
#include "core/chat/transcript/reply_start.hpp"

namespace reprise {
namespace {

void append_warnings(Request& request, std::vector<std::string> warnings) {
  for (std::string& warning : warnings) request.report.warnings.push_back(std::move(warning));
}

void adopt_prompt(Request& request, Prompt& prompt) {
  request.prompt = std::move(prompt.tokens);
  request.boundaries = std::move(prompt.boundaries);
  request.pictures = std::move(prompt.pictures);
  request.report.replayed = prompt.replayed;
  append_warnings(request, std::move(prompt.warnings));
}

/// Gives a request that has adopted the prompt what the cache is to know of its conversation.
void attach_outline(Request& request, const Prompt& prompt, std::string compression = {}) {
  request.outline = std::make_shared<miss::ChatPromptOutline>(
      prompt.conversation, request.boundaries, prompt.recalled, std::move(compression));
}

/// Leaves the conversation in `chat` as it was rendered, which may be shorter.
CompressedPrompt render_chat(const TurnStages& stages, ChatRequest& chat) {
  const PromptBuilder& prompt_builder = *stages.prompt_builder;
  throw_if_hung_up(chat.hung_up);
  const Partition& partition = chat.request.partition;
  if (stages.compressor == nullptr) return {prompt_builder.render(chat.conversation, partition)};
  transcript::order_results(chat.conversation.messages);  // Cuts go by a message's place.
  CompressedPrompt result = stages.compressor->compress(
      std::move(chat.conversation),
      [&](const Conversation& part) { return prompt_builder.render(part, partition); },
      chat.hung_up.get(), partition);
  chat.conversation = std::move(result.conversation);
  chat.request.report.compressed = result.removed;
  return result;
}

/// For a template that cannot be told an effort. The higher ones have no limit.
std::optional<std::uint32_t> budget_for(Effort effort) {
  if (effort == Effort::minimal) return 256;
  if (effort == Effort::low) return 1024;
  return effort == Effort::medium ? std::optional(4096) : std::nullopt;
}

/// Adds what the prompt decides, and leaves in `output_options.tools` only those that may be
/// called.
void settle_output_options(ChatRequest& chat, const Prompt& prompt) {
  OutputOptions& output_options = chat.output_options;
  const std::set<std::string> barred(output_options.withdrawn.begin(),
                                     output_options.withdrawn.end());
  std::erase_if(output_options.tools, [&](const auto& tool) { return barred.contains(tool.name); });
  output_options.withdrawn.insert(output_options.withdrawn.end(), prompt.withdrawn_tools.begin(),
                                  prompt.withdrawn_tools.end());
  for (const Message& message : chat.conversation.messages) {
    if (message.role == Role::tool) output_options.follows_results = true;
    if (message.role == Role::assistant) output_options.follows_results = false;
  }
  if (chat.conversation.effort && !prompt.has_effort && !output_options.reasoning_budget) {
    output_options.reasoning_budget = budget_for(*chat.conversation.effort);
  }
}

/// The answer is what a parser gives as content.
class AnswerScope final : public StopScope {
 public:
  explicit AnswerScope(ReplyParser::Options options)
      : parser_(without_judging(std::move(options))) {}

  Step read(std::string_view character, std::span<const TokenInText> tokens) override {
    if (since_call_) *since_call_ += character.size();
    return step(parser_.read(character, tokens));
  }
  Step finish(bool cut_off) override { return {step(parser_.finish(cut_off)).answer}; }

 private:
  static ReplyParser::Options without_judging(ReplyParser::Options options) {
    options.judges_values = false;
    return options;
  }

  Step step(const std::vector<ReplyPart>& parts) {
    Step result{.undecided = parser_.undecided()};
    bool ends_call = false;
    for (const ReplyPart& part : parts) {
      if (part.kind == ReplyPart::Kind::content) result.answer += part.text.size();
      if (part.kind == ReplyPart::Kind::call_start) since_call_.reset();
      ends_call = ends_call || part.kind == ReplyPart::Kind::call_end;
    }
    if (result.answer > 0) {
      if (since_call_) result.answer = std::max(result.answer, *since_call_ - result.undecided);
      since_call_.reset();
    } else if (ends_call) {
      since_call_ = result.undecided;
    }
    result.undecided = since_call_.value_or(result.undecided);
    return result;
  }

  ReplyParser parser_;
  /// The bytes after a call, until content or a call follows. The parser drops white space there,
  /// but a stop string may start with it.
  std::optional<std::size_t> since_call_;
};

/// Enough to find calls, without another copy of the schemas.
ReplyParser::Options without_schemas(OutputOptions output_options, const ReplySyntax& syntax) {
  for (OutputOptions::Tool& tool : output_options.tools) tool.parameters.clear();
  if (!output_options.answer_schema.empty()) output_options.answer_schema = "{}";
  ReplyParser::Options options = parsing_for(output_options, syntax);
  options.judges_values = false;
  return options;
}

/// Whether a reply that the model has ended has a call.
bool has_call(ReplyParser::Options options, const Tokenizer& tokenizer,
              std::span<const Token> reply) noexcept {
  try {
    ReplyParser parser(std::move(options));
    for (const Token token : reply) {
      const TokenInText start{token};
      if (const std::string_view text = tokenizer.piece(token); !text.empty())
        parser.read(text, {&start, 1});
    }
    parser.finish(false);
    return !parser.message().calls.empty();
  } catch (const std::exception&) {
    return false;  // The parser that reads it for the client reports such a fault.
  }
}

/// Whether the client has sent earlier replies back, and all of them without their reasoning.
bool drops_reasoning(const Conversation& conversation) {
  bool has_replies = false;
  for (const Message& message : conversation.messages) {
    if (!message.reasoning.empty()) return false;
    has_replies = has_replies || message.role == Role::assistant;
  }
  return has_replies;
}

}  // namespace

std::string preview_prompt(const TurnStages& stages, ChatRequest& chat) {
  Prompt prompt = render_chat(stages, chat).prompt;
  // Clients know only the vocabulary's ids.
  for (const PlacedPicture& placed : prompt.pictures) {
    std::fill_n(prompt.tokens.begin() + placed.start, placed.run().count,
                placed.picture->placeholder);
  }
  adopt_prompt(chat.request, prompt);
  return std::move(prompt.text);
}

ChatTurn::ChatTurn(const TurnStages& stages, ChatRequest& chat)
    : stages_(stages), partition_(chat.request.partition) {
  Request& request = chat.request;
  CompressedPrompt rendered = render_chat(stages, chat);
  throw_if_hung_up(chat.hung_up);
  Prompt& prompt = rendered.prompt;
  settle_output_options(chat, prompt);
  chat.output_options.reply_start = transcript::reply_start_to_read(
      prompt.reply_start, prompt.reply_start_tokens, prompt.syntax, *stages.tokenizer);
  parsing_ = parsing_for(chat.output_options, prompt.syntax);
  for (const OutputOptions::Tool& tool : chat.output_options.tools) offered_.push_back(tool.name);
  request.shown_controls = prompt.syntax.marker_tokens;
  if (!request.stop.empty()) request.stop_scope = std::make_shared<AnswerScope>(parsing_);
  if (!parsing_.tools.empty()) {
    request.calls_tool =
        std::bind_front(has_call, without_schemas(chat.output_options, prompt.syntax),
                        std::cref(*stages.tokenizer));
  }
  adopt_prompt(request, prompt);
  attach_outline(request, prompt, std::move(rendered.epoch));
  chat.rendered = std::move(prompt.conversation);
  ConstrainedReply constrained = stages.grammars->constrain(chat.output_options, prompt.syntax);
  request.constraint = std::move(constrained.constraint);
  append_warnings(request, std::move(constrained.warnings));
  if (chat.choices > 1) {
    chat.renew = [another = std::move(constrained.another), parsing = parsing_](Request& copy) {
      if (another) copy.constraint = another();
      if (!copy.stop.empty()) copy.stop_scope = std::make_shared<AnswerScope>(parsing);
    };
  }
  if (!request.cacheable) return;
  pending_ = std::move(prompt.turn);
  cuts_ = std::move(rendered.pending);
  if (stages.reads_ahead && chat.conversation.add_generation_prompt) {
    to_read_ahead_ = std::move(chat.conversation);
    prompt_ = request.prompt;
  }
}

void ChatTurn::end(std::string_view text, const ReplyEnd& reply, const ParsedReply* parsed) const {
  if (cuts_) std::call_once(*cuts_remembered_, [this] { stages_.compressor->remember(cuts_); });
  if (!pending_) return;
  const std::size_t end_tokens = reply.reason == ReplyEnd::Reason::end_token ? 1 : 0;
  stages_.prompt_builder->remember(
      *pending_, text, std::span(reply.tokens).first(reply.tokens.size() - end_tokens), parsed);
}

std::uint32_t ChatTurn::count_reasoning(const ReplyEnd& reply) const {
  const std::string& close = parsing_.syntax.think.close;
  std::string tail;
  std::uint32_t count = 0;
  for (const Token token : reply.tokens) {
    ++count;
    tail += stages_.tokenizer->piece(token);
    if (tail.find(close) != tail.npos) break;
    tail.erase(0, tail.size() - std::min(tail.size(), close.size()));
  }
  return count;
}

std::optional<std::string> ChatTurn::unreadable_call(const ReplyEnd& reply) const {
  const CallSyntax& calls = parsing_.syntax.calls;
  const ThinkSyntax& think = parsing_.syntax.think;
  if (parsing_.syntax.reads_calls() || calls.before_name.empty()) return {};
  std::string text;  // With its control tokens.
  for (const Token token : reply.tokens) text += stages_.tokenizer->piece(token);
  const std::size_t reasoning_end = text.find(think.close);
  for (auto at = text.find(calls.before_name, reasoning_end == text.npos ? 0 : reasoning_end);
       at != text.npos; at = text.find(calls.before_name, at + 1)) {
    const std::string_view rest = std::string_view(text).substr(at + calls.before_name.size());
    for (const std::string& tool : offered_) {
      if (rest.starts_with(tool)) return tool;
    }
  }
  return {};
}

std::optional<Request> ChatTurn::read_ahead(const ReplyEnd& reply,
                                            const ParsedReply& parsed) const {
  if (!to_read_ahead_) return std::nullopt;
  Conversation next = *to_read_ahead_;
  next.reply_start.reset();
  const std::string reasoning = drops_reasoning(next) ? "" : parsed.reasoning;
  next.messages.push_back({Role::assistant, parsed.content, reasoning, parsed.calls});
  const std::size_t known = next.messages.size();
  // Templates decide what to show of a turn by what follows it.
  for (const ToolCall& call : parsed.calls)
    next.messages.push_back({Role::tool, "?", "", {}, call.id});
  if (parsed.calls.empty()) next.messages.push_back({Role::user, "?"});
  Prompt prompt = stages_.prompt_builder->render(next, partition_);
  if (prompt.boundaries.size() <= known) return std::nullopt;
  prompt.boundaries.resize(known + 1);
  prompt.tokens.resize(prompt.boundaries.back());
  prompt.conversation.messages.resize(known);

  // Where nothing was rewritten, all that is new is the few tokens that close the reply.
  std::vector<Token> cached = prompt_;
  cached.insert(cached.end(), reply.tokens.begin(), reply.tokens.end());
  const auto [ours, theirs] = std::ranges::mismatch(prompt.tokens, cached);
  if (ours == prompt.tokens.end() || theirs == cached.end()) return std::nullopt;

  Request request{.background = true, .max_tokens = 0, .partition = partition_};
  prompt.warnings.clear();
  adopt_prompt(request, prompt);
  attach_outline(request, prompt);
  return request;
}

}  // namespace reprise
