#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <reprise/dequantize.hpp>
#include <reprise/ngrams.hpp>

namespace reprise::check {

struct Reference::Weights {
  explicit Weights(const sdk::Tensor& tensor)
      : shape(tensor.shape().begin(), tensor.shape().end()),
        columns(tensor.columns()),
        values(sdk::dequantize(tensor)) {}

  std::size_t rows() const { return values.size() / columns; }
  std::span<const float> row(std::size_t index) const {
    return {&values[index * columns], columns};
  }

  std::vector<std::uint64_t> shape;
  std::size_t columns;
  std::vector<float> values;
};

namespace {

using Table = Reference::Table;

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

double dot(std::span<const float> weights, const double* x) {
  return std::inner_product(weights.begin(), weights.end(), x, 0.0);
}

/// One node, given its inputs for a feed's tokens, which `t` counts. An input that it keeps has
/// the rows of the earlier tokens first.
struct ReferenceNode {
  const sdk::Graph& graph;
  const sdk::Node& node;
  const ReferenceFeed& feed;
  std::size_t earlier;  ///< Tokens before the feed.
  std::span<const std::shared_ptr<const Reference::Weights>> weights;
  /// The latest rows of its input, the oldest first; or for each value of a gated delta, its
  /// column of S.
  std::span<double> state;
  std::vector<const Table*> in = {};

  /// The values of a weight that is a list.
  std::span<const float> list(std::size_t index) const { return weights[index]->values; }

  const float* given_embedding(std::size_t t) const {
    return feed.embeddings != nullptr ? feed.embeddings[t] : nullptr;
  }

  /// For each token in turn.
  std::vector<double> row(std::size_t t) const {
    if (node.op == "embed") {
      const float* given = given_embedding(t);
      const float* row = given != nullptr ? given : weights[0]->row(feed.tokens[t]).data();
      return {row, row + node.width};
    }
    if (node.op == "input")
      return {feed.inputs + t * node.width, feed.inputs + (t + 1) * node.width};
    if (node.op == "custom") return custom(t);
    if (node.op == "rms_norm") return rms_norm((*in[0])[t]);
    if (node.op == "layer_norm") return layer_norm((*in[0])[t]);
    if (node.op == "gated_delta") return gated_delta(t);
    if (node.op == "route") return route((*in[0])[t]);
    if (node.op.ends_with("attention")) return attention(t);
    if (node.op == "select") return select(t);
    if (node.op == "ngram_embed") return ngram_embed((*in[0])[t]);
    if (node.op == "token")
      return {1.0 + (given_embedding(t) != nullptr ? node.integer("stand_in") : feed.tokens[t])};
    if (node.op == "position") return {position(t, 0), position(t, 1), position(t, 2)};
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = value(t, i);
    return out;
  }

  /// Value i of the first input, `back` tokens before token t.
  double before(std::size_t t, std::size_t back, std::size_t i) const {
    if (back <= t) return (*in[0])[t - back][i];
    return state[state.size() - (back - t) * graph.input_width(node, 0) + i];
  }

  /// After the last row. A gated delta has moved its state on already.
  void remember_rows() const {
    if (node.op != "recent" && node.op != "convolution") return;
    std::vector<double> all(state.begin(), state.end());
    for (const auto& row : *in[0]) all.insert(all.end(), row.begin(), row.end());
    std::ranges::copy(std::span(all).last(state.size()), state.begin());
  }

  double value(std::size_t t, std::size_t i) const {
    const std::vector<double>& x = (*in[0])[t];
    if (node.op == "matmul")
      return dot(weights[0]->row(i), x.data()) + (weights.size() > 1 ? list(1)[i] : 0.0);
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
      const double gain = weights.empty() ? 1 : list(0)[i % list(0).size()];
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
    if (node.op == "head_matmul")
      return dot(weights[0]->row(i), &x[i / weights[0]->shape[1] * weights[0]->columns]);
    if (node.op == "indexed_rows") {
      const std::size_t columns = node.width / (x.size() / 2);
      const auto expert = static_cast<std::size_t>(x[i / columns]);
      return list(0)[expert * columns + i % columns];
    }
    if (node.op == "recent")
      return before(t, node.integer("count") - 1 - i / x.size(), i % x.size());
    if (node.op == "gelu") return gelu(x[i], node.integer("tanh") != 0);
    if (node.op == "lookup") {
      const double row = std::clamp(x[0], 0.0, weights[0]->rows() - 1.0);
      return weights[0]->row(static_cast<std::size_t>(row))[i];
    }
    if (node.op == "resample") return resample(x, i);
    if (node.op == "add") return x[i] + (*in[1])[t][i];
    if (node.op == "swiglu") return x[i] / (1 + std::exp(-x[i])) * (*in[1])[t][i];
    if (node.op == "sigmoid_gate") return (*in[1])[t][i] / (1 + std::exp(-x[i % x.size()]));
    if (node.op == "indexed_matmul") return indexed_matmul(x, (*in[1])[t], i);
    if (node.op == "mix") return mix(x, (*in[1])[t], i);
    if (node.op == "convolution") return convolution(t, i);
    if (node.op == "slice") {
      const std::size_t count = node.integer("count");
      return x[i / count * node.integer("stride") + node.integer("offset") + i % count];
    }
    return rope(x, t, i);
  }

