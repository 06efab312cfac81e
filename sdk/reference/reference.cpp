#include "sdk/reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace reprise::check {
namespace {

using Table = std::vector<std::vector<double>>;

Table table_of(const sdk::Tensor& tensor, const Dequantizer& dequantize) {
  const std::vector<float> values = tensor.type().is_float() ? tensor.floats() : dequantize(tensor);
  Table rows;
  for (auto at = values.begin(); at != values.end(); at += tensor.columns()) {
    rows.emplace_back(at, at + tensor.columns());
  }
  return rows;
}

double gelu(double x, bool by_tanh) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / 2 * (1 + (by_tanh ? std::tanh(inner) : std::erf(x / std::numbers::sqrt2)));
}

/// One node, given its inputs for every token.
struct ReferenceNode {
  const sdk::Node& node;
  const ReferenceFeed& feed;
  std::vector<const Table*> in;
  std::vector<Table> weights;
  Table state;  ///< A gated delta's: for each value, its column of S.

  /// For each token in turn.
  std::vector<double> row(std::size_t t) {
    if (node.op == "embed") return weights[0][feed.tokens[t]];
    if (node.op == "input")
      return {feed.inputs + t * node.width, feed.inputs + (t + 1) * node.width};
    if (node.op == "custom") return custom(t);
    if (node.op == "gated_delta") return gated_delta(t);
    if (node.op == "route") return route((*in[0])[t]);
    if (node.op == "attention") return attention(t, t + 1);
    if (node.op == "mutual_attention") return attention(t, in[0]->size());
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = value(t, i);
    return out;
  }

  double value(std::size_t t, std::size_t i) const {
    const std::vector<double>& x = (*in[0])[t];
    if (node.op == "join") return (*in[0])[t * node.integer("count") + i / x.size()][i % x.size()];
    if (node.op == "concat") return i < x.size() ? x[i] : (*in[1])[t][i - x.size()];
    if (node.op == "gelu") return gelu(x[i], node.integer("tanh") != 0);
    if (node.op == "layer_norm") return layer_norm(x, i);
    if (node.op == "resample") return resample(x, i);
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

  std::vector<double> custom(std::size_t t) const {
    std::vector<std::vector<float>> rows(in.size());
    std::vector<const float*> list(in.size());
    for (std::size_t i = 0; i < in.size(); ++i) {
      rows[i].assign((*in[i])[t].begin(), (*in[i])[t].end());
      list[i] = rows[i].data();
    }
    std::vector<float> out(node.width);
    node.function(list.data(), out.data());
    return {out.begin(), out.end()};
  }

  double layer_norm(const std::vector<double>& x, std::size_t i) const {
    const double mean = std::reduce(x.begin(), x.end()) / x.size();
    const double variance =
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / x.size() - mean * mean;
    return (x[i] - mean) / std::sqrt(variance + node.number("epsilon")) * weights[0][0][i] +
           weights[1][0][i];
  }

  double resample(const std::vector<double>& point, std::size_t i) const {
    const auto side = static_cast<std::size_t>(std::llround(std::sqrt(weights[0].size())));
    const auto share = [&](std::size_t line, double at) {
      return std::max(0.0, 1 - std::abs(at * (side - 1) - line));
    };
    double sum = 0;
    for (std::size_t cell = 0; cell < side * side; ++cell) {
      sum += share(cell / side, point[0]) * share(cell % side, point[1]) * weights[0][cell][i];
    }
    return sum;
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
    const std::size_t pair = gap == 1 ? within / 2 : within % gap;
    const std::size_t axis = node.attributes.contains("axes") ? node.numbers("axes")[pair] : 0;
    const double position = feed.positions != nullptr
                                ? feed.positions[t * REPRISE_AXES + axis]
                                : static_cast<double>(t) + feed.position_offset;
    const double angle = position * frequencies[pair];
    const double partner = within / gap % 2 == 0 ? -x[i + gap] : x[i - gap];
    return (x[i] * std::cos(angle) + partner * std::sin(angle)) * node.number("gain", 1);
  }

  std::vector<double> attention(std::size_t t, std::size_t seen) const {
    const std::size_t size = node.integer("head_size");
    const std::size_t group = node.width / (*in[1])[0].size();
    const double scale = node.number("scale");
    std::vector<double> out(node.width);
    for (std::size_t head = 0; head < node.width / size; ++head) {
      const double* query = &(*in[0])[t][head * size];
      const std::size_t at = head / group * size;
      double sum = 0;
      for (std::size_t s = 0; s < seen; ++s) {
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

}  // namespace

std::vector<float> reference_rows(const sdk::Graph& graph, const ReferenceFeed& feed,
                                  const Dequantizer& dequantize) {
  std::vector<Table> values(graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    ReferenceNode reference{node, feed};
    for (const sdk::Value input : node.inputs) reference.in.push_back(&values[input]);
    for (const auto& weight : node.weights)
      reference.weights.push_back(table_of(weight, dequantize));
    std::size_t rows = node.inputs.empty() ? feed.tokens.size() : reference.in[0]->size();
    if (node.op == "join") rows /= node.integer("count");
    for (std::size_t t = 0; t < rows; ++t) values[index].push_back(reference.row(t));
  }
  std::vector<float> last;
  for (const auto& row : values.back()) last.insert(last.end(), row.begin(), row.end());
  return last;
}

}  // namespace reprise::check
