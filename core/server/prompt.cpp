#include "core/server/prompt.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "core/base/strings.hpp"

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

const ChatTemplate& chat_template_of(const Service& service) {
  if (!service.chat_template) {
    throw Error(fmt::format(
        "the model {} has no chat template; set model.template to one, or use /v1/completions",
        quote(service.name)));
  }
  return *service.chat_template;
}

std::string set_prompt(Request& request, const Service& service, Conversation conversation) {
  RenderedPrompt rendered = chat_template_of(service).render(conversation);
  request.prompt = service.tokenizer->encode(rendered.prompt);
  request.conversation = std::move(conversation);
  for (std::string& warning : rendered.warnings) request.warnings.push_back(std::move(warning));
  return std::move(rendered.prompt.text);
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
