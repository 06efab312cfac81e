// Llama's layers, which are also those of SmolVLM's text model and of Ministral.
#pragma once

#include <functional>

#include "settings.hpp"

namespace reprise::families {

/// Appends the embedding, all layers and the output head. See graph.h for `adjacent_pairs`.
inline sdk::Graph llama_layers(sdk::Decoder& model, bool adjacent_pairs,
                               const std::function<sdk::Value(sdk::Value)>& change_queries = {}) {
  sdk::Value x = model.embed();
  while (model.next_layer()) {
    auto heads = model.project_heads(model.norm(x, {"attn_norm", "input_layernorm"}));
    if (change_queries) heads.queries = change_queries(heads.queries);
    const sdk::Value attended = model.attend(heads, adjacent_pairs);
    x = model.add(x, model.linear(attended, {"attn_output", "self_attn.o_proj"}));
    x = model.add(x, feed_forward(model, model.norm(x, {"ffn_norm", "post_attention_layernorm"})));
  }
  return model.finish(x);
}

}  // namespace reprise::families
