// The commands that report. Each prints to standard output, for people or as JSON.
#pragma once

#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// `reprise config`: every value in effect, and where it came from.
void report_config(Runtime& runtime, bool json);

/// `reprise plugins`: probes each plugin, and lists it with its options; then the skipped files.
void report_plugins(Runtime& runtime, bool json);

/// `reprise pull`: gets the model, and prints its path.
void report_pull(Runtime& runtime, bool json);

}  // namespace reprise
