// The command `reprise doctor`.
#pragma once

#include <string>

#include "core/engine/config/sources.hpp"

namespace reprise {

struct DoctorOptions {
  std::string url;      ///< A running server to examine, in place of this machine.
  std::string api_key;  ///< Empty for the default owner's.
  bool json = false;
};

/// `reprise doctor`. Returns 1 if any finding is a failure.
int doctor(const Overrides& overrides, const DoctorOptions& options);

}  // namespace reprise
