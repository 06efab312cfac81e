#include "core/server/health.hpp"

#include "core/lib/base/platform.hpp"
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

void add_recent(const CacheStatus& status, Json& cache) {
  cache["misses"] = Json::object();
  for (const auto& [reason, total] : status.misses) {
    cache["misses"][reason] = {{"requests", total.requests}, {"read", total.read}};
  }
  cache["evictions"] = status.evictions;
  cache["recent_evictions"] = Json::array();
  for (const Eviction& it : status.recent_evictions) {
    cache["recent_evictions"].push_back({{"tokens", it.tokens}, {"cause", it.cause}});
  }
  cache["recent_requests"] = Json::array();
  for (const RequestOutcome& it : status.recent_requests) {
    cache["recent_requests"].push_back({{"reason", it.reason.empty() ? Json() : Json(it.reason)},
                                        {"detail", it.reason.empty() ? Json() : Json(it.detail)},
                                        {"reused", it.reused},
                                        {"read", it.read}});
  }
}

Json activity_json(const EngineStatus& it, const std::string& caller) {
  Json live = Json::array();
  for (const auto& [number, phase, prompt, done, reply, owner] : it.live) {
    if (owner != caller) continue;
    live.push_back({{"number", number},
                    {"phase", phase},
                    {"prompt", prompt},
                    {"done", done},
                    {"reply", reply}});
  }
  return {{"running", it.running},
          {"waiting", it.waiting},
          {"finished", it.finished},
          {"cancelled", it.cancelled},
          {"failed", it.failed},
          {"set_aside", it.preemptions},
          {"reply_tokens", it.reply_tokens},
          {"drafted", it.drafted},
          {"accepted", it.accepted},
          {"live", live}};
}

Json account_json(const Account& account) {
  Json parts = Json::array();
  for (const Term& term : account.terms) {
    Json part = {{"name", term.name}, {"bytes", term.held()}};
    if (!term.payer.empty()) part["charged"] = term.charged;
    parts.push_back(std::move(part));
  }
  return {{"device", account.device.empty() ? Json() : Json(account.device)},
          {"limit", account.limit},
          {"total", account.total()},
          {"parts", parts}};
}

Json cache_json(const ServiceStatus& service) {
  const CacheStatus& status = service.cache;
  Json cache = {{"reused", status.reused},
                {"read", status.read},
                {"resident",
                 {{"sequences", status.sequences},
                  {"tokens", status.tokens},
                  {"states", status.states},
                  {"bytes", status.tokens * service.capacity.token_bytes + status.state_bytes +
                                status.window_bytes}}},
                {"tiers", Json::array()},
                {"recent_misses", Json::array()}};
  for (const TierStatus& tier : service.tiers) cache["tiers"].push_back(tier_json(tier));
  for (const Miss& miss : status.recent_misses) cache["recent_misses"].push_back(miss_json(miss));
  add_recent(status, cache);
  return cache;
}

}  // namespace

Json memory_json(const ServiceMemory& memory) {
  const MemoryPlan& plan = memory.plan;
  Json accounts = Json::array();
  for (const Account& account : memory.ledger->accounts())
    accounts.push_back(account_json(account));
  return {{"plan",
           {{"context", plan.context},
            {"token_bytes", memory.needs.token_bytes},
            {"state_bytes", memory.needs.state_bytes},
            {"window", memory.needs.window},
            {"window_token_bytes", memory.needs.window_token_bytes},
            {"live_window_tokens", plan.live_window_tokens},
            {"cache_window_tokens", plan.cache_window_tokens},
            {"live_tokens", plan.live_tokens},
            {"cache_tokens", plan.cache_tokens},
            {"cache_states", plan.cache_states},
            {"full_conversations", plan.full_conversations()}}},
          {"accounts", accounts}};
}

http::Response health_response(const ModelInfo& model, const ServiceMemory& memory,
                               const ServiceStatus& status, const std::string& owner) {
  Json accounts = memory_json(memory);
  accounts["peak_resident"] = peak_resident_memory();
  return json_response(dump_json({{"status", "ok"},
                                  {"model", model.name},
                                  {"context", model.context},
                                  {"owner", owner},
                                  {"requests", activity_json(status.requests, owner)},
                                  {"memory", accounts},
                                  {"cache", cache_json(status)}}));
}

}  // namespace reprise
