#include "core/cli/cache_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "core/cli/cache_maintenance.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/quantity.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

using State = SurveyedBlob::State;
using Blobs = std::vector<SurveyedBlob>;
using Tally = Pruned::Tally;

/// One tier's part of the output, in both forms.
struct TierReport {
  Json json;
  std::vector<std::string> lines;
  bool has_failed = false;

  void add(const char* name, const char* label, const Tally& tally, bool even_if_empty = false) {
    json[name] = {{"blobs", tally.blobs}, {"bytes", tally.bytes}};
    if (tally.blobs == 0 && !even_if_empty) return;
    lines.push_back(fmt::format("{}: {} blob{}, {}", label, tally.blobs,
                                tally.blobs == 1 ? "" : "s", format_size(tally.bytes)));
  }
};

std::string format_age(double seconds) {
  for (const auto& [unit, length] : {std::pair("d", 86400), {"h", 3600}, {"m", 60}}) {
    if (seconds >= 2 * length) return fmt::format("{:.0f}{}", seconds / length, unit);
  }
  return fmt::format("{:.0f}s", seconds);
}

void add_states(const Blobs& blobs, TierReport& report) {
  std::map<State, Tally> tallies;
  for (const SurveyedBlob& blob : blobs) {
    ++tallies[blob.state].blobs;
    tallies[blob.state].bytes += blob.bytes;
  }
  report.add("sound", "sound", tallies[State::sound], true);
  report.add("orphaned", "orphaned, which `reprise cache prune` removes", tallies[State::orphaned]);
  report.add("damaged", "damaged, which `reprise cache prune` removes", tallies[State::damaged]);
  report.add("unreadable", "unreadable", tallies[State::unreadable]);
  report.add("newer_format", "in a newer release's format, left untouched",
             tallies[State::newer_format]);
}

void list(Tier& tier, TierReport& report) {
  struct Model {
    std::array<std::uint64_t, 3> of_kind{};
    std::uint64_t tokens = 0;
    std::uint64_t bytes = 0;
    double last_used = 0;
  };
  const Blobs blobs = survey(tier, Depth::headers);
  std::map<std::pair<std::string, std::string>, Model> models;  // By name and owner.
  for (const SurveyedBlob& blob : blobs) {
    if (!blob.has_info()) continue;
    Model& model = models[{blob.info.model, blob.info.owner}];
    ++model.of_kind.at(static_cast<std::size_t>(blob.info.kind));
    if (blob.info.kind == BlobInfo::Kind::page && !blob.info.is_window_page)
      model.tokens += blob.info.tokens;
    model.bytes += blob.bytes;
    model.last_used = std::max(model.last_used, blob.last_used);
  }
  std::size_t owner_width = std::string_view("owner").size();
  for (const auto& entry : models) owner_width = std::max(owner_width, entry.first.second.size());
  const auto add_row = [&](const auto&... cells) {
    report.lines.push_back(
        fmt::format(fmt::runtime("{0:>7} {1:>14} {2:>8} {3:>10} {4:>10} {5:>7}  {6:<{8}}  {7}"),
                    cells..., owner_width));
  };
  if (!models.empty()) {
    add_row("pages", "resume points", "records", "tokens", "size", "unused", "owner", "model");
  }
  report.json["models"] = Json::array();
  for (const auto& [names, model] : models) {
    const auto& [name, owner] = names;
    const auto [pages, points, records] = model.of_kind;
    const double age = std::max(seconds_since_1970() - model.last_used, 0.0);
    add_row(pages, points, records, model.tokens, format_size(model.bytes), format_age(age), owner,
            name);
    report.json["models"].push_back({{"model", name},
                                     {"owner", owner},
                                     {"pages", pages},
                                     {"resume_points", points},
                                     {"records", records},
                                     {"tokens", model.tokens},
                                     {"bytes", model.bytes},
                                     {"unused_seconds", static_cast<std::uint64_t>(age)}});
  }
  add_states(blobs, report);
}

