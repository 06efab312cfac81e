// Feeds a request's choices to the engine, and takes their events to the client.
//
// A request with many choices competes as any client does. It always has one of them in the engine,
// where a full queue never refuses a later one, and adds more only for slots that nobody else
// wants. So it holds up another client only until one choice ends. The other choices of a prompt
// begin once its leader has prefilled it.
//
// A hang-up, or the failure of any choice, cancels all. The client hears of a failure when they
// have left the engine.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "core/server/choices.hpp"
#include "core/server/encoder.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// A request that is ready for the engine.
struct PreparedRequest {
  Ledger::Charge room;           ///< For all but what the replies gather.
  std::optional<ChatTurn> turn;  ///< A raw completion has none.
  Request first;                 ///< That of the first choice.
  Choices choices;               ///< It is asked only for the later requests.
  std::size_t at_once = 1;       ///< The most choices that `room` lets be under way.
  std::shared_ptr<EnvelopeEncoder> encoder;
  bool stream = false;
};

/// Submits the first choice, and the rest follows. Throws what Engine::submit does, and HungUp,
/// before any of the response is sent.
void deliver(const RouteCall& call, PreparedRequest prepared);

}  // namespace reprise
