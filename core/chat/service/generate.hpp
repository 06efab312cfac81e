#pragma once

#include <string>

#include "core/chat/service/service.hpp"

namespace reprise {

struct Generated {
  std::string text;
  ReplyEnd end;
  double seconds = 0;
  double read_seconds = 0;  ///< Until the first event.
};

/// Runs one request to its end. Throws Error if it is refused or fails.
Generated generate(const Service& service, Request request);

}  // namespace reprise
