// Opens the compressor plugin, and adds its memory to the plan.
#pragma once

#include <memory>

#include "core/chat/compress/compressor.hpp"
#include "core/engine/memory/ledger.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// Opens the plugin that use.compressor names, and adds what it takes to `needs`, which must have
/// all else that is on a device. Null if it is "off". Throws Error.
std::unique_ptr<Compressor> open_compressor(Runtime& runtime, const Ledger& ledger,
                                            MemoryNeeds& needs);

}  // namespace reprise
