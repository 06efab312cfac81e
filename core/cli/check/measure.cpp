#include "core/cli/check/measure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/lib/base/error.hpp"

namespace reprise::check {
namespace {

std::mutex mutex;
std::vector<Measure> nearest;

}  // namespace

void require_within(const std::string& quantity, double figure, double bound,
                    const std::string& where) {
  const bool holds = figure <= bound;
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find(nearest, quantity, &Measure::quantity);
  if (known == nearest.end()) {
    nearest.push_back({quantity, figure, bound});
  } else if (!holds || known->bound == 0 || figure * known->bound > known->figure * bound) {
    *known = {quantity, figure, bound};
  }
  if (holds) return;
  throw Error(
      fmt::format("{}: the {} is {:.3g}, and {:.3g} is allowed", where, quantity, figure, bound));
}

std::vector<Measure> take_measures() {
  const std::lock_guard lock(mutex);
  return std::exchange(nearest, {});
}

}  // namespace reprise::check
