// The report of a reply, as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "core/engine/cache/report.hpp"
#include "core/lib/base/json.hpp"

namespace reprise {

inline Json miss_json(const Miss& miss) {
  return {{"reason", miss.reason}, {"detail", miss.detail}};
}

/// The "reprise" object, which every protocol's replies carry.
inline Json report_json(const Report& report) {
  return {{"reused", report.reused},     {"read", report.read},
          {"source", report.source},     {"miss", report.miss ? miss_json(*report.miss) : Json()},
          {"drafted", report.drafted},   {"accepted", report.accepted},
          {"replayed", report.replayed}, {"compressed", report.compressed},
          {"warnings", report.warnings}};
}

}  // namespace reprise
