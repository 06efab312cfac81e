#include "core/server/health.hpp"

#include "core/server/report_json.hpp"

namespace reprise {
namespace {

Json tier_json(const TierStatus& tier) {
  return {{"name", tier.name},
          {"place", tier.place},
          {"capacity", tier.capacity},
          {"bytes", tier.bytes},
          {"blobs", tier.blobs},
          {"hits", tier.hits},
          {"bytes_read", tier.bytes_read},
          {"bytes_written", tier.bytes_written},
          {"evictions", tier.evictions},
          {"damaged", tier.damaged},
          {"failures", tier.failures},
          {"last_failure", tier.last_failure.empty() ? Json() : Json(tier.last_failure)}};
}

Json cache_json(const Service& service) {
  const CacheStatus status = service.engine->status();
  Json cache = {{"reused", status.reused},
                {"read", status.read},
                {"resident",
                 {{"sequences", status.sequences},
                  {"tokens", status.tokens},
                  {"states", status.states},
                  {"bytes", status.tokens * service.runner->capacity().token_bytes + status.state_bytes}}},
                {"tiers", Json::array()},
                {"recent_misses", Json::array()}};
  if (service.store) {
    for (const TierStatus& tier : service.store->status()) cache["tiers"].push_back(tier_json(tier));
  }
  for (const Miss& miss : status.recent_misses) cache["recent_misses"].push_back(miss_json(miss));
  return cache;
}

}  // namespace

std::string detailed_health(const Service& service) {
  return dump_json({{"status", "ok"},
                    {"model", service.name},
                    {"context", service.runner->capacity().context},
                    {"cache", cache_json(service)}});
}

}  // namespace reprise
