// The report of a reply, as JSON.
#pragma once

#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>

#include "core/engine/cache/report.hpp"
#include "core/lib/base/json.hpp"

namespace reprise {

inline Json miss_json(const Miss& miss) {
  return {{"reason", miss.reason}, {"detail", miss.detail}};
}

/// The first seven keys have llama-server's names and meanings. A rate is 0 if it has no tokens or
/// no time.
inline Json timings_json(const Timings& timings) {
  const auto ms = [](double seconds) { return std::round(seconds * 1e6) / 1e3; };
  const auto rate = [&ms](std::uint32_t tokens, double seconds) {
    return ms(seconds) > 0 ? std::round(tokens * 1e6 / ms(seconds)) / 1e3 : 0.0;
  };
  return {{"cache_n", timings.reused},
          {"prompt_n", timings.read},
          {"prompt_ms", ms(timings.prefill)},
          {"prompt_per_second", rate(timings.read, timings.prefill)},
          {"predicted_n", timings.written},
          {"predicted_ms", ms(timings.decode)},
          {"predicted_per_second", rate(timings.decoded(), timings.decode)},
          {"load_ms", ms(timings.load)},
          {"queue_ms", ms(timings.queue)},
          {"restore_ms", ms(timings.restore)}};
}

/// The "reprise" object, which every protocol's replies carry.
inline Json report_json(const Report& report) {
  return {{"reused", report.reused},     {"read", report.read},
          {"source", report.source},     {"miss", report.miss ? miss_json(*report.miss) : Json()},
          {"drafted", report.drafted},   {"accepted", report.accepted},
          {"replayed", report.replayed}, {"compressed", report.compressed},
          {"warnings", report.warnings}, {"timings", timings_json(report.timings)}};
}

}  // namespace reprise
