// The plot of `reprise simulate --plot`.
#pragma once

#include <span>
#include <string>

#include "core/cli/simulate/simulation.hpp"

namespace reprise::simulate {

/// An SVG of hit rate against capacity: a line for each policy, under the bound. A policy's results
/// are neighbours, in rising capacity.
std::string plot(std::span<const Result> results, const Result& bound);

}  // namespace reprise::simulate
