#include "core/server/metrics.hpp"

#include <fmt/format.h>

#include <initializer_list>

#include "core/chat/miss/reasons.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

class Exposition {
 public:
  using Labels = std::initializer_list<std::pair<const char*, std::string_view>>;

  /// Gives all later samples this label too; or none, for an empty value.
  void label_all(const char* label, const std::string& value) {
    common_.clear();
    if (!value.empty()) common_.push_back(pair_of(label, value));
  }

  /// Starts a metric, or goes on with one: a counter if its name ends in "_total", else a gauge.
  Exposition& metric(std::string_view name, const char* help) {
    const std::string whole = fmt::format("reprise_{}", name);
    current_ = std::ranges::find(metrics_, whole, &Metric::name) - metrics_.begin();
    if (current_ < metrics_.size()) return *this;
    metrics_.push_back({whole, fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", whole, help,
                                           name.ends_with("_total") ? "counter" : "gauge")});
    return *this;
  }

  template <class Number>
  Exposition& sample(Number value, Labels labels = {}) {
    std::vector<std::string> pairs = common_;
    for (const auto& [label, text] : labels) pairs.push_back(pair_of(label, text));
    Metric& metric = metrics_[current_];
    metric.text += fmt::format("{}{} {}\n", metric.name,
                               pairs.empty() ? "" : '{' + join(pairs, ",") + '}', value);
    return *this;
  }

  std::string text() const {
    std::string text;
    for (const Metric& metric : metrics_) text += metric.text;
    return text;
  }

 private:
  struct Metric {
    std::string name;
    std::string text;
  };

  static std::string pair_of(const char* label, std::string_view text) {
    std::string result;
    for (const char letter : printable(text)) {
      if (letter == '"' || letter == '\\') result += '\\';
      result += letter;
    }
    return fmt::format("{}=\"{}\"", label, result);
  }

  std::vector<Metric> metrics_;
  std::size_t current_ = 0;
  std::vector<std::string> common_;
};

void expose_requests(const EngineStatus& it, Exposition& out) {
  out.metric("requests_running", "Requests that have a slot.").sample(it.running);
  out.metric("requests_waiting", "Requests that wait for one.").sample(it.waiting);
  out.metric("requests_total", "Requests that the engine has ended.")
      .sample(it.finished, {{"outcome", "finished"}})
      .sample(it.cancelled, {{"outcome", "cancelled"}})
      .sample(it.failed, {{"outcome", "failed"}});
  out.metric("set_aside_total", "Times that a request left a full pool.").sample(it.preemptions);
  out.metric("reply_tokens_total", "Tokens that were generated.").sample(it.reply_tokens);
  out.metric("drafted_tokens_total", "Proposed tokens that were checked.").sample(it.drafted);
  out.metric("accepted_tokens_total", "Proposed tokens that were right.").sample(it.accepted);
  out.metric("step_seconds_total", "Time spent in the backend.").sample(it.step_seconds);
}

void expose_cache(CacheStatus it, std::uint64_t token_bytes, Exposition& out) {
  out.metric("prompt_tokens_total", "Prompt tokens, reused or read.")
      .sample(it.reused, {{"kind", "reused"}})
      .sample(it.read, {{"kind", "read"}});
  // Every reason is listed, so that a rate can be taken from the first miss on.
  for (const miss::ReasonInfo& reason : miss::kReasons)
    it.misses.try_emplace(std::string(reason.name));
  out.metric("cache_misses_total", "Requests that had a miss.");
  for (const auto& [reason, total] : it.misses) out.sample(total.requests, {{"reason", reason}});
  out.metric("cache_miss_tokens_total", "Prompt tokens that those requests read.");
  for (const auto& [reason, total] : it.misses) out.sample(total.read, {{"reason", reason}});
  out.metric("cache_evictions_total", "Conversations that left the backend's memory.")
      .sample(it.evictions);
  out.metric("cache_resident_tokens", "Tokens that finished conversations keep resident.")
      .sample(it.tokens);
  out.metric("cache_resident_bytes", "Their bytes, with their resume points.")
      .sample(it.tokens * token_bytes + it.state_bytes + it.window_bytes);
}

