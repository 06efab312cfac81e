// Upper bounds on the memory that a request takes. request_cost.cpp has the rates.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/chat/constraint/grammars.hpp"
#include "core/chat/conversation.hpp"
#include "core/engine/scheduler/request.hpp"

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

}  // namespace reprise::cost
