// One job of `reprise report` in a child process, where a driver may crash or hang. The child is
// the program started anew, since some systems' drivers do not work in a process that was only
// forked.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "core/cli/report/note.hpp"
#include "core/engine/config/sources.hpp"

namespace reprise::report {

/// The name of the job that surveys the backends. Any other is a sample's.
inline constexpr const char* kSurveyJob = "(backends)";

struct Job {
  std::string name;
  Overrides overrides;             ///< The profile and the assignments are passed on.
  std::chrono::seconds time{};     ///< What a timed sample may spend.
  std::chrono::seconds timeout{};  ///< So long without a note is a hang.
  std::chrono::steady_clock::time_point deadline;  ///< The child is killed then.
};

struct JobEnd {
  enum class Kind : std::uint8_t { done, failed, late };

  Kind kind;
  std::string reason;  ///< Unless it is done: what it was in, and if it failed, how.
  std::string output;  ///< What it printed last.
};

/// The parent's side. Passes on all notes but `doing`, `failed` and `done`. No thread may have
/// started.
JobEnd run_in_child(const Job& job, const Notify& notify);

/// The child's side: does the job, writes its notes to standard output, and ends the process.
[[noreturn]] void do_job(const std::string& name, const Overrides& overrides,
                         std::chrono::seconds time);

}  // namespace reprise::report
