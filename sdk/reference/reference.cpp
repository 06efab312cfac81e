#include "sdk/reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <reprise/ngrams.hpp>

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

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double dot(const double* a, const double* b, std::size_t count) {
  return std::inner_product(a, a + count, b, 0.0);
}

/// The indexes of the `count` highest, the highest first and of equal ones the lowest index.
std::vector<double> highest(const std::vector<double>& scores, std::size_t count) {
  std::vector<double> ids(scores.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater(), [&](double id) { return scores[id]; });
  ids.resize(std::min(count, ids.size()));
  return ids;
}

/// One node, given its inputs for every token.
struct ReferenceNode {
  const sdk::Graph& graph;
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
    if (node.op.ends_with("attention")) return attention(t);
    if (node.op == "select") return select(t);
    if (node.op == "ngram_embed") return ngram_embed((*in[0])[t]);
    if (node.op == "token") return {feed.tokens[t] + 1.0};
    if (node.op == "position") return {position(t, 0), position(t, 1), position(t, 2)};
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = value(t, i);
    return out;
  }

  double value(std::size_t t, std::size_t i) const {
    const std::vector<double>& x = (*in[0])[t];
    if (node.op == "join") return (*in[0])[t * node.integer("count") + i / x.size()][i % x.size()];
    if (node.op == "concat") return concat(x, (*in[1])[t], i);
    if (node.op == "mul") return x[i / (node.width / x.size())] * (*in[1])[t][i];
    if (node.op == "repeat") return x[i % x.size()];
    if (node.op == "mean") return mean(x, i);
    if (node.op == "sigmoid") return sigmoid(x[i]);
    if (node.op == "tanh") return node.number("cap") * std::tanh(x[i] / node.number("cap"));
    if (node.op == "signed_root") {
      return ((x[i] > 0) - (x[i] < 0)) *
             std::sqrt(std::max<double>(std::abs(x[i]), node.number("least")));
    }
    if (node.op == "clamp")
      return std::clamp<double>(x[i], node.number("low", -INFINITY), node.number("high", INFINITY));
    if (node.op == "scale") {
      const double gain = weights.empty() ? 1 : weights[0][0][i % weights[0][0].size()];
      return x[i] * node.number("factor", 1) * gain + node.number("offset", 0);
    }
    if (node.op == "scale_by_position") {
      const double periods = std::floor(position(t, 0) / node.integer("period"));
      return x[i] * (1 + node.number("slope") * std::log1p(periods));
    }
    if (node.op == "dot") {
      const std::size_t run = node.integer("run");
      return dot(&x[i * run], &(*in[1])[t][i * run], run);
    }
    if (node.op == "head_matmul") {
      const std::vector<double>& row = weights[0][i];
      return dot(row.data(), &x[i / node.weights[0].shape()[1] * row.size()], row.size());
    }
    if (node.op == "indexed_rows") {
      const std::size_t columns = node.width / (x.size() / 2);
      const auto expert = static_cast<std::size_t>(x[i / columns]);
      const bool is_list = node.weights[0].shape().size() == 1;
      return is_list ? weights[0][0][expert] : weights[0][expert][i % columns];
    }
    if (node.op == "recent") {
      const std::size_t back = node.integer("count") - 1 - i / x.size();
      return back > t ? 0 : (*in[0])[t - back][i % x.size()];
    }
    if (node.op == "gelu") return gelu(x[i], node.integer("tanh") != 0);
    if (node.op == "layer_norm") return layer_norm(x, i);
    if (node.op == "lookup")
      return weights[0][static_cast<std::size_t>(std::clamp(x[0], 0.0, weights[0].size() - 1.0))]
                    [i];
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
    return rms_norm(x, i);
  }

  double position(std::size_t t, std::size_t axis) const {
    return feed.positions != nullptr ? feed.positions[t * REPRISE_AXES + axis]
                                     : static_cast<double>(t) + feed.position_offset;
  }

  double rms_norm(const std::vector<double>& x, std::size_t i) const {
    static const std::vector<double> none = {1};
    const std::vector<double>& gain = weights.empty() ? none : weights[0][0];
    const std::size_t size = node.integer("run", gain.size());
    const double* run = &x[i / size * size];
    return x[i] / std::sqrt(dot(run, run, size) / size + node.number("epsilon")) *
           (gain[i % gain.size()] + node.number("gain_offset", 0));
  }

  double concat(const std::vector<double>& a, const std::vector<double>& b, std::size_t i) const {
    const std::size_t first = a.size() / node.integer("runs", 1);
    const std::size_t second = b.size() / node.integer("runs", 1);
    const std::size_t run = i / (first + second);
    const std::size_t within = i % (first + second);
    return within < first ? a[run * first + within] : b[run * second + within - first];
  }

  double mean(const std::vector<double>& x, std::size_t i) const {
    double sum = 0;
    for (; i < x.size(); i += node.width) sum += x[i];
    return sum / node.integer("count");
  }

  std::vector<double> ngram_embed(const std::vector<double>& given) const {
    const sdk::NgramTable table(node);
    const std::vector<float> ids(given.begin(), given.end());
    std::vector<double> out;
    for (std::size_t head = 0; head < table.heads(); ++head) {
      std::uint64_t row = table.row(ids.data(), head);
      auto part = weights.begin();
      for (; row >= part->size(); ++part) row -= part->size();
      out.insert(out.end(), (*part)[row].begin(), (*part)[row].end());
    }
    return out;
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
    const bool by_sigmoid = node.integer("sigmoid", 0) != 0;
    std::vector<double> shares = scores;
    std::vector<double> ranks = scores;
    for (std::size_t id = 0; id < scores.size(); ++id) {
      shares[id] = by_sigmoid ? sigmoid(scores[id]) : std::exp(scores[id]);
      if (!weights.empty()) ranks[id] = shares[id] + weights[0][0][id];
    }
    const std::vector<double> ids = highest(ranks, node.integer("count"));
    double sum = by_sigmoid ? 1 : std::reduce(shares.begin(), shares.end());
    if (node.integer("normalize") != 0) {
      sum = 0;
      for (const double id : ids) sum += shares[id];
    }
    std::vector<double> out = ids;
    for (const double id : ids) out.push_back(shares[id] / sum);
    return out;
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
    const std::size_t gap = node.integer("dilation", 1);
    double sum = 0;
    for (std::size_t back = 0; back < taps.size() && back * gap <= t; ++back) {
      sum += taps[taps.size() - 1 - back] * (*in[0])[t - back * gap][i];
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
      const double rate =
          node.integer("log_rates") != 0 ? -std::exp(weights[0][0][head]) : weights[0][0][head];
      const double decay =
          std::exp(rate * std::log1p(std::exp((*in[3])[t][head] + weights[1][0][head])));
      const double key_length = std::sqrt(dot(k, k, size) + 1e-6);
      double* column = state[i].data();
      for (std::size_t j = 0; j < size; ++j) column[j] *= decay;
      const double change =
          ((*in[2])[t][i] - dot(column, k, size) / key_length) / (1 + std::exp(-(*in[4])[t][head]));
      for (std::size_t j = 0; j < size; ++j) column[j] += k[j] / key_length * change;
      out[i] = dot(column, q, size) / std::sqrt((dot(q, q, size) + 1e-6) * size);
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
    const double angle =
        (in.size() > 1 ? (*in[1])[t][axis] : position(t, axis)) * frequencies[pair];
    const double partner = within / gap % 2 == 0 ? -x[i + gap] : x[i - gap];
    return (x[i] * std::cos(angle) + partner * std::sin(angle)) * node.number("gain", 1);
  }

  std::vector<double> select(std::size_t t) const {
    const std::size_t block = node.integer("block");
    std::vector<double> scores((t + 1) / block);
    for (std::size_t number = 0; number < scores.size(); ++number) {
      const std::vector<double>& key = (*in[1])[number * block + block - 1];
      for (std::size_t at = 0; at < (*in[0])[t].size(); at += key.size())
        scores[number] += std::max(0.0, dot(&(*in[0])[t][at], key.data(), key.size()));
    }
    std::vector<double> chosen = highest(scores, node.width);
    std::ranges::sort(chosen);
    chosen.resize(node.width, -1);
    return chosen;
  }

  /// Whether token t sees token s.
  bool sees(std::size_t t, std::size_t s) const {
    if (node.op == "mutual_attention") return true;
    const bool looks_ahead = node.integer("lookahead", 0) != 0 && feed.lookahead != nullptr;
    if (s > t + (looks_ahead ? feed.lookahead[t] : 0)) return false;
    if (node.op != "sparse_attention") return s + node.integer("window", INT32_MAX) > t;
    const std::size_t block = graph.nodes[node.inputs[3]].integer("block");
    const std::size_t number = s / block;
    return number == (t + 1) / block || std::ranges::count((*in[3])[t], number) > 0;
  }

  std::vector<double> attention(std::size_t t) const {
    const std::size_t size = node.integer("head_size");
    const std::size_t value_size = node.integer("value_size", size);
    const std::size_t group = (*in[0])[0].size() / (*in[1])[0].size();
    const Table& values = *in[node.op == "latent_attention" ? 1 : 2];
    const double scale = node.number("scale");
    std::vector<std::size_t> seen;
    for (std::size_t s = 0; s < values.size(); ++s) {
      if (sees(t, s)) seen.push_back(s);
    }
    std::vector<double> out(node.width);
    for (std::size_t head = 0; head < node.width / value_size; ++head) {
      const std::size_t at = head / group * size;
      double* mixed = &out[head * value_size];
      double sum = weights.empty() ? 0 : std::exp(weights[0][0][head]);
      for (const std::size_t s : seen) {
        const double weight =
            std::exp(scale * dot(&(*in[0])[t][head * size], &(*in[1])[s][at], size));
        sum += weight;
        for (std::size_t i = 0; i < value_size; ++i) mixed[i] += weight * values[s][at + i];
      }
      for (std::size_t i = 0; i < value_size; ++i) mixed[i] /= sum;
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
    ReferenceNode reference{graph, node, feed};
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
