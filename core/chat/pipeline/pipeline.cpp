#include "core/chat/pipeline/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/lib/base/strings.hpp"
#include "core/lib/base/unicode.hpp"

namespace reprise {
namespace {

/// A template may drop what the assistant said, but it shows the rest.
std::vector<std::string_view> shown_texts(const Conversation& conversation) {
  std::vector<std::string_view> texts;
  for (const Message& message : conversation.messages) {
    if (message.role != Role::assistant) texts.emplace_back(message.content);
  }
  return texts;
}

/// A client that drops its tools to compact must keep the template that its history was read in.
bool involves_tools(const Conversation& conversation) {
  return !conversation.tools.empty() ||
         std::ranges::any_of(conversation.messages,
                             [](const Message& message) { return !message.tool_calls.empty(); });
}

}  // namespace

ChatPipeline::ChatPipeline(ModelInfo model, Stages stages)
    : model_(std::move(model)), stages_(std::move(stages)) {
  const auto& [plain, with_tools] = stages_.templates;
  PromptBuilder::Options options = stages_.prompts;
  if (with_tools) options.memory /= 2;
  if (plain) plain_builder_ = std::make_unique<PromptBuilder>(*plain, tokenizer(), options);
  if (with_tools)
    tools_builder_ = std::make_unique<PromptBuilder>(*with_tools, tokenizer(), options);
}

Request ChatPipeline::default_request() const {
  Request request;
  request.sampling = model_.sampling;
  request.sampling.seed = random_bits();
  return request;
}

void ChatPipeline::require_template() const {
  if (plain_builder_) return;
  throw Error(fmt::format(
      "the model {} has no chat template; set model.template to one, or use /v1/completions",
      quote(model_.name)));
}

TurnStages ChatPipeline::stages_for(const ChatRequest& chat) const {
  const bool uses_tools = tools_builder_ && involves_tools(chat.conversation);
  if (!uses_tools) require_template();
  return {.compressor = chat.compress ? stages_.compressor.get() : nullptr,
          .prompt_builder = uses_tools ? tools_builder_.get() : plain_builder_.get(),
          .tokenizer = stages_.tokenizer.get(),
          .grammars = stages_.grammars.get(),
          .reads_ahead = stages_.reads_ahead};
}

ChatTurn ChatPipeline::begin_turn(ChatRequest& chat) const {
  const TurnStages stages = stages_for(chat);
  if (stages.compressor == nullptr) refuse_if_far_too_long(shown_texts(chat.conversation));
  return {stages, chat};
}

std::string ChatPipeline::preview(ChatRequest& chat) const {
  return preview_prompt(stages_for(chat), chat);
}

std::size_t ChatPipeline::set_raw_prompt(const std::string& text, Request& request) const {
  refuse_if_far_too_long({text});
  request.prompt = tokenizer().encode({text});
  return add_prefix(tokenizer(), request.prompt);
}

void ChatPipeline::check(const Request& request) const {
  check_request(request, {.vocabulary = model_.vocabulary, .context = model_.context});
}

ConstrainedReply ChatPipeline::constrain_raw(const OutputOptions& output_options) const {
  const ReplySyntax plain{{}, {.start = ThinkSyntax::Start::closed}};
  return stages_.grammars->constrain(output_options, plain);
}

void ChatPipeline::stop_compressing() {
  if (stages_.compressor) stages_.compressor->stop();
}

// The engine has the exact check, but tokenizing many megabytes takes seconds.
void ChatPipeline::refuse_if_far_too_long(const std::vector<std::string_view>& texts) const {
  constexpr std::size_t kSlice = 16 << 10;
  const std::size_t context = model_.context;
  std::size_t total = 0;
  for (const std::string_view text : texts) total += text.size();
  // Below this a prompt may well fit, and counting it twice would slow every turn.
  if (total <= std::max(8 * context, 16 * kSlice)) return;
  std::size_t bytes = 0;
  std::size_t tokens = 0;
  for (std::string_view text : texts) {
    while (!text.empty()) {
      std::size_t size = std::min(kSlice, text.size());
      while (size < text.size() && is_continuation_byte(text[size])) ++size;
      tokens += tokenizer().encode({std::string(text.substr(0, size))}).size();
      bytes += size;
      text.remove_prefix(size);
      // The margin is for the cuts, and for white space that a template trims.
      if (tokens <= 2 * context) continue;
      throw PromptTooLong(
          fmt::format("prompt is too long: {} tokens > {} maximum (estimated from its start); "
                      "shorten it, or raise model.context",
                      tokens * total / bytes, context));
    }
  }
}

std::uint64_t random_bits() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens) {
  const std::vector<Token>& prefix = tokenizer.prefix();
  if (tokens.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), tokens.begin())) {
    return 0;
  }
  tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return prefix.size();
}

}  // namespace reprise
