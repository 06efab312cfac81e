#pragma once

#include "core/chat/service/service.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// Finds or downloads the configured model and makes it ready for requests. Throws Error.
Service load_service(Runtime& runtime, LoadDepth depth = LoadDepth::ready);

}  // namespace reprise
