#pragma once

#include <nlohmann/json.hpp>

#include "core/base/json.hpp"
#include "core/cache/report.hpp"

namespace reprise {

/// The "reprise" object, which every protocol's replies carry.
inline Json report_json(const Report& report) {
  Json miss;
  if (report.miss) miss = {{"reason", report.miss->reason}, {"detail", report.miss->detail}};
  // Nothing drafts, replays or compresses tokens, so those counts are zero.
  return {{"reused", report.reused},
          {"read", report.read},
          {"source", report.source},
          {"miss", miss},
          {"drafted", 0},
          {"accepted", 0},
          {"replayed", 0},
          {"compressed", 0},
          {"warnings", report.warnings}};
}

}  // namespace reprise
