// A graph's logits, computed the slow and obvious way in doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <reprise/graph.hpp>
#include <vector>

#include "plugins/backends/cpu/matrix.hpp"

namespace reprise::test {

using Table = std::vector<std::vector<double>>;

/// Quantized rows are decoded by the backend; an end-to-end test holds that to the gguf package.
inline Table decode(const sdk::Tensor& tensor) {
  std::vector<float> values(tensor.rows() * tensor.columns());
  if (tensor.type().is_float()) {
    values = tensor.floats();
  } else {
    std::vector<std::byte> memory(cpu::Matrix(tensor).bytes());
    const cpu::Matrix matrix(tensor, memory.data());
    for (std::size_t panel = 0; panel < matrix.panels(); ++panel) matrix.pack(tensor, panel);
    for (std::size_t row = 0; row < tensor.rows(); ++row) {
      matrix.decode_row(row, &values[row * tensor.columns()]);
    }
  }
  Table rows;
  for (auto at = values.begin(); at != values.end(); at += tensor.columns()) {
    rows.emplace_back(at, at + tensor.columns());
  }
  return rows;
}

/// One node, given its inputs for every token.
struct ReferenceNode {
  const sdk::Node& node;
  std::vector<const Table*> in;
  std::vector<Table> weights;
  Table state;  ///< A gated delta's: for each value, its column of S.

  /// For each token in turn.
  std::vector<double> row(std::size_t t) {
    if (node.op == "gated_delta") return gated_delta(t);
    if (node.op == "route") return route((*in[0])[t]);
    if (node.op == "attention") return attention(t);
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = value(t, i);
    return out;
  }

  double value(std::size_t t, std::size_t i) const {
    const std::vector<double>& x = (*in[0])[t];
    if (node.op == "add") return x[i] + (*in[1])[t][i];
    if (node.op == "swiglu") return x[i] / (1 + std::exp(-x[i])) * (*in[1])[t][i];
    if (node.op == "sigmoid_gate") return (*in[1])[t][i] / (1 + std::exp(-x[i % x.size()]));
    if (node.op == "indexed_matmul") return indexed_matmul(x, (*in[1])[t], i);
    if (node.op == "mix") return mix(x, (*in[1])[t], i);
    if (node.op == "convolution") return convolution(t, i);
    if (node.op == "rope") return rope(x, t, i);
    if (node.op == "slice") {
      const std::size_t count = node.integer("count");
      return x[i / count * node.integer("stride") + node.integer("offset") + i % count];
    }
    if (node.op == "matmul") {
      return std::inner_product(x.begin(), x.end(), weights[0][i].begin(),
                                weights.size() > 1 ? weights[1][0][i] : 0.0);
    }
    const std::size_t size = weights[0][0].size();
    const double* run = &x[i / size * size];
    const double mean_square = std::inner_product(run, run + size, run, 0.0) / size;
    return x[i] / std::sqrt(mean_square + node.number("epsilon")) *
           (weights[0][0][i % size] + node.number("gain_offset", 0));
  }

