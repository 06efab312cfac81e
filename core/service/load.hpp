#pragma once

#include "core/plugin/runtime.hpp"
#include "core/service/service.hpp"

namespace reprise {

/// Finds or downloads the configured model and makes it ready for requests. Throws Error.
Service load_service(Runtime& runtime, LoadDepth depth = LoadDepth::ready);

}  // namespace reprise
