// What a prompt that was built from a transcript tells core/chat/miss.
#pragma once

#include "core/engine/store/store.hpp"

namespace reprise {

/// Says whether the transcript had every reply of a prompt, and if not, why. With a whole
/// transcript, equal messages give equal tokens, so this tells a miss that no edit caused from one
/// that did.
struct Recalled {
  bool has_all_replies = true;  ///< If not, the template rendered some, for want of a record.
  Loss loss;                    ///< This says why a record was missing, if that is known.
};

}  // namespace reprise