void expose_tiers(const std::vector<TierStatus>& tiers, Exposition& out) {
  const auto add = [&](const char* name, const char* help, std::uint64_t TierStatus::*field) {
    out.metric(name, help);
    for (const TierStatus& tier : tiers) out.sample(tier.*field, {{"tier", tier.name}});
  };
  add("tier_capacity_bytes", "The most that a tier holds.", &TierStatus::capacity);
  add("tier_bytes", "What it holds.", &TierStatus::bytes);
  add("tier_blobs", "Its pages, resume points and records.", &TierStatus::blobs);
  add("tier_hits_total", "Blobs that it gave.", &TierStatus::hits);
  add("tier_read_bytes_total", "Bytes that it gave.", &TierStatus::bytes_read);
  add("tier_written_bytes_total", "Bytes that it took.", &TierStatus::bytes_written);
  add("tier_evictions_total", "Blobs that made way for others.", &TierStatus::evictions);
  add("tier_damaged_total", "Blobs that failed their checks.", &TierStatus::damaged);
  add("tier_failures_total", "Reads and writes that failed.", &TierStatus::failures);
}

void expose_memory(const std::vector<Account>& accounts, Exposition& out) {
  const auto place = [](const Account& it) { return it.device.empty() ? "host" : it.device; };
  out.metric("memory_limit_bytes", "memory.limit, or a device's memory.");
  for (const Account& account : accounts) out.sample(account.limit, {{"device", place(account)}});
  out.metric(
      "memory_reserved_bytes",
      "The most that each part may hold. Unified memory is under its device and under host.");
  for (const Account& account : accounts) {
    // A plugin may have a term on the host and one on a device that shares its memory.
    std::map<std::string, std::uint64_t> parts;
    for (const Term& term : account.terms) parts[term.name] += term.held();
    for (const auto& [part, bytes] : parts) {
      out.sample(bytes, {{"device", place(account)}, {"part", part}});
    }
  }
  out.metric("memory_resident_bytes", "What the process has resident.").sample(resident_memory());
  out.metric("memory_peak_resident_bytes", "The most that the process has had resident.")
      .sample(peak_resident_memory());
}

void expose_standing(const Roster::Status& it, Exposition& out) {
  const Exposition::Labels model = {{"model", it.card.info.name}};
  out.metric("model_info", "A served model.").sample(1, model);
  out.metric("model_loaded", "1 while it is loaded.")
      .sample(it.state == Roster::State::loaded ? 1 : 0, model);
  out.metric("model_loads_total", "Times that it was loaded.").sample(it.loads, model);
  out.metric("model_waiting", "Requests that wait for it to be loaded.").sample(it.waiting, model);
}

void expose_service(const ServiceStatus& status, Exposition& out) {
  const Capacity& capacity = status.capacity;
  out.metric("context_tokens", "The most tokens in a request.").sample(capacity.context);
  out.metric("pool_tokens", "Room in all sequences together.").sample(capacity.pool_tokens);
  expose_requests(status.requests, out);
  expose_cache(status.cache, capacity.token_bytes, out);
}

}  // namespace

http::Response metrics_response(const ReportCall& call) {
  Exposition out;
  const std::vector<Roster::Status> models = call.roster.status();
  const std::optional<Commons>& commons = call.roster.commons();
  for (const Roster::Status& model : models) expose_standing(model, out);
  for (std::size_t index = 0; index < models.size(); ++index) {
    const Roster::Use use = call.roster.peek(index);
    const auto* service = dynamic_cast<const Service*>(use.get());
    if (service == nullptr) continue;
    const ServiceStatus status = service->status(kDefaultOwner);
    out.label_all("model", models.size() > 1 ? service->model().name : "");
    expose_service(status, out);
    if (!commons && !status.tiers.empty()) expose_tiers(status.tiers, out);
  }
  for (std::size_t index = 0; commons && index < commons->stores.size(); ++index) {
    out.label_all("store", commons->stores.size() > 1 ? std::to_string(index) : "");
    expose_tiers(commons->stores[index]->status(), out);
  }
  out.label_all("", "");
  expose_memory(call.roster.accounts(), out);
  return {200, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, out.text()};
}

}  // namespace reprise
