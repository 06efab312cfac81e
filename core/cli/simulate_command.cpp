#include "core/cli/simulate_command.hpp"

#include <fmt/format.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/cli/simulate/optimum.hpp"
#include "core/cli/simulate/plot.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/engine/store/open.hpp"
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
        fmt::format(" {:>10} {:>10}  {}", format_size(read), format_size(written), name));
  }
  fmt::print("{:<12} {:>10} {:>8.1f}% {:>12}{}\n", result.policy, format_size(result.capacity),
             100 * result.hit_rate(), bound.reused - result.reused,
             join(moved, '\n' + std::string(46, ' ')));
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

/// The tiers are asked only what they are, and nothing in them is touched.
std::vector<TierStatus> tiers_of(Runtime& runtime) {
  std::vector<TierStatus> tiers;
  for (const std::string& name : runtime.settings.tiers) {
    const Tier::Traits traits = inspect_tier(runtime.plugins, name)->traits();
    tiers.push_back({name, traits.place, traits.durable, traits.in_memory, traits.capacity});
  }
  return tiers;
}

simulate::ModelShape shape_of(const SimulateOptions& options) {
  simulate::ModelShape model{
      .token_bytes = size_argument("--token-bytes", options.token_bytes, 1 << 30),
      .window = options.window};
  if (!options.state_bytes.empty()) {
    model.state_bytes = size_argument("--state-bytes", options.state_bytes, 1ULL << 40);
  }
  if ((options.window == 0) != options.window_bytes.empty()) {
    throw Error("--window and --window-bytes go together; give both or neither");
  }
  if (options.window > 0) {
    model.window_bytes = size_argument("--window-bytes", options.window_bytes, 1 << 30);
  }
  return model;
}

}  // namespace

int simulate_command(Runtime& runtime, const SimulateOptions& options) {
  const simulate::ModelShape model = shape_of(options);
  if (runtime.settings.tiers.empty())
    throw Error("there is no tier to simulate; name one in use.tiers");
  if (!(options.stagger >= 0 && options.stagger <= 1e6))
    throw Error("--stagger takes 0 to 1000000 seconds");
  std::set names(options.policies.begin(), options.policies.end());
  if (names.empty()) names = {runtime.settings.policy};
  std::map<std::string, std::unique_ptr<sdk::Rules>> policies;
  for (const std::string& name : names) policies[name] = open_policy(runtime.plugins, name);
  check_sizes(runtime);
  std::vector<TierStatus> tiers = tiers_of(runtime);
  names.insert(runtime.settings.tiers.begin(), runtime.settings.tiers.end());
  runtime.plugins.warn_of_unused_options(names);

  const simulate::Trace trace = simulate::read_traces(options.traces, options.stagger);
  const simulate::Optimum optimum(trace);
  const std::uint64_t page_bytes = cache::kPageTokens * model.token_bytes;
  const std::uint64_t whole =
      optimum.pages() * cache::kPageTokens * (model.token_bytes + model.window_bytes);
  Result bound{"unlimited", whole, trace.prompt_tokens,
               cache::kPageTokens * optimum.hits(optimum.pages())};
  bound.traffic = {{"", bound.reused * model.token_bytes, whole}};
  const std::set<std::uint64_t> capacities = capacities_of(options, whole);

  if (!options.json) {
    fmt::print("{} requests, {} prompt tokens, on a {} model{}\n", trace.requests.size(),
               trace.prompt_tokens, model.state_bytes > 0 ? "hybrid" : "dense",
               model.window > 0 ? fmt::format(" with a window of {}", model.window) : "");
    fmt::print("policy         capacity  hit rate      re-read       read    written  tier\n");
    print_result(bound, bound);
  }
  std::vector<Result> results;
  const auto add = [&](Json& rows, const Result& result) {
    rows.push_back(result_json(results.emplace_back(result), bound));
    if (!options.json) print_result(result, bound);
  };
  Json optima = Json::array();
  for (const std::uint64_t capacity : capacities) {
    tiers.back().capacity = capacity;
    std::uint64_t pages = 0;
    for (const TierStatus& tier : tiers) pages += tier.capacity / page_bytes;
    add(optima,
        {"optimum", capacity, trace.prompt_tokens, cache::kPageTokens * optimum.hits(pages)});
  }
  Json rows = Json::array();
  for (const auto& [name, policy] : policies) {
    for (const std::uint64_t capacity : capacities) {
      tiers.back().capacity = capacity;
      Result result = simulate::run(trace, model, *policy, tiers);
      result.policy = name;
      add(rows, result);
    }
  }
  if (options.json) {
    fmt::print("{}\n", dump_json({{"requests", trace.requests.size()},
                                  {"prompt_tokens", trace.prompt_tokens},
                                  {"unlimited", result_json(bound, bound)},
                                  {"optimum", optima},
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
