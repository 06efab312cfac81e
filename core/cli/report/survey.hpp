// Finds out which backends can run here, and which one the settings choose.
#pragma once

#include <array>

#include "core/cli/report/note.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise::report {

/// The columns of a Note::Kind::backend.
inline constexpr std::array kBackendColumns = {"Backend", "Version", "Verdict", "Its probe says"};

/// Probes the backend that use.backend names, or for "auto" all of them. Notes a row for each, and
/// then the choice and its device. Throws Error if there is none that can run.
void survey(Runtime& runtime, const Notify& notify);

}  // namespace reprise::report
