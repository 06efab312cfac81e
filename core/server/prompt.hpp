// From what a client said to the engine's request, the same for every protocol and the terminal.
#pragma once

#include <cstdint>

#include "core/service/service.hpp"

namespace reprise {

std::uint64_t random_bits();

/// The model's own sampling defaults, with a random seed.
Request default_request(const Service& service);

/// Throws Error if the model has no chat template.
Prompter& prompter_for(const Service& service, bool has_tools);

/// Puts the model's start token before `tokens`, unless they begin with it. Returns how many tokens
/// that added.
std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens);

}  // namespace reprise
