// Small graphs over seeded weights in memory, for checks of backends.
#pragma once

#include <cstring>
#include <deque>
#include <random>
#include <reprise/backend.hpp>
#include <reprise/ops.hpp>
#include <vector>

namespace reprise::check {

class MemoryTensor {
 public:
  MemoryTensor(reprise_type type, std::vector<std::uint64_t> shape, const char* name = "generated")
      : shape_(std::move(shape)) {
    view_ = {sizeof view_,  name, type, static_cast<std::uint32_t>(shape_.size()),
             shape_.data(), this, read};
    bytes.resize(tensor().rows() * tensor().row_bytes());
  }
  MemoryTensor(const MemoryTensor&) = delete;
  MemoryTensor& operator=(const MemoryTensor&) = delete;

  sdk::Tensor tensor() const { return sdk::Tensor(&view_); }

  template <class Value>
  void put(std::size_t offset, Value value) {
    std::memcpy(bytes.data() + offset, &value, sizeof value);
  }

  /// IQ1_M keeps its f16 scale in the highest nibbles of a block's last four words.
  void put_iq1_m_scale(std::size_t block, std::uint16_t half) {
    for (std::size_t i = 0; i < 4; ++i) {
      std::uint8_t& byte = bytes[block + 49 + 2 * i];
      byte = (byte & 15) | ((half >> (4 * i)) & 15) << 4;
    }
  }

  /// Values of about `size`. Any bits make a valid quantized block, once its scales are sane. If
  /// those are `even`, no block is far larger than another, which would magnify a model's rounding.
  void randomize(std::mt19937& random, float size, bool even = false) {
    std::normal_distribution<float> normal(0, size);
    for (auto& byte : bytes) byte = static_cast<std::uint8_t>(random());
    const reprise_type type = view_.type;
    for (std::size_t at = 0; at < bytes.size(); at += tensor().type().block_bytes) {
      float value = normal(random);
      if (even && !tensor().type().is_float())
        value = std::copysign(0.7F * size, value) + value / 3;
      if (type == REPRISE_F32) put(at, value);
      if (type == REPRISE_F16) put(at, sdk::to_f16(value));
      if (type == REPRISE_BF16) put<std::uint16_t>(at, std::bit_cast<std::uint32_t>(value) >> 16);
      if (type == REPRISE_Q8_0) put(at, sdk::to_f16(value / 74));
      if (type == REPRISE_Q4_0) put(at, sdk::to_f16(value / 5));
      if (type == REPRISE_Q5_0) put(at, sdk::to_f16(value / 9));
      if (type == REPRISE_IQ4_NL) put(at, sdk::to_f16(value / 70));
      if (type == REPRISE_IQ4_XS) put(at, sdk::to_f16(value / 1300));
      if (type == REPRISE_IQ3_XXS || type == REPRISE_IQ3_S) put(at, sdk::to_f16(value / 150));
      if (type == REPRISE_IQ2_S || type == REPRISE_IQ2_XS || type == REPRISE_IQ2_XXS)
        put(at, sdk::to_f16(value / 55));
      if (type == REPRISE_IQ1_S) put(at, sdk::to_f16(value / 7));
      if (type == REPRISE_IQ1_M) put_iq1_m_scale(at, sdk::to_f16(value / 7));
      if (type == REPRISE_Q2_0) put(at, sdk::to_f16(value / 1.2F));
      if (type == REPRISE_MXFP4) bytes[at] = (std::bit_cast<std::uint32_t>(value / 2) >> 23) & 0xFF;
      if (type == REPRISE_Q3_K) put(at + 108, sdk::to_f16(value / 43));
      if (type == REPRISE_Q2_K || type == REPRISE_Q4_1) {
        put(at + (type == REPRISE_Q2_K ? 80 : 0), sdk::to_f16(value / 10));
        put(at + (type == REPRISE_Q2_K ? 82 : 2), sdk::to_f16(value / 7));
      }
      if (type == REPRISE_Q6_K) put(at + 208, sdk::to_f16(value / 1400));
      if (type == REPRISE_Q5_1 || type == REPRISE_Q4_K || type == REPRISE_Q5_K) {
        put(at, sdk::to_f16(value / (type == REPRISE_Q5_1 ? 9 : 300)));
        put(at + 2, sdk::to_f16(value * (type == REPRISE_Q5_1 ? -1.7F : 0.03F)));
      }
    }
  }

  std::vector<std::uint8_t> bytes;

