#include "core/cli/simulate_command.hpp"

#include <fmt/format.h>
#include <reprise/policy.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "core/cli/simulate/plot.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/quantity.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

using simulate::Result;

std::uint64_t size_argument(const char* flag, const std::string& text, std::uint64_t most) {
  const std::uint64_t bytes = parse_size(text).value_or(0);
  if (bytes > 0 && bytes <= most) return bytes;
  throw Error(fmt::format("{} takes a size such as 8G or 128K, above 0 and up to {}, not {}", flag,
                          format_size(most), quote(text)));
}

std::set<std::uint64_t> capacities_of(const SimulateOptions& options, std::uint64_t whole) {
  std::set<std::uint64_t> capacities;
  for (const std::string& text : options.capacities)
    capacities.insert(size_argument("--capacity", text, 1ULL << 50));
  if (!capacities.empty()) return capacities;
  return {whole / 16, whole / 8, whole / 4, whole / 2};
}

Json result_json(const Result& result, const Result& bound) {
  Json tiers = Json::array();
  for (const auto& [name, read, written] : result.traffic) {
    tiers.push_back({{"name", name}, {"bytes_read", read}, {"bytes_written", written}});
  }
  return {{"policy", result.policy},
          {"capacity", result.capacity},
          {"hit_rate", result.hit_rate()},
          {"reused", result.reused},
          {"reread", bound.reused - result.reused},
          {"tiers", tiers}};
}

void print_result(const Result& result, const Result& bound) {
  std::vector<std::string> moved;
  moved.reserve(result.traffic.size());
  for (const auto& [name, read, written] : result.traffic) {
    moved.push_back(
        fmt::format("{:>10} {:>10}  {}", format_size(read), format_size(written), name));
  }
  fmt::print("{:<12} {:>10} {:>8.1f}% {:>12} {}\n", result.policy, format_size(result.capacity),
             100 * result.hit_rate(), bound.reused - result.reused,
             join(moved, '\n' + std::string(47, ' ')));
  std::fflush(stdout);
}

/// Without a model there is no automatic size, and --capacity takes the place of the last tier's.
void check_sizes(const Runtime& runtime) {
  const std::vector<std::string>& tiers = runtime.settings.tiers;
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    if (std::ranges::count(tiers, plugin->name()) == 0) continue;
    for (const LoadedPlugin::Option& option : plugin->options()) {
      const std::string& key = option.setting.key;
      if (!key.ends_with(".size")) continue;
      if (plugin->name() != tiers.back()) {
        if (option.text == "auto")
          throw Error(key + " cannot be automatic without a model; set it");
      } else if (!option.is_default) {
        log::warning(key + " has no effect here; --capacity sizes the last tier");
      }
    }
  }
}

}  // namespace

int simulate_command(Runtime& runtime, const SimulateOptions& options) {
  simulate::Setup setup{
      .tiers = runtime.settings.tiers,
      .token_bytes = size_argument("--token-bytes", options.token_bytes, 1 << 30)};
  if (setup.tiers.empty()) throw Error("there is no tier to simulate; name one in use.tiers");
  if (!(options.stagger >= 0 && options.stagger <= 1e6))
    throw Error("--stagger takes 0 to 1000000 seconds");
  std::set policies(options.policies.begin(), options.policies.end());
  if (policies.empty()) policies = {runtime.settings.policy};
  for (const std::string& name : policies) runtime.plugins.find(name, REPRISE_POLICY_INTERFACE);
  check_sizes(runtime);
  std::set used = policies;
  used.insert(setup.tiers.begin(), setup.tiers.end());
  runtime.plugins.warn_of_unused_options(used);
  const auto requests = simulate::read_traces(options.traces, options.stagger);
  const Result bound = simulate::unlimited(requests, setup.token_bytes);
  const std::set<std::uint64_t> capacities = capacities_of(options, bound.capacity);

  if (!options.json) {
    fmt::print("{} requests, {} prompt tokens, on a dense model\n", requests.size(),
               bound.prompt_tokens);
    fmt::print("policy         capacity  hit rate      re-read       read    written  tier\n");
    print_result(bound, bound);
  }
  std::vector<Result> results;
  Json rows = Json::array();
  for (const std::string& policy : policies) {
    for (const std::uint64_t capacity : capacities) {
      setup.policy = policy;
      setup.capacity = capacity;
      rows.push_back(
          result_json(results.emplace_back(run(requests, runtime.plugins, setup)), bound));
      if (!options.json) print_result(results.back(), bound);
    }
  }
  if (options.json) {
    fmt::print("{}\n", dump_json({{"requests", requests.size()},
                                  {"prompt_tokens", bound.prompt_tokens},
                                  {"unlimited", result_json(bound, bound)},
                                  {"results", rows}},
                                 2));
  }
  if (!options.plot.empty() &&
      !(std::ofstream(options.plot) << simulate::plot(results, bound) << std::flush)) {
    throw Error(
        fmt::format("cannot write {}; give --plot another path", quote(options.plot.string())));
  }
  return 0;
}

}  // namespace reprise
