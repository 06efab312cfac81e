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
  for (const Served& it : status.recent_requests) {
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
          {"set_aside", it.preempt},
          {"reply_tokens", it.reply_tokens},
          {"drafted", it.drafted},
          {"accepted", it.accepted},
          {"live", live}};
}

Json account_json(const Account& account) {
  Json parts = Json::array();
  for (const Term& term : account.terms) {
    Json part = {{"name", term.name}, {"bytes", term.held()}};
    if (!term.owner.empty()) part["charged"] = term.charged;
    parts.push_back(std::move(part));
  }
  return {{"device", account.device.empty() ? Json() : Json(account.device)},
          {"limit", account.limit},
          {"total", account.total()},
          {"parts", parts}};
}

Json cache_json(const Service& service, const std::string& caller) {
  const CacheStatus status = service.engine->status(caller);
  Json cache = {
      {"reused", status.reused},
      {"read", status.read},
      {"resident",
       {{"sequences", status.sequences},
        {"tokens", status.tokens},
        {"states", status.states},
        {"bytes", status.tokens * service.runner->capacity().token_bytes + status.state_bytes}}},
      {"tiers", Json::array()},
      {"recent_misses", Json::array()}};
  if (service.store) {
    for (const TierStatus& tier : service.store->status())
      cache["tiers"].push_back(tier_json(tier));
  }
  for (const Miss& miss : status.recent_misses) cache["recent_misses"].push_back(miss_json(miss));
  add_recent(status, cache);
  return cache;
}

void answer_health(const RouteCall& call) {
  const Service& service = call.service;
  const std::string& caller = call.partition.owner();
  Json memory = memory_json(service.memory);
  memory["peak_resident"] = peak_resident_memory();
  call.responder->send(
      json_response(dump_json({{"status", "ok"},
                               {"model", service.name},
                               {"context", service.runner->capacity().context},
                               {"owner", caller},
                               {"requests", activity_json(service.engine->activity(), caller)},
                               {"memory", memory},
                               {"cache", cache_json(service, caller)}})));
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
            {"live_tokens", plan.live_tokens},
            {"cache_tokens", plan.cache_tokens},
            {"cache_states", plan.cache_states},
            {"full_conversations", plan.full_conversations()}}},
          {"accounts", accounts}};
}

Route health_route(ErrorShape error_shape) {
  return {"GET", kHealthPath, answer_health, error_shape};
}

}  // namespace reprise
