// Upper bounds on the memory that a request takes. request_cost.cpp has the rates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/chat/constraint/grammars.hpp"
#include "core/chat/conversation.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/server/choices.hpp"

namespace reprise::cost {

/// No body takes less to work on, for each of its bytes. It is the rate of a picture's base64.
inline constexpr std::uint64_t kLeastPerByte = 4;

/// The bytes that it takes to parse a body, and to render and tokenize what is in it. It need not
/// be valid JSON.
std::uint64_t to_work(std::string_view body);

/// The bytes that it takes to render and tokenize a conversation, wherever it came from.
std::uint64_t to_render(const Conversation& conversation);

/// What stays of a request from when the engine has it until it is answered.
std::uint64_t to_answer(const Request& request, const OutputOptions& output_options,
                        const Conversation& rendered);

/// What several choices add to `to_answer` of the first, if `at_once` of them are under way.
std::uint64_t of_later_choices(const Choices& choices, std::size_t at_once, const Request& first,
                               const OutputOptions& output_options);

/// What a choice with so many tokens of text takes from its end until the whole response has left.
std::uint64_t to_gather(std::uint64_t tokens);

}  // namespace reprise::cost