void verify(Tier& tier, TierReport& report) {
  const Blobs blobs = survey(tier, Depth::payloads);
  report.json["faults"] = Json::array();
  for (const SurveyedBlob& blob : blobs) {
    if (blob.fault.empty()) continue;
    report.has_failed = true;
    report.json["faults"].push_back({{"key", to_hex(blob.info.key)}, {"fault", blob.fault}});
    report.lines.push_back(to_hex(blob.info.key) + ": " + blob.fault);
  }
  add_states(blobs, report);
}

void prune(Tier& tier, const sdk::Rules& policy, const PruneRules& rules, TierReport& report) {
  const auto is_covered = [&](const auto& blob) {
    return blob.has_info() && rules.covers(blob.info);
  };
  if ((rules.model || rules.owner) &&
      std::ranges::none_of(survey(tier, Depth::headers), is_covered)) {
    std::vector<std::string> names;
    if (rules.model) names.push_back(quote(*rules.model));
    if (rules.owner) names.push_back("the owner " + quote(*rules.owner));
    log::warning(fmt::format(
        "the {} tier holds nothing of {}; `reprise cache ls` names its models and owners",
        tier.traits().name, join(names, " and ")));
  }
  const Pruned pruned = reprise::prune(tier, policy, rules);
  report.add("damaged", "removed as damaged", pruned.damaged);
  report.add("orphaned", "removed as orphaned", pruned.orphaned);
  report.add("selected", "removed as asked", pruned.selected);
  report.add("left", "left", pruned.left, true);
}

double seconds_of(const std::string& age) {
  const auto time = parse_duration(age);
  // A bare 7 would mean seconds, and remove all that was meant to stay for a week.
  if (!time || std::isalpha(static_cast<unsigned char>(age.back())) == 0) {
    throw Error(R"(--older-than must be a time such as "30m", "12h" or "7d", not )" + quote(age));
  }
  return std::chrono::duration<double>(*time).count();
}

PruneRules rules_of(const CacheCommand& command) {
  if (command.all && (command.older_than || command.max_size)) {
    throw Error("--all leaves nothing for --older-than or --max-size to choose; drop one of them");
  }
  PruneRules rules{.model = command.model, .owner = command.owner};
  rules.all =
      command.all || ((command.model || command.owner) && !command.older_than && !command.max_size);
  if (command.older_than)
    rules.unused_since = seconds_since_1970() - seconds_of(*command.older_than);
  if (command.max_size) {
    rules.max_bytes = parse_size(*command.max_size);
    if (!rules.max_bytes) {
      throw Error(R"(--max-size must be a size such as "8G", not )" + quote(*command.max_size));
    }
  }
  return rules;
}

}  // namespace

int run_cache_command(PluginRegistry& plugins, const std::vector<std::string>& tiers,
                      const std::string& policy, const CacheCommand& command) {
  const PruneRules rules = rules_of(command);
  Json all = Json::array();
  bool has_failed = false;
  for (const std::string& name : tiers) {
    const std::unique_ptr<Tier> tier = inspect_tier(plugins, name);
    const Tier::Traits traits = tier->traits();
    if (!traits.durable) continue;
    TierReport report{{{"name", name}, {"place", traits.place}}};
    if (command.action == CacheCommand::Action::ls) list(*tier, report);
    if (command.action == CacheCommand::Action::verify) verify(*tier, report);
    if (command.action == CacheCommand::Action::prune) {
      prune(*tier, *open_policy(plugins, policy), rules, report);
    }
    has_failed |= report.has_failed;
    all.push_back(std::move(report.json));
    if (command.json) continue;
    fmt::print("{}: {}\n", name, printable(traits.place));
    for (const std::string& line : report.lines) fmt::print("  {}\n", printable(line));
  }
  if (command.json) {
    fmt::print("{}\n", dump_json({{"tiers", all}}, 2));
  } else if (all.empty()) {
    fmt::print("No tier in use.tiers outlives a server.\n");
  }
  return has_failed ? 1 : 0;
}

}  // namespace reprise
