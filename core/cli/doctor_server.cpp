// `reprise doctor --url`.
#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/miss/reasons.hpp"
#include "core/cli/doctor_findings.hpp"
#include "core/cli/replay_client.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// Of the tokens that could have been reused, the share that may be read again without a failure:
/// an agent's side requests and edits cost a little by their nature.
constexpr double kToleratedShare = 0.1;

const char* fix_for_miss(std::string_view reason) {
  const miss::ReasonInfo* const found = miss::find_reason(reason);
  return found != nullptr && found->remedy != nullptr
             ? found->remedy
             : "give memory.cache or use.tiers room to keep it";
}

Json read_health(replaying::Client& client, const std::string& model = "") {
  std::string path = model.empty() ? "/health" : "/health?model=";
  for (const unsigned char byte : model) path += fmt::format("%{:02X}", byte);
  const replaying::Response response = client.send(path, "");
  if (response.status == 503) throw Error("it is loading or stopping; try again in a while");
  if (response.status != 200) {
    throw Error(
        fmt::format("/health answered {}; check --url, and server.allowed_hosts", response.status));
  }
  Json health = parse_json(response.body, "its /health");
  if (!health.contains("models")) {
    throw Error(
        "/health gave no details, so the key is missing or wrong, or it is not Reprise; give "
        "--api-key, and check --url");
  }
  return health;
}

void check_recent_requests(const Json& cache, Findings& findings) {
  std::uint64_t reused = 0;
  std::uint64_t again = 0;
  std::map<std::string, std::uint64_t> by_reason;
  const Json& requests = cache.at("recent_requests");
  for (const Json& request : requests) {
    reused += request.at("reused").get<std::uint64_t>();
    const Json& reason = request.at("reason");
    if (reason.is_null()) continue;
    const miss::ReasonInfo* const known = miss::find_reason(reason.get<std::string>());
    if (known != nullptr && known->remedy == nullptr) continue;
    by_reason[reason] += request.at("read").get<std::uint64_t>();
    again += request.at("read").get<std::uint64_t>();
  }
  const std::string last = requests.size() == 1
                               ? "the last request"
                               : fmt::format("the last {} requests", requests.size());
  if (again == 0)
    return findings.ok(
        "reuse", fmt::format("{} reused {} tokens, and read no conversation again", last, reused));
  const bool tolerated =
      static_cast<double>(again) <= kToleratedShare * static_cast<double>(again + reused);
  for (const auto& [reason, read] : by_reason) {
    std::string detail;
    for (const Json& miss : cache.at("recent_misses")) {
      if (detail.empty() && miss.at("reason") == reason)
        detail = " (" + miss.at("detail").get<std::string>() + ')';
    }
    const std::string text = fmt::format("{} reused {} tokens, and read {} after misses: {}{}; {}",
                                         last, reused, read, reason, detail, fix_for_miss(reason));
    tolerated ? findings.warn("reuse", text) : findings.fail("reuse", text);
  }
}

/// By their counters on either side of the trial, which writes to each.
void check_served_tiers(const Json& before, const Json& after, Findings& findings) {
  for (std::size_t index = 0; index < after.size(); ++index) {
    const Json& tier = after.at(index);
    const std::string name = tier.at("name");
    const auto rose = [&](const char* key) { return tier.at(key) != before.at(index).at(key); };
    if (!tier.at("last_failure").is_null() && rose("bytes_written") && !rose("failures")) {
      findings.warn("tiers", fmt::format("{} works now, but has failed before: {}; {}", name,
                                         tier.at("last_failure").get<std::string>(),
                                         fix_for_miss("tier_failed")));
    } else if (!tier.at("last_failure").is_null()) {
      findings.fail("tiers", fmt::format("{} has failed: {}; {}", name,
                                         tier.at("last_failure").get<std::string>(),
                                         fix_for_miss("tier_failed")));
    } else if (const std::uint64_t damaged = tier.at("damaged"); damaged > 0) {
      findings.warn("tiers", fmt::format("{} gave {} damaged blobs; {}", name, damaged,
                                         fix_for_miss("damaged")));
    } else {
      findings.ok("tiers", fmt::format("{} holds {} of {}", name, format_size(tier.at("bytes")),
                                       format_size(tier.at("capacity"))));
    }
  }
}

