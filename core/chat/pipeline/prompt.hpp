// From what a client said to the engine's request, the same for every protocol and the terminal.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/chat/service/service.hpp"

namespace reprise {

std::uint64_t random_bits();

/// The model's own sampling defaults, with a random seed.
Request default_request(const Service& service);

/// Throws Error if the model has no chat template.
PromptBuilder& prompt_builder_for(const Service& service, const Conversation& conversation);

/// Throws PromptTooLong if a part of these texts is enough to show that they are far beyond the
/// context. The engine has the exact check, but tokenizing many megabytes takes seconds.
void refuse_if_far_too_long(const Service& service, std::span<const std::string_view> texts);

/// Puts the model's start token before `tokens`, unless they begin with it. Returns how many tokens
/// that added.
std::size_t add_prefix(const Tokenizer& tokenizer, std::vector<Token>& tokens);

}  // namespace reprise
