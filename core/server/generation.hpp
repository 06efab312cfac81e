// Runs a request on the engine and sends its reply, whole or as server-sent events.
//
//   generation      prepares the request, with its memory on the ledger; start here
//   choices         the replies that it asks for, and their totals
//   delivery        feeds them to the engine, and takes their events to the client
//   choice_reader   from one choice's events to its answer
//   encoder         how a protocol spells that
#pragma once

#include <memory>
#include <string>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/server/choices.hpp"
#include "core/server/encoder.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// Both prepare the request and submit it, and the reply follows. They throw what ChatTurn and
/// Engine::submit do, before any of the reply is sent. A hang-up cancels the request. Raw prompts
/// must have passed ChatPipeline::check.
void generate(const RouteCall& call, ChatRequest chat, std::shared_ptr<EnvelopeEncoder> encoder,
              bool stream);
void generate(const RouteCall& call, Choices raw, std::shared_ptr<EnvelopeEncoder> encoder,
              bool stream);

/// Calls ChatPipeline::preview, with the memory that it takes on the ledger.
std::string preview(const RouteCall& call, ChatRequest& chat);

}  // namespace reprise
