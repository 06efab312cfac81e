#include "core/server/health.hpp"

#include "core/chat/service/cache_advice.hpp"
#include "core/lib/base/platform.hpp"
#include "core/server/models.hpp"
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
                                        {"read", it.read},
                                        {"timings", timings_json(it.timings)}});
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
    if (!term.model.empty()) part["model"] = term.model;
    if (!term.payer.empty()) part["charged"] = term.charged;
    parts.push_back(std::move(part));
  }
  return {{"device", account.device.empty() ? Json() : Json(account.device)},
          {"unified", account.shares_host},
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

Json accounts_json(const std::vector<Account>& accounts) {
  Json all = Json::array();
  for (const Account& account : accounts) all.push_back(account_json(account));
  return all;
}

Json plan_json(const ServiceMemory& memory) {
  const MemoryPlan& plan = memory.plan;
  const std::optional<std::uint64_t> soft = soft_pool_tokens(memory.needs, plan, memory.tiers);
  return {{"context", plan.context},
          {"token_bytes", memory.needs.token_bytes},
          {"state_bytes", memory.needs.state_bytes},
          {"window", memory.needs.window},
          {"window_token_bytes", memory.needs.window_token_bytes},
          {"live_window_tokens", plan.live_window_tokens},
          {"cache_window_tokens", plan.cache_window_tokens},
          {"live_tokens", plan.live_tokens},
          {"cache_tokens", plan.cache_tokens},
          {"soft_pool_tokens", soft ? Json(*soft) : Json()},
          {"cache_states", plan.cache_states},
          {"full_conversations", plan.full_conversations()}};
}

Json models_json(const std::vector<Roster::Status>& models) {
  Json all = Json::array();
  for (const Roster::Status& it : models) {
    all.emplace_back(standing_json(it))
        .update({{"error", it.error.empty() ? Json() : Json(it.error)},
                 {"context", it.card.info.context},
                 {"bytes", it.bytes},
                 {"active", it.active},
                 {"waiting", it.waiting},
                 {"loads", it.loads},
                 {"load_seconds", it.load_seconds}});
  }
  return all;
}

std::size_t model_to_detail(const ReportCall& call, const std::vector<Roster::Status>& models) {
  if (const auto name = query_value(call.request, "model"); name && models.size() > 1) {
    return find_model(call.roster, *name);
  }
  const auto order = [](const Roster::Status& it) {
    return std::pair(it.state == Roster::State::loaded && it.card.kind == ModelKind::chat,
                     it.last_used);
  };
  return std::ranges::max_element(models, {}, order) - models.begin();
}

}  // namespace

Json memory_json(const ServiceMemory& memory) {
  return {{"plan", plan_json(memory)}, {"accounts", accounts_json(memory.ledger->accounts())}};
}

http::Response health_response(const ReportCall& call) {
  const std::vector<Roster::Status> models = call.roster.status();
  Json health = {{"status", "ok"},
                 {"owner", call.owner},
                 {"models", models_json(models)},
                 {"memory",
                  {{"accounts", accounts_json(call.roster.accounts())},
                   {"resident", resident_memory()},
                   {"peak_resident", peak_resident_memory()}}}};
  const Roster::Use use = call.roster.peek(model_to_detail(call, models));
  if (const auto* service = dynamic_cast<const Service*>(use.get())) {
    const ServiceStatus status = service->status(call.owner);
    health["model"] = service->model().name;
    health["context"] = service->model().context;
    health["requests"] = activity_json(status.requests, call.owner);
    health["memory"]["plan"] = plan_json(service->memory());
    health["cache"] = cache_json(status);
  }
  return json_response(dump_json(health));
}

}  // namespace reprise