 private:
  static reprise_status read(const reprise_tensor* view, std::uint64_t first, std::uint64_t count,
                             void* destination, reprise_error* /*error*/) {
    const auto& self = *static_cast<const MemoryTensor*>(view->context);
    const std::size_t row = self.tensor().row_bytes();
    std::memcpy(destination, self.bytes.data() + first * row, count * row);
    return REPRISE_OK;
  }

  std::vector<std::uint64_t> shape_;
  reprise_tensor view_{};
};

struct ModelShape {
  reprise_type type = REPRISE_F32;
  std::uint32_t width = 64;
  std::uint32_t heads = 3;
  std::uint32_t key_heads = 1;
  std::uint32_t head_size = 32;
  std::uint32_t vocabulary = 77;
  std::uint32_t layers = 2;
  std::uint32_t delta_layers = 0;  ///< They come first.
  std::uint32_t experts = 0;       ///< Three are chosen.
  /// Unless 0, even layers have this window, and sinks. Two layers are added, which read the keys
  /// and values of the last two.
  std::uint32_t window = 0;
  bool latent = false;  ///< Odd layers have latent attention.
  /// Unless 0, odd layers attend to so many selected blocks of 4. Their index is recurrent.
  std::uint32_t blocks = 0;
};

/// A decoder that uses every op that has a state, and their options.
class RandomModel {
 public:
  explicit RandomModel(const ModelShape& shape, unsigned seed = 1) : shape_(shape), random_(seed) {
    const sdk::Tensor table = tensor(shape.type, {shape.vocabulary, shape.width}, 0.3F);
    sdk::Value x = add({"embed", {}, {table}});
    for (std::uint32_t layer = 0; layer < shape.delta_layers; ++layer) {
      x = add({"add", {x, linear(delta_net(norm(x, shape.width), layer), shape.width)}});
    }
    for (std::uint32_t layer = 0; layer < shape.layers + (shape.window > 0 ? 2 : 0); ++layer) {
      x = add({"add", {x, linear(attention(norm(x, shape.width), layer), shape.width)}});
      const sdk::Value normed = norm(x, shape.width);
      if (shape.experts > 0) x = add({"add", {x, mixture(normed, layer)}});
      const sdk::Value gated =
          add({"swiglu", {linear(normed, 2 * shape.width), linear(normed, 2 * shape.width)}});
      x = add({"add", {x, linear(gated, shape.width)}});
    }
    add({"matmul", {norm(x, shape.width)}, {table}});
  }

  std::vector<std::int32_t> tokens(std::size_t count) {
    std::vector<std::int32_t> drawn(count);
    for (auto& token : drawn) token = static_cast<std::int32_t>(random_() % shape_.vocabulary);
    return drawn;
  }

  sdk::Graph graph{{}, 4096};

 private:
  sdk::Value add(sdk::Node node) { return sdk::append(graph, std::move(node)); }

  sdk::Tensor tensor(reprise_type type, std::vector<std::uint64_t> shape, float size) {
    tensors_.emplace_back(type, std::move(shape)).randomize(random_, size);
    return tensors_.back().tensor();
  }

  sdk::Value norm(sdk::Value x, std::uint32_t run) {
    return add({"rms_norm", {x}, {tensor(REPRISE_F32, {run}, 1)}, {{"epsilon", {1e-5}}}});
  }

  sdk::Value linear(sdk::Value x, std::uint32_t rows, bool bias = false) {
    const std::uint32_t columns = graph.nodes[x].width;
    sdk::Node node{
        "matmul", {x}, {tensor(shape_.type, {rows, columns}, 1 / std::sqrt(1.0F * columns))}};
    if (bias) node.weights.push_back(tensor(REPRISE_F32, {rows}, 0.3F));
    return add(std::move(node));
  }

  /// Odd layers have a matrix for each expert, and do not normalize.
  sdk::Value mixture(sdk::Value x, std::uint32_t layer) {
    const bool odd = layer % 2 == 1;
    const sdk::Value route = add({"route",
                                  {linear(x, shape_.experts)},
                                  {},
                                  {{"count", {3}}, {"normalize", {odd ? 0.0 : 1.0}}}});
    const auto product = [&](sdk::Value input) {
      sdk::Node node{"indexed_matmul", {input, route}};
      std::vector<std::uint64_t> shape = {shape_.width, shape_.width};
      if (!odd) shape.insert(shape.begin(), shape_.experts);
      for (std::uint32_t i = 0; i < (odd ? shape_.experts : 1); ++i) {
        node.weights.push_back(tensor(shape_.type, shape, 1 / std::sqrt(1.0F * shape_.width)));
      }
      return add(std::move(node));
    };
    const sdk::Value mixed =
        add({"mix", {product(add({"swiglu", {product(x), product(x)}})), route}});
    return add({"sigmoid_gate", {linear(x, 1), mixed}});
  }

