// Qwen4's n-gram block: rows that the latest tokens pick from a vast table gate a value into each
// residual stream.
#pragma once

#include <reprise/image_processor.h>

#include <reprise/decoder.hpp>

namespace reprise::families {

/// Whether the present layer has one. A folder counts layers from 1.
inline bool has_ngrams(const sdk::Decoder& model) {
  const sdk::Checkpoint& settings = model.checkpoint();
  const sdk::Name name{"ple.layers", "ple_layer_ids"};
  const std::vector<double> layers = settings.numbers(name);
  if (settings.is_gguf() && layers.size() > 1) settings.unsupported(name, "several layers");
  return std::ranges::count(layers, model.layer() + (settings.is_gguf() ? 0 : 1)) > 0;
}

/// A folder has it in shards.
inline std::vector<sdk::Tensor> ngram_tables(const sdk::Decoder& model) {
  if (model.checkpoint().is_gguf())
    return {model.checkpoint().tensor({"per_layer_token_embd.weight", ""})};
  const sdk::Name table{"", "ple.ple_embedding.ngram_embedding"};
  if (model.has_tensor(table + ".weight")) return {model.weight(table)};
  std::vector<sdk::Tensor> shards;
  const std::uint32_t count = model.checkpoint().count({"", "split_ngram_parts"}, 512);
  while (shards.size() < count)
    shards.push_back(model.weight(table + ".shard_" + std::to_string(shards.size())));
  return shards;
}

/// Heads come in equal groups, which hash the latest two tokens, the latest three, and so on.
inline sdk::Value ngram_embedding(sdk::Decoder& model) {
  const sdk::Checkpoint& settings = model.checkpoint();
  // A folder has these as tensors of integers.
  const sdk::Checkpoint stored = settings.within(
      model.top().hugging_face + "layers." + std::to_string(model.layer()) + ".ple.ple_embedding.");
  const auto required = [](const sdk::Checkpoint& from, const sdk::Name& name) {
    std::vector<double> found = from.numbers(name);
    if (found.empty()) from.refuse(name, "is missing");
    return found;
  };
  sdk::Attributes attributes{
      {"multipliers", required(stored, {"ple.layer_multipliers", "layer_multipliers"})},
      {"moduli", required(stored, {"ple.head_vocab_sizes", "ngram_heads_vocab_sizes"})},
      {"offsets", required(stored, {"ple.head_offsets", "ngram_heads_offsets"})},
      {"end", {required(settings, {"ple.eos_token_id", "eos_token_id"})[0]}}};
  const std::uint32_t group = settings.count({"ple.heads_per_ngram", "heads_per_ngram"}, 8);
  for (std::size_t head = 0; head < attributes["moduli"].size(); ++head) {
    const std::size_t length = 2 + head / group;
    attributes["lengths"].push_back(static_cast<double>(length));
  }
  const auto picture = model.graph().attributes.find(REPRISE_PICTURE_TOKEN);
  const sdk::Value token =
      model.append({"token",
                    {},
                    {},
                    {{"stand_in", picture != model.graph().attributes.end() ? picture->second
                                                                            : attributes["end"]}}});
  const sdk::Value ids = model.recent(token, static_cast<double>(attributes["multipliers"].size()));
  return model.append({"ngram_embed", {ids}, ngram_tables(model), std::move(attributes)});
}

/// Returns what is added to the streams.
inline sdk::Value ngram_block(sdk::Decoder& model, sdk::Value streams) {
  const sdk::Value rows = ngram_embedding(model);
  const sdk::Value key = model.linear(rows, {"ple_key", "ple.key_proj"});
  const sdk::Value value = model.linear(rows, {"ple_value", "ple.value_proj"});
  const double width = model.width(value);
  const auto norm = [&](sdk::Value x, const std::string& name) {
    return model.grouped_norm(x, {"ple_norm_" + name, "ple.norm_" + name}, width);
  };
  const sdk::Value match =
      model.append({"dot", {norm(key, "key"), norm(streams, "query")}, {}, {{"run", {width}}}});
  const sdk::Value gate = model.sigmoid(model.append(
      {"signed_root", {model.scale(match, 1 / std::sqrt(width))}, {}, {{"least", {1e-6}}}}));
  const sdk::Value gated = model.mul(gate, model.repeat(value, model.width(gate)));
  const double dilation = model.checkpoint().count({"ple.ngram_size", "ngram_size"}, 3);
  return model.add(gated, model.append({"convolution",
                                        {norm(gated, "conv")},
                                        {model.weight({"ple_conv1d", "ple.conv1d"})},
                                        {{"dilation", {dilation}}}}));
}

}  // namespace reprise::families
