#include "core/cli/check_command.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "core/cli/check/child.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

Json json_of(const check::Outcome& outcome) {
  Json measures = Json::array();
  for (const check::Measure& it : outcome.measures)
    measures.push_back({{"quantity", it.quantity}, {"figure", it.figure}, {"bound", it.bound}});
  return {{"rule", outcome.rule},
          {"result", outcome.result},
          {"detail", outcome.detail},
          {"measures", measures}};
}

/// The reason for a broken rule has the figure that broke it.
std::string line_of(const check::Outcome& outcome) {
  const bool is_broken = outcome.result == "broken";
  std::vector<std::string> parts;
  for (const check::Measure& it : outcome.measures) {
    if (is_broken) break;
    parts.push_back(fmt::format("{} {:.3g} (bound {:.3g})", it.quantity, it.figure, it.bound));
  }
  if (!outcome.detail.empty()) parts.push_back(outcome.detail);
  return fmt::format("{:<8}{}{}{}", is_broken ? "BROKEN" : outcome.result, outcome.rule,
                     parts.empty() ? "" : ": ", printable(join(parts)));
}

}  // namespace

int check_command(const Overrides& overrides, const CheckOptions& options) {
  const std::filesystem::path file = std::filesystem::absolute(options.plugin);
  if (!std::filesystem::is_regular_file(file)) {
    throw Error(
        fmt::format("{} is not a file; give the path of a plugin's .so", quote(options.plugin)));
  }
  const check::ChildOptions wanted{file, overrides, std::chrono::seconds(options.timeout),
                                   options.only};
  if (options.child) check::try_rules(wanted, *options.child);
  Json rules = Json::array();
  std::map<std::string, std::size_t> counts;
  std::size_t lack_a_model = 0;
  check::check_in_child(wanted, [&](const check::Outcome& it) {
    ++counts[it.result];
    if (it.result == "skipped" && it.detail.find("--model") != it.detail.npos) ++lack_a_model;
    rules.push_back(json_of(it));
    if (options.json) return;
    fmt::print("{}\n", line_of(it));
    std::fflush(stdout);
  });
  const bool is_untried = counts["ok"] <= check::kCommonRules;
  const bool passed = counts["broken"] == 0 && !is_untried;
  std::string caveat;
  if (is_untried && counts["broken"] == 0) {
    caveat = "none of its work was tried";
  } else if (passed && lack_a_model > counts["ok"] - check::kCommonRules) {
    caveat = "next to none of its work was tried; add --model";
  }
  if (options.json) {
    fmt::print(
        "{}\n",
        dump_json(
            {{"plugin", file.string()}, {"passed", passed}, {"caveat", caveat}, {"rules", rules}},
            2));
  } else {
    fmt::print("{}: {} ok, {} broken, {} skipped{}\n", printable(file.string()), counts["ok"],
               counts["broken"], counts["skipped"], caveat.empty() ? "" : "; " + caveat);
  }
  return passed ? 0 : 1;
}

}  // namespace reprise
