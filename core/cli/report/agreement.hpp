// Compares a backend's results for a sample with an oracle's.
#pragma once

#include <array>

#include "core/cli/check/sample.hpp"
#include "core/cli/report/note.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise::report {

using check::Sample;

/// The columns of a Note::Kind::errors.
inline constexpr std::array kErrorColumns = {"Model",   "Weights", "KV",     "Prefill",
                                             "Decode",  "Batch",   "Drafts", "Export",
                                             "Picture", "Bounds",  "Result"};

/// Loads the sample as a server would, once with 16-bit keys and values and once with each of its
/// quantizers, or else with that of use.kv. Notes a row of errors for each. Throws if the backend
/// refuses the model or fails a call.
void check_agreement(Runtime& runtime, const Sample& sample, const Notify& notify);

}  // namespace reprise::report
