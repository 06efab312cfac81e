// The rules of a KV quantizer that run the user's model, over a paragraph of English. Each throws
// Skipped if there is no model, or if the quantizer refuses it or has blocks that do not fit.
#pragma once

#include "core/cli/check/rules.hpp"

namespace reprise::check::kv {

/// Holds the model's own keys and values, layer by layer, to the bounds of made-up ones.
void model_rows_come_back(const Subject& subject);

/// Measures the mean KL divergence from the model with unrounded keys and values. The bound is
/// four times that with noise as large as the quantizer's rows may be off.
void model_loses_little(const Subject& subject);

}  // namespace reprise::check::kv
