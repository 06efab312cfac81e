// A multi-token head in a GGUF file of its own. The converter writes it as the layers after the
// model's last, with all of the model's keys, and copies of its embeddings, last norm and output.
#pragma once

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// Says whether a GGUF file has the tensors of a multi-token head.
bool holds_head(const Checkpoint& checkpoint);

/// Returns `model` as it would be had it been converted with its head inside. The copies in `head`
/// are left out, so that they take no memory. Throws Error unless `head` is this model's: it must
/// have the same architecture, width, number of layers and tokens, and the same last norm.
Checkpoint with_head(Checkpoint model, const Checkpoint& head);

}  // namespace reprise
