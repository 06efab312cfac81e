// Decides what stays on the CPU.
#pragma once

#include "layout.hpp"

namespace reprise::ggml {

/// An ngram_embed node always does, and holds nothing there.
///
/// Then whatever the card has no kernel for; attention and recurrence only if the options allow,
/// and otherwise it throws. Last, until the rest fits with `kv_room` tokens: an embedding table
/// that is not also the head, experts, and whole layers, from the first layer on.
///
/// The host asks about many contexts and expects one size of weights, so the limits' context and
/// pool play no part.
Placement place(const Device& device, const sdk::Graph& graph, const sdk::Limits& limits);

}  // namespace reprise::ggml