  double position(std::size_t t, std::size_t axis) const {
    return feed.positions != nullptr ? feed.positions[t * REPRISE_AXES + axis]
                                     : static_cast<double>(earlier + t) + feed.position_offset;
  }

  std::vector<double> rms_norm(std::vector<double> x) const {
    static constexpr float kNone[] = {1};
    const std::span<const float> gain = weights.empty() ? kNone : list(0);
    const std::size_t size = node.integer("run", gain.size());
    const double offset = node.number("gain_offset", 0);
    for (std::size_t run = 0; run < x.size(); run += size) {
      const double root = std::sqrt(dot(&x[run], &x[run], size) / size + node.number("epsilon"));
      for (std::size_t i = run; i < run + size; ++i)
        x[i] = x[i] / root * (gain[i % gain.size()] + offset);
    }
    return x;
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
      auto part = node.weights.begin();
      for (; row >= part->rows(); ++part) row -= part->rows();
      const std::vector<float> values = sdk::dequantize(*part, row, 1);
      out.insert(out.end(), values.begin(), values.end());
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

  std::vector<double> layer_norm(std::vector<double> x) const {
    const double mean = std::reduce(x.begin(), x.end()) / x.size();
    for (double& value : x) value -= mean;
    const double root =
        std::sqrt(dot(x.data(), x.data(), x.size()) / x.size() + node.number("epsilon"));
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = x[i] / root * list(0)[i] + list(1)[i];
    return x;
  }

  double resample(const std::vector<double>& point, std::size_t i) const {
    const auto side = static_cast<std::size_t>(std::llround(std::sqrt(weights[0]->rows())));
    const auto share = [&](std::size_t line, double at) {
      return std::max(0.0, 1 - std::abs(at * (side - 1) - line));
    };
    double sum = 0;
    for (std::size_t cell = 0; cell < side * side; ++cell) {
      sum += share(cell / side, point[0]) * share(cell % side, point[1]) * weights[0]->row(cell)[i];
    }
    return sum;
  }

  std::vector<double> route(const std::vector<double>& scores) const {
    const bool by_sigmoid = node.integer("sigmoid", 0) != 0;
    std::vector<double> shares = scores;
    std::vector<double> ranks = scores;
    for (std::size_t id = 0; id < scores.size(); ++id) {
      shares[id] = by_sigmoid ? sigmoid(scores[id]) : std::exp(scores[id]);
      if (!weights.empty()) ranks[id] = shares[id] + list(0)[id];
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
    const std::span<const float> row = weights.size() > 1
                                           ? weights[expert]->row(i % rows)
                                           : weights[0]->row(expert * rows + i % rows);
    return dot(row, &x[i / rows * row.size() % x.size()]);
  }

  double mix(const std::vector<double>& x, const std::vector<double>& chosen, std::size_t i) const {
    const std::size_t count = chosen.size() / 2;
    double sum = 0;
    for (std::size_t rank = 0; rank < count; ++rank)
      sum += chosen[count + rank] * x[rank * node.width + i];
    return sum;
  }

  double convolution(std::size_t t, std::size_t i) const {
    const std::span<const float> taps = weights[0]->row(i);
    const std::size_t gap = node.integer("dilation", 1);
    double sum = 0;
    for (std::size_t back = 0; back < taps.size(); ++back) {
      sum += taps[taps.size() - 1 - back] * before(t, back * gap, i);
    }
    return sum / (1 + std::exp(-sum));
  }

  std::vector<double> gated_delta(std::size_t t) const {
    const std::size_t size = node.integer("head_size");
    const std::size_t heads = (*in[3])[t].size();
    const std::size_t key_heads = (*in[0])[t].size() / size;
    std::vector<double> out(node.width);
    for (std::size_t i = 0; i < out.size(); ++i) {
      const std::size_t head = i / (node.width / heads);
      const std::size_t key_head =
          node.integer("interleaved") != 0 ? head % key_heads : head * key_heads / heads;
      const double* q = &(*in[0])[t][key_head * size];
      const double* k = &(*in[1])[t][key_head * size];
      const double stored = list(0)[head];
      const double rate = node.integer("log_rates") != 0 ? -std::exp(stored) : stored;
      const double decay = std::exp(rate * std::log1p(std::exp((*in[3])[t][head] + list(1)[head])));
      const double key_length = std::sqrt(dot(k, k, size) + 1e-6);
      double* column = &state[i * size];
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
    std::vector<double> scores((earlier + t + 1) / block);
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

  /// Whether the feed's token t sees the sequence's token s.
  bool sees(std::size_t t, std::size_t s) const {
    const std::size_t own = earlier + t;
    if (node.op == "mutual_attention") return true;
    const bool looks_ahead = node.integer("lookahead", 0) != 0 && feed.lookahead != nullptr;
    if (s > own + (looks_ahead ? feed.lookahead[t] : 0)) return false;
    if (node.op != "sparse_attention") return s + node.integer("window", INT32_MAX) > own;
    const std::size_t block = graph.nodes[node.inputs[3]].integer("block");
    const std::size_t number = s / block;
    return number == (own + 1) / block || std::ranges::count((*in[3])[t], number) > 0;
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
      std::vector<double> scores(values.size(), -INFINITY);
      for (const std::size_t s : seen)
        scores[s] = scale * dot(&(*in[0])[t][head * size], &(*in[1])[s][at], size);
      const double top = std::ranges::max(scores);
      double sum = weights.empty() ? 0 : std::exp(list(0)[head] - top);
      for (const std::size_t s : seen) {
        const double weight = std::exp(scores[s] - top);
        sum += weight;
        for (std::size_t i = 0; i < value_size; ++i) mixed[i] += weight * values[s][at + i];
      }
      for (std::size_t i = 0; i < value_size; ++i) mixed[i] /= sum;
    }
    return out;
  }
};

}  // namespace

Reference::Reference(sdk::Graph graph) : graph_(std::move(graph)) {
  std::map<const reprise_tensor*, std::shared_ptr<const Weights>> read;
  for (const sdk::Node& node : graph_.nodes) {
    state_offsets_.push_back(state_offsets_.back() + state_size(graph_, node));
    auto& own = weights_.emplace_back();
    if (node.op == "ngram_embed") continue;
    for (const sdk::Tensor& tensor : node.weights) {
      auto& weights = read[tensor.get()];
      if (!weights) weights = std::make_shared<const Weights>(tensor);
      own.push_back(weights);
    }
  }
}

std::size_t Reference::kept_inputs(const sdk::Node& node) {
  if (node.op == "attention" || node.op == "sparse_attention") return 2;
  return node.op == "latent_attention" || node.op == "select" ? 1 : 0;
}

std::size_t Reference::state_size(const sdk::Graph& graph, const sdk::Node& node) {
  if (node.op == "recent") return node.width - graph.input_width(node, 0);
  if (node.op == "gated_delta") return std::size_t{node.width} * node.integer("head_size");
  if (node.op != "convolution") return 0;
  return (node.weights[0].columns() - 1) * node.integer("dilation", 1) * node.width;
}

std::vector<Table> Reference::run(const ReferenceFeed& feed, Past& past) const {
  past.states.resize(state_offsets_.back());
  std::vector<Table> values(graph_.nodes.size());
  for (sdk::Value index = 0; index < graph_.nodes.size(); ++index) {
    const sdk::Node& node = graph_.nodes[index];
    const std::span state(past.states.data() + state_offsets_[index],
                          past.states.data() + state_offsets_[index + 1]);
    ReferenceNode reference{graph_, node, feed, past.tokens, weights_[index], state};
    for (const sdk::Value input : node.inputs) reference.in.push_back(&values[input]);
    Table kept[2];
    for (std::size_t i = 0; past.keep && i < kept_inputs(node); ++i) {
      kept[i] = past.keep(index, i + 1, *reference.in[i + 1]);
      reference.in[i + 1] = &kept[i];
    }
    std::size_t rows = node.inputs.empty() ? feed.tokens.size() : reference.in[0]->size();
    if (node.op == "join") rows /= node.integer("count");
    const std::size_t first = index + 1 == graph_.nodes.size() ? feed.first_row : 0;
    // A gated delta's state passes through every row.
    for (std::size_t t = node.op == "gated_delta" ? 0 : first; t < rows; ++t) {
      std::vector<double> row = reference.row(t);
      if (t >= first) values[index].push_back(std::move(row));
    }
    reference.remember_rows();
  }
  past.tokens += feed.tokens.size();
  return values;
}

std::vector<float> reference_rows(const sdk::Graph& graph, const ReferenceFeed& feed,
                                  const Dequantizer& /*unused*/) {
  Reference::Past none;
  const std::vector<Table> values = Reference(graph).run(feed, none);
  std::vector<float> last;
  for (const auto& row : values.back()) last.insert(last.end(), row.begin(), row.end());
  return last;
}

}  // namespace reprise::check
