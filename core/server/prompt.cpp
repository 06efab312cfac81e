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

Prompter& prompter_for(const Service& service, bool has_tools) {
  if (has_tools && service.tool_chat.prompter) return *service.tool_chat.prompter;
  if (!service.chat.prompter) {
    throw Error(fmt::format(
        "the model {} has no chat template; set model.template to one, or use /v1/completions",
        quote(service.name)));
  }
  return *service.chat.prompter;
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
