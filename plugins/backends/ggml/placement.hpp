// Decides what stays on the CPU.
#pragma once

#include "layout.hpp"

namespace reprise::ggml {

/// Nodes that are code or read the disk always do: custom and ngram_embed.
///
/// Then whatever the card has no kernel for; attention and recurrence only if the options allow,
/// and otherwise it throws. Last, until the rest fits with `kv_room` tokens: an embedding table
/// that is not also the head, experts, and whole layers, from the first layer on. Experts go with
/// all that lies between them and their mix, and a layer's matrices with the nodes around them, so
/// that each such run costs one trip over the bus and back.
///
/// The host asks about many contexts and expects one size of weights, so the limits' context and
/// pool play no part. A node whose matrices `lender` holds ends up where those are.
Placement place(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits,
                const Weights* lender = nullptr);

/// Whether ggml's CPU backend gets any node, beyond copies.
bool leaves_work_to_ggml(const sdk::Graph& graph, const Placement& placement);

}  // namespace reprise::ggml
