// Figures that a rule measures, which the report prints beside their bounds.
#pragma once

#include <string>
#include <vector>

namespace reprise::check {

struct Measure {
  std::string quantity;  ///< A word or two, such as "error".
  double figure = 0;
  double bound = 0;
};

/// Breaks the running rule unless `figure` is at most `bound`, which one that is not a number never
/// is. `where` names the case in the reason. Any thread may call it.
void require_within(const std::string& quantity, double figure, double bound,
                    const std::string& where);

/// Returns, for each quantity since the last call, the measure that came nearest to its bound or
/// went furthest past it.
std::vector<Measure> take_measures();

}  // namespace reprise::check
