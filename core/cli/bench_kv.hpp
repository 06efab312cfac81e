// The command `reprise bench --kv`.
#pragma once

#include "core/cli/bench.hpp"

namespace reprise {

/// `reprise bench --kv`: each quantizer's bytes for a token, and how far it moves the model's
/// predictions from those with 16-bit keys and values.
int bench_kv(Runtime& runtime, const BenchOptions& options);

}  // namespace reprise