  std::vector<double> route(const std::vector<double>& scores) const {
    std::vector<double> ids(scores.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::stable_sort(ids, std::greater(), [&](double id) { return scores[id]; });
    const std::size_t count = node.integer("count");
    if (node.integer("normalize") != 0) ids.resize(count);
    double sum = 0;
    for (const double id : ids) sum += std::exp(scores[id]);
    ids.resize(2 * count);
    for (std::size_t i = 0; i < count; ++i) ids[count + i] = std::exp(scores[ids[i]]) / sum;
    return ids;
  }

  double indexed_matmul(const std::vector<double>& x, const std::vector<double>& chosen,
                        std::size_t i) const {
    const std::size_t rows = node.width / (chosen.size() / 2);
    const auto expert = static_cast<std::size_t>(chosen[i / rows]);
    const auto& row =
        weights.size() > 1 ? weights[expert][i % rows] : weights[0][expert * rows + i % rows];
    return std::inner_product(row.begin(), row.end(), &x[i / rows * row.size() % x.size()], 0.0);
  }

  double mix(const std::vector<double>& x, const std::vector<double>& chosen, std::size_t i) const {
    const std::size_t count = chosen.size() / 2;
    double sum = 0;
    for (std::size_t rank = 0; rank < count; ++rank)
      sum += chosen[count + rank] * x[rank * node.width + i];
    return sum;
  }

  double convolution(std::size_t t, std::size_t i) const {
    const auto& taps = weights[0][i];
    double sum = 0;
    for (std::size_t back = 0; back < taps.size() && back <= t; ++back) {
      sum += taps[taps.size() - 1 - back] * (*in[0])[t - back][i];
    }
    return sum / (1 + std::exp(-sum));
  }

  std::vector<double> gated_delta(std::size_t t) {
    const std::size_t size = node.integer("head_size");
    const std::size_t heads = (*in[3])[t].size();
    const std::size_t key_heads = (*in[0])[t].size() / size;
    state.resize(node.width, std::vector<double>(size));
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) {
      const std::size_t head = i / (node.width / heads);
      const std::size_t key_head =
          node.integer("interleaved") != 0 ? head % key_heads : head * key_heads / heads;
      const double* q = &(*in[0])[t][key_head * size];
      const double* k = &(*in[1])[t][key_head * size];
      const auto dot = [&](const double* a, const double* b) {
        return std::inner_product(a, a + size, b, 0.0);
      };
      const double rate =
          node.integer("log_rates") != 0 ? -std::exp(weights[0][0][head]) : weights[0][0][head];
      const double decay =
          std::exp(rate * std::log1p(std::exp((*in[3])[t][head] + weights[1][0][head])));
      const double key_length = std::sqrt(dot(k, k) + 1e-6);
      double* column = state[i].data();
      for (std::size_t j = 0; j < size; ++j) column[j] *= decay;
      const double change =
          ((*in[2])[t][i] - dot(column, k) / key_length) / (1 + std::exp(-(*in[4])[t][head]));
      for (std::size_t j = 0; j < size; ++j) column[j] += k[j] / key_length * change;
      out[i] = dot(column, q) / std::sqrt((dot(q, q) + 1e-6) * size);
    }
    return out;
  }

  double rope(const std::vector<double>& x, std::size_t t, std::size_t i) const {
    const auto& frequencies = node.numbers("frequencies");
    const std::size_t within = i % node.integer("head_size");
    if (within >= 2 * frequencies.size()) return x[i];
    const std::size_t gap = node.integer("adjacent") != 0 ? 1 : frequencies.size();
    const double angle = t * frequencies[gap == 1 ? within / 2 : within % gap];
    const double partner = within / gap % 2 == 0 ? -x[i + gap] : x[i - gap];
    return x[i] * std::cos(angle) + partner * std::sin(angle);
  }

  std::vector<double> attention(std::size_t t) const {
    const std::size_t size = node.integer("head_size");
    const std::size_t group = node.width / (*in[1])[0].size();
    const double scale = node.number("scale");
    std::vector<double> out(node.width);
    for (std::size_t head = 0; head < node.width / size; ++head) {
      const double* query = &(*in[0])[t][head * size];
      const std::size_t at = head / group * size;
      double sum = 0;
      for (std::size_t s = 0; s <= t; ++s) {
        const double weight =
            std::exp(scale * std::inner_product(query, query + size, &(*in[1])[s][at], 0.0));
        sum += weight;
        for (std::size_t i = 0; i < size; ++i) out[head * size + i] += weight * (*in[2])[s][at + i];
      }
      for (std::size_t i = 0; i < size; ++i) out[head * size + i] /= sum;
    }
    return out;
  }
};

inline std::vector<float> reference_logits(const sdk::Graph& graph,
                                           const std::vector<std::int32_t>& tokens) {
  std::vector<Table> values(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    ReferenceNode reference{graph.nodes[index]};
    for (const sdk::Value input : reference.node.inputs) reference.in.push_back(&values[input]);
    for (const auto& weight : reference.node.weights) reference.weights.push_back(decode(weight));
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      values[index].push_back(reference.node.op == "embed" ? reference.weights[0][tokens[t]]
                                                           : reference.row(t));
    }
  }
  std::vector<float> logits;
  for (const auto& row : values.back()) logits.insert(logits.end(), row.begin(), row.end());
  return logits;
}

}  // namespace reprise::test