void check_served_memory(const Json& memory, Findings& findings) {
  const std::uint64_t peak = memory.at("peak_resident");
  const std::uint64_t limit = memory.at("accounts").at(0).at("limit");
  const std::string text = fmt::format("at most {} was resident, with memory.limit of {}",
                                       format_size(peak), format_size(limit));
  if (peak <= limit) return findings.ok("memory", text);
  findings.warn("memory",
                text + "; lower memory.cache or memory.live, and unset memory.allow_over_limit");
}

/// The counters say nothing about a server that has had no second turn yet.
void check_second_turn(replaying::Client& client, const Json& model, Findings& findings) {
  Json messages = Json::array();
  Json reply;
  std::uint64_t first_prompt = 0;
  for (const std::string& text :
       {fmt::format("Repeat {}", std::random_device()()), std::string("Again")}) {
    if (!messages.empty()) {
      first_prompt = reply.at("usage").at("prompt_tokens");
      messages.push_back(reply.at("choices").at(0).at("message"));
    }
    messages.push_back({{"role", "user"}, {"content", text}});
    const replaying::Response response = client.send(
        "/v1/chat/completions",
        dump_json(
            {{"model", model}, {"messages", messages}, {"max_tokens", 1}, {"temperature", 0}}));
    reply = parse_json(response.body, "its reply");
    if (response.status != 200) {
      const std::string refusal =
          "it refused a short chat: " + reply.at("error").at("message").get<std::string>();
      return response.status == 429 ? findings.warn("trial", refusal)
                                    : findings.fail("trial", refusal);
    }
  }
  const Json& report = reply.at("reprise");
  const std::uint64_t reused = report.at("reused");
  const std::string text = fmt::format("a second turn reused {} tokens after a first prompt of {}",
                                       reused, first_prompt);
  const Json& miss = report.at("miss");
  if (miss.is_null() && reused > 0) return findings.ok("trial", text);
  const std::string reason = miss.is_null() ? "" : miss.at("reason");
  const std::string fault = fmt::format("{} ({}); {}", text, reason, fix_for_miss(reason));
  // Under history.render = "template", a reply that is spelled anew costs only itself.
  reason == miss::name_of(miss::Reason::history_edited) && reused > 0
      ? findings.warn("trial", fault)
      : findings.fail("trial", fault);
}

/// Returns the chat models to try: those that are loaded, since a trial of another could swap them
/// out; or else the first.
std::vector<std::string> check_served_models(const Json& models, Findings& findings) {
  std::vector<std::string> loaded;
  std::vector<std::string> first;
  for (const Json& model : models) {
    const std::string name = model.at("id");
    if (model.at("state") == "failed") {
      findings.fail("model", fmt::format("{}: {}", name, model.at("error").get<std::string>()));
      continue;
    }
    findings.ok("server", fmt::format("it serves {} with {} tokens of context", name,
                                      model.at("context").get<std::uint64_t>()));
    if (model.at("kind") != "chat") continue;
    if (model.at("state") == "loaded") loaded.push_back(name);
    if (first.empty()) first = {name};
  }
  return loaded.empty() ? first : loaded;
}

void check_served_model(replaying::Client& client, const std::string& name, Findings& findings) {
  const Json before = read_health(client, name).value("cache", Json());
  if (!before.is_null()) check_recent_requests(before, findings);
  check_second_turn(client, name, findings);
  const Json after = read_health(client, name).value("cache", Json());
  if (after.is_null()) return;
  check_served_tiers((before.is_null() ? after : before).at("tiers"), after.at("tiers"), findings);
}

}  // namespace

void examine_server(const std::string& url, const std::string& api_key, Findings& findings,
                    Json& memory) {
  replaying::Client client(url, api_key);
  const Json health = read_health(client);
  try {
    const std::vector<std::string> names = check_served_models(health.at("models"), findings);
    memory = health.at("memory");
    check_served_memory(memory, findings);
    for (const std::string& name : names) check_served_model(client, name, findings);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("its answer is not one of Reprise ({}); check --url", error.what()));
  }
}

}  // namespace reprise
