#include "core/chat/pipeline/prompt.hpp"

#include "core/lib/base/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "core/lib/base/strings.hpp"

namespace reprise {

std::uint64_t random_bits() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

Request default_request(const Service& service) {
  Request request;
  request.sampling = service.sampling;
  request.sampling.seed = random_bits();
  return request;
}

PromptBuilder& prompt_builder_for(const Service& service, const Conversation& conversation) {
  // A client that drops its tools to compact must keep the template that its history was read in.
  const bool has_tools = !conversation.tools.empty() ||
                         std::ranges::any_of(conversation.messages, [](const Message& message) {
                           return !message.tool_calls.empty();
                         });
  if (has_tools && service.tool_chat.prompt_builder) return *service.tool_chat.prompt_builder;
  if (!service.chat.prompt_builder) {
    throw Error(fmt::format(
        "the model {} has no chat template; set model.template to one, or use /v1/completions",
        quote(service.name)));
  }
  return *service.chat.prompt_builder;
}

void refuse_if_far_too_long(const Service& service, std::span<const std::string_view> texts) {
  constexpr std::size_t kSlice = 16 << 10;
  const std::size_t context = service.runner->capacity().context;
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
      tokens += service.tokenizer->encode({std::string(text.substr(0, size))}).size();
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

std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens) {
  const std::vector<Token>& prefix = tokenizer.prefix();
  if (tokens.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), tokens.begin())) {
    return 0;
  }
  tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return prefix.size();
}

}  // namespace reprise
