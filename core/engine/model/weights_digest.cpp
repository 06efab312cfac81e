#include "core/engine/model/weights_digest.hpp"

#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <new>
#include <vector>

#include "core/engine/model/digest_memo.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise {
namespace {

/// Some file systems keep times in steps of two seconds; within one, a second change leaves no
/// trace.
constexpr std::chrono::seconds kClockStep(2);
constexpr std::uint64_t kBytesAtOnce = 256 << 10;

/// Which bytes of which files, as they are now.
Key files_key(const ModelGraph& graph) {
  KeyBuilder key("weight files");
  for (const auto& [name, tensor] : graph.tensors()) {
    const FileStamp stamp = stamp_of(*tensor.stored().file);
    key.number(stamp.device).number(stamp.inode).number(stamp.size);
    key.number(stamp.modified.count()).number(stamp.changed.count());
    key.number(tensor.stored().offset).number(tensor.stored_bytes());
  }
  return key.finish();
}

/// Clients cannot choose the weights, so this hash need not resist a forger.
Key content_key(const ModelGraph& graph) {
  log::debug("reading the weights for their digest");
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  if (!hash) throw std::bad_alloc();
  XXH3_128bits_reset(hash.get());
  std::vector<std::byte> piece(kBytesAtOnce);
  for (const auto& [name, tensor] : graph.tensors()) {
    for (std::uint64_t done = 0; done < tensor.stored_bytes(); done += kBytesAtOnce) {
      const std::uint64_t count = std::min(kBytesAtOnce, tensor.stored_bytes() - done);
      tensor.stored().file->read(tensor.stored().offset + done, count, piece.data());
      XXH3_128bits_update(hash.get(), piece.data(), count);
    }
  }
  const XXH128_hash_t sum = XXH3_128bits_digest(hash.get());
  return KeyBuilder("weight content").number(sum.high64).number(sum.low64).finish();
}

template <class Range>
void add_list(KeyBuilder& key, const Range& values) {
  key.number(values.size()).bytes(std::as_bytes(std::span(values)));
}

/// Code cannot be digested, so a custom op is known by what it makes of one fixed row.
std::vector<float> sample_output(const sdk::Graph& graph, const sdk::Node& node) {
  std::vector<std::vector<float>> rows(node.inputs.size());
  std::vector<const float*> inputs(rows.size());
  for (std::size_t input = 0; input < rows.size(); ++input) {
    for (std::uint32_t i = 0; i < graph.input_width(node, input); ++i) {
      rows[input].push_back(static_cast<float>((i + 5 * input) * 37 % 64) / 8 - 3.9375F);
    }
    inputs[input] = rows[input].data();
  }
  std::vector<float> output(node.width);
  node.function(inputs.data(), output.data());
  return output;
}

void add_node(KeyBuilder& key, const sdk::Graph& graph, const sdk::Node& node) {
  key.text(node.op).number(node.width).number(node.layer);
  add_list(key, node.inputs);
  key.number(node.weights.size());
  for (const sdk::Tensor& weight : node.weights) key.text(weight.name());
  key.number(node.attributes.size());
  for (const auto& [name, values] : node.attributes) add_list(key.text(name), values);
  if (node.function) add_list(key, sample_output(graph, node));
}

}  // namespace

WeightsDigest::WeightsDigest(const ModelGraph& graph, std::chrono::system_clock::time_point now)
    : graph_(graph), files_(files_key(graph)) {
  for (const auto& [name, tensor] : graph.tensors()) {
    if (stamp_of(*tensor.stored().file).changed + kClockStep >= now.time_since_epoch())
      settled_ = false;
  }
}

Key WeightsDigest::finish(const std::filesystem::path& memo) const {
  const std::optional<Key> recalled = recall_digest(memo, files_);
  const Key content = recalled ? *recalled : content_key(graph_);
  if (files_key(graph_) != files_) {
    throw Error(
        "the model's files changed while they were read; start again once they are complete");
  }
  if (!recalled && settled_) remember_digest(memo, files_, content);

  KeyBuilder key("weights");
  key.key(content).number(graph_.tensors().size());
  for (const auto& [name, tensor] : graph_.tensors()) {
    key.text(name).number(tensor.stored().type).number(tensor.view()->type);
    add_list(key, tensor.stored().shape);
    if (tensor.view()->type != tensor.stored().type) key.number(HeldTensor::kQuantizerRevision);
  }
  for (const sdk::Node& node : graph_.graph().nodes) add_node(key, graph_.graph(), node);
  return key.finish();
}

}  // namespace reprise
