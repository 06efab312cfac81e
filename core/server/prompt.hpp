// From what a client said to the engine's request, the same for every protocol and the terminal.
#pragma once

#include <cstdint>

#include "core/service/service.hpp"

namespace reprise {

std::uint64_t random_bits();

/// The model's own sampling defaults, with a random seed.
Request default_request(const Service& service);

/// Throws Error if the model has no chat template.
const ChatTemplate& chat_template_of(const Service& service);

/// Renders and tokenizes `conversation` as the request's prompt, adds the template's warnings, and
/// returns the prompt's text. Throws Error if there is no template, or it refuses.
std::string set_prompt(Request& request, const Service& service, Conversation conversation);

/// Puts the model's start token before `tokens`, unless they begin with it. Returns how many tokens
/// that added.
std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens);

}  // namespace reprise
