#include "core/cli/check_command.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "core/cli/check/child.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {

int check_command(const Overrides& overrides, const CheckOptions& options) {
  const std::filesystem::path file = std::filesystem::absolute(options.plugin);
  if (!std::filesystem::is_regular_file(file)) {
    throw Error(
        fmt::format("{} is not a file; give the path of a plugin's .so", quote(options.plugin)));
  }
  Json rules = Json::array();
  std::map<std::string, std::size_t> counts;
  check::check_in_child(
      {file, overrides, std::chrono::seconds(options.timeout)}, [&](const check::Outcome& it) {
        ++counts[it.result];
        rules.push_back({{"rule", it.rule}, {"result", it.result}, {"detail", it.detail}});
        if (options.json) return;
        fmt::print("{:<8}{}{}{}\n", it.result == "broken" ? "BROKEN" : it.result, it.rule,
                   it.detail.empty() ? "" : ": ", printable(it.detail));
        std::fflush(stdout);
      });
  const bool is_untried = counts["ok"] <= check::kCommonRules;
  const bool passed = counts["broken"] == 0 && !is_untried;
  if (options.json) {
    fmt::print("{}\n",
               dump_json({{"plugin", file.string()}, {"passed", passed}, {"rules", rules}}, 2));
  } else {
    fmt::print("{}: {} ok, {} broken, {} skipped{}\n", printable(file.string()), counts["ok"],
               counts["broken"], counts["skipped"],
               is_untried && counts["broken"] == 0 ? "; none of its work was tried" : "");
  }
  return passed ? 0 : 1;
}

}  // namespace reprise
