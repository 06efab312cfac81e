// The command `reprise report`.
#pragma once

#include <string>
#include <vector>

#include "core/engine/config/sources.hpp"

namespace reprise::report {

struct Options {
  std::string version;  ///< The program's.
  std::string backend;  ///< Empty for that of use.backend.
  std::string output = "reprise-report.md";
  std::vector<std::string> only;  ///< Names of samples; empty for all.
  int seconds = 570;              ///< With the wait for a child that is killed, under ten minutes.
  int timeout = 150;
  std::string child;  ///< Unless empty, this process is a child, and does this job.
};

/// Checks a backend on the families' samples, times it, and writes the report, anew after each
/// model. Returns 0 if all checks passed, 1 if anything failed, and 2 if the time ended before the
/// checks did. Throws Error for wrong settings, or if the file cannot be written.
int run(Overrides overrides, const Options& options);

}  // namespace reprise::report
