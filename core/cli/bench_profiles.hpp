// The command `reprise bench --against`.
#pragma once

#include "core/cli/bench.hpp"

namespace reprise {

/// `reprise bench --against`: one greedy completion through the whole engine, under two profiles in
/// the order A B B A, so that a drift in the machine's speed favours neither. The variables and
/// --set apply to both.
int bench_profiles(const Overrides& overrides, const BenchOptions& options);

}  // namespace reprise
