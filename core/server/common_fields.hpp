// The fields that mean the same in every protocol. All of these throw Error to refuse.
#pragma once

#include <cstdint>
#include <limits>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/content.hpp"
#include "core/server/fields.hpp"
#include "core/server/route.hpp"

namespace reprise {

inline constexpr std::int64_t kLargestCount = std::numeric_limits<std::uint32_t>::max();

/// The highest id that a request may name.
std::int64_t last_token(const ChatPipeline& pipeline);

/// Whether the request fixes its seed.
bool has_seed(RequestBody& body);

/// Warns if `model` is neither the name nor an alias of the model that serves the request.
void read_model_name(RequestBody& body, const ModelInfo& served, bool names_it);

/// Reads the model's name, sampling, `cache`, `cache_salt`, and the stop strings under `stop_key`.
Request parse_common(const RouteCall& call, RequestBody& body, std::string_view stop_key);

/// Reads what parse_common does, and what a request may tell the template.
ChatRequest parse_common_chat(const RouteCall& call, RequestBody& body, std::string_view stop_key);

/// Reads pictures into the chat's partition, for as long as its client stays.
ReadPicture picture_reader(const ChatPipeline& pipeline, const ChatRequest& chat);

/// Warns of a field that we lack, unless its value is `usual_json`, which is what happens anyway.
void warn_unless(RequestBody& body, const Field& field, std::string_view usual_json);

/// Makes the assistant's messages at the end the start of the reply. False, and nothing changes, if
/// the last message is another's or has calls.
bool continue_last_message(Conversation& conversation);

/// Warns of a kind of block or item that is newer than this server, or that only a hosted tool
/// makes.
void warn_of_unknown(RequestBody& body, const Field& type);

}  // namespace reprise