  /// Two key heads and four value heads. Odd layers take them as GGUF holds them.
  sdk::Value delta_net(sdk::Value x, std::uint32_t layer) {
    const auto mixed = [&](std::uint32_t width) {
      return add({"convolution", {linear(x, width)}, {tensor(REPRISE_F32, {width, 1, 4}, 1)}});
    };
    const bool odd = layer % 2 == 1;
    const sdk::Tensor rates = tensor(REPRISE_F32, {4}, 1);
    for (int head = 0; head < 4; ++head) {
      tensors_.back().put(4 * head, odd ? -std::exp(-2.0F * head) : -2.0F * head);
    }
    const sdk::Value read = add({"gated_delta",
                                 {mixed(32), mixed(32), mixed(512), linear(x, 4), linear(x, 4)},
                                 {rates, tensor(REPRISE_F32, {4}, 1)},
                                 {{"head_size", {16}},
                                  {"log_rates", {odd ? 0.0 : 1.0}},
                                  {"interleaved", {odd ? 1.0 : 0.0}}}});
    const sdk::Value normed = add({"rms_norm",
                                   {read},
                                   {tensor(REPRISE_F32, {128}, 0.3F)},
                                   {{"epsilon", {1e-5}}, {"gain_offset", {1}}}});
    return add({"sigmoid_gate", {linear(x, 512), normed}});
  }

  /// Odd layers turn only half of each head, in adjacent pairs.
  sdk::Value attention(sdk::Value x, std::uint32_t layer) {
    const double size = shape_.head_size;
    std::vector<double> frequencies(shape_.head_size / (layer % 2 == 0 ? 2 : 4));
    for (std::size_t i = 0; i < frequencies.size(); ++i) frequencies[i] = std::pow(0.6, i);
    const auto turned = [&](sdk::Value heads) {
      return add(
          {"rope",
           {norm(heads, shape_.head_size)},
           {},
           {{"head_size", {size}}, {"frequencies", frequencies}, {"adjacent", {layer % 2 * 1.0}}}});
    };
    const sdk::Value queries = linear(x, shape_.heads * shape_.head_size, true);
    const sdk::Value both = linear(x, 2 * shape_.key_heads * shape_.head_size);
    const auto half = [&](double offset) {
      return add(
          {"slice", {both}, {}, {{"stride", {2 * size}}, {"offset", {offset}}, {"count", {size}}}});
    };
    sdk::Node node{"attention",
                   {turned(queries), turned(half(0)), half(size)},
                   {},
                   {{"head_size", {size}}, {"scale", {2 / std::sqrt(size)}}}};
    if (layer >= shape_.layers) std::ranges::copy(kept_[layer % 2], node.inputs.begin() + 1);
    kept_[layer % 2] = {node.inputs[1], node.inputs[2]};
    if (layer % 2 == 0 && shape_.window > 0) {
      node.attributes.insert({{"window", {1.0 * shape_.window}}, {"sinks", {1}}});
      node.weights = {tensor(REPRISE_F32, {shape_.heads}, 2)};
    } else if (layer % 2 == 1 && shape_.latent) {
      node.op = "latent_attention";
      node.inputs.pop_back();
      node.attributes["value_size"] = {size / 2};
    } else if (layer % 2 == 1 && shape_.blocks > 0) {
      node.op = "sparse_attention";
      node.inputs.push_back(select());
    }
    return add(std::move(node));
  }

  /// From the embeddings, so that the rounding of earlier layers selects no other blocks.
  sdk::Value select() {
    const sdk::Value x = 0;
    const sdk::Value mixed = add(
        {"convolution", {linear(x, 32)}, {tensor(REPRISE_F32, {32, 4}, 1)}, {{"dilation", {3}}}});
    const sdk::Value latest = add({"recent", {mixed}, {}, {{"count", {4}}}});
    return add({"select",
                {linear(x, 3 * 32), add({"mean", {latest}, {}, {{"count", {4}}}})},
                {},
                {{"block", {4}}, {"count", {1.0 * shape_.blocks}}}});
  }

  ModelShape shape_;
  std::mt19937 random_;
  std::deque<MemoryTensor> tensors_;
  std::vector<sdk::Value> kept_[2];  ///< The latest even and odd layer's keys and values.
};

}  // namespace reprise::check
