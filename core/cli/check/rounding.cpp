#include "core/cli/check/rounding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace reprise::check {
namespace {

/// A backend may be off by so many times the simulated error. That leaves room for what is not
/// simulated: the weights' rounding, a cut in place of a rounding, and another order of work.
constexpr double kMargin = 4;
/// And its scale and bias by so many standard errors of the simulated ones.
constexpr double kDeviations = 8;
/// The root mean square of a rounding error, as a share of the largest.
constexpr double kUsualRounding = 0.43;

/// F32 counts as 16 bits, since libraries give exp, tanh and the like to little more.
int bits_of(reprise_precision precision) {
  return precision == REPRISE_PRECISION_F32 ? 16 : precision == REPRISE_PRECISION_F16 ? 11 : 8;
}

/// The largest relative error of one rounding.
double unit_of(reprise_precision precision) { return std::exp2(-bits_of(precision)); }

void round_to(reprise_precision precision, std::size_t block, std::span<float> row) {
  if (precision != REPRISE_PRECISION_INT8) {
    const std::uint32_t step = 1U << (24 - bits_of(precision));
    for (float& value : row)
      value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + step / 2) & ~(step - 1));
    return;
  }
  for (std::size_t first = 0; first < row.size(); first += block) {
    const std::span some = row.subspan(first, std::min(block, row.size() - first));
    float step = 0;
    for (const float value : some) step = std::max(step, std::abs(value) / 127);
    for (float& value : some) value = step > 0 ? std::rint(value / step) * step : 0;
  }
}

double sum_of_products(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            std::multiplies<double>());
}

/// Adds noise of that share of the row's length, which depends on the row alone.
void blur(double share, std::span<float> row) {
  if (share == 0) return;
  const double squares = sum_of_products(row, row);
  const auto reach = static_cast<float>(share * std::sqrt(3 * squares / row.size()));
  std::minstd_rand random(std::bit_cast<std::uint32_t>(static_cast<float>(squares)));
  std::uniform_real_distribution<float> even(-1, 1);
  for (float& value : row) value += reach * even(random);
}

bool is_product(const sdk::Node& node) { return node.op.ends_with("matmul"); }
bool is_attention(const sdk::Node& node) { return node.op.ends_with("attention"); }
bool only_moves(const sdk::Node& node) { return node.op == "slice" || node.op == "recent"; }
/// A rounded input would make it choose something else, which is no small error.
bool chooses(const sdk::Node& node) {
  return node.op == "route" || node.op == "select" || node.op == "lookup";
}

/// How one arithmetic treats the nodes of one graph.
struct Treatment {
  const sdk::Graph& graph;
  sdk::Arithmetic arithmetic;
  std::size_t tokens;
  std::size_t last_position;

  bool gives_ids(const sdk::Node& node) const {
    if (only_moves(node)) return gives_ids(graph.nodes[node.inputs[0]]);
    return node.op == "token" || node.op == "position" || node.op == "route" || node.op == "select";
  }

  reprise_precision operands_of(const sdk::Node& node) const {
    if (is_attention(node)) return std::max(arithmetic.attention, arithmetic.rows);
    if (!is_product(node)) return arithmetic.rows;
    const sdk::TypeInfo& type = node.weights[0].type();
    reprise_precision own =
        type.is_float() ? arithmetic.float_products : arithmetic.quantized_products;
    // Devices multiply such weights only by their like.
    if (type.type == REPRISE_BF16 && own == REPRISE_PRECISION_F16) own = REPRISE_PRECISION_BF16;
    return std::max(own, arithmetic.rows);
  }

  /// The relative error that arises inside a node: each of a sum's terms rounds it again, and an
  /// angle is a product of floats.
  double inner_error(const sdk::Node& node) const {
    if (node.op == "rope") {
      const std::vector<double>& it = node.numbers("frequencies");
      const double squares = std::inner_product(it.begin(), it.end(), it.begin(), 0.0);
      return 0x1p-23 * last_position * std::sqrt(squares / it.size());
    }
    // A device may do this as a product of the table and the shares of its rows.
    if (node.op == "resample") return kUsualRounding * unit_of(arithmetic.float_products);
    if (!is_product(node) && !is_attention(node)) return 0;
    const double unit =
        arithmetic.sums == REPRISE_PRECISION_F32 ? 0x1p-24 : unit_of(arithmetic.sums);
    const std::size_t terms =
        is_product(node) ? node.weights[0].columns()
                         : std::min<std::size_t>(tokens, node.integer("window", INT32_MAX));
    return kUsualRounding * unit * std::sqrt(terms / 2.0);
  }

  /// Gives a node's row as it arrives at a reader of that precision.
  sdk::RowFunction passing(const sdk::Node& node, reprise_precision precision) const {
    const std::size_t block = arithmetic.int8_block == 0 ? node.width : arithmetic.int8_block;
    return [=, width = node.width, error = inner_error(node)](const float* const* in, float* out) {
      std::copy_n(in[0], width, out);
      blur(error, {out, width});
      round_to(precision, block, {out, width});
    };
  }
};

/// The share of the errors that lies along some direction, and the standard error of that share.
struct Trend {
  double share = 0;
  double deviation = 0;
};

/// The errors of one row may hang together, so rows count as the samples.
Trend trend_of(std::span<const float> got, std::span<const float> wanted,
               std::span<const float> direction, std::size_t width) {
  Trend trend;
  for (std::size_t first = 0; first < wanted.size(); first += width) {
    double along = 0;
    for (std::size_t i = first; i < first + width; ++i)
      along += (double{got[i]} - wanted[i]) * direction[i];
    trend.share += along;
    trend.deviation += along * along;
  }
  const double squares = std::max(sum_of_products(direction, direction), 1e-60);
  return {std::abs(trend.share) / squares, std::sqrt(trend.deviation) / squares};
}

/// As many values, each their root mean square.
Floats level_of(std::span<const float> values) {
  const double usual = std::sqrt(sum_of_products(values, values) / values.size());
  Floats level(values.size(), static_cast<float>(usual));
  return level;
}

}  // namespace

RoundedGraph::RoundedGraph(const sdk::Graph& exact, const sdk::Arithmetic& arithmetic,
                           std::size_t tokens, std::size_t last_position)
    : graph_(exact) {
  const Treatment treatment{exact, arithmetic, tokens, last_position};
  graph_.nodes.clear();
  const auto add = [&](sdk::Node node) {
    graph_.nodes.push_back(std::move(node));
    return static_cast<sdk::Value>(graph_.nodes.size() - 1);
  };
  std::vector<sdk::Value> moved;
  std::map<std::pair<sdk::Value, reprise_precision>, sdk::Value> rounded;
  for (sdk::Node node : exact.nodes) {
    const reprise_precision precision = treatment.operands_of(node);
    // Cutting both operands and the result, where one should round, shrinks them by up to this. Of
    // whole numbers, only the scales and the few largest values are off alike in many results.
    drift_ = std::max(drift_, precision == REPRISE_PRECISION_INT8
                                  ? std::max(0x1p-8, 2 * unit_of(arithmetic.rows))
                                  : 2 * unit_of(precision) + unit_of(arithmetic.rows) / 2);
    for (sdk::Value& input : node.inputs) {
      const sdk::Node& source = exact.nodes[input];
      input = moved[input];
      if (chooses(node) || treatment.gives_ids(source)) continue;
      if (only_moves(node) && source.op == "input") continue;
      const auto [known, is_new] = rounded.try_emplace({input, precision});
      if (is_new) {
        known->second = add({"custom",
                             {input},
                             {},
                             {},
                             treatment.passing(source, precision),
                             source.width,
                             node.layer});
      }
      input = known->second;
    }
    moved.push_back(add(std::move(node)));
  }
  const sdk::Node& last = exact.nodes.back();
  if (last.op == "route" || !treatment.gives_ids(last))
    round_result_ = treatment.passing(last, arithmetic.rows);
}

RoundedGraph::Bounds RoundedGraph::bounds(Floats rounded, std::span<const float> wanted) const {
  const std::size_t width = graph_.nodes.back().width;
  for (auto at = rounded.begin(); round_result_ && at != rounded.end(); at += width) {
    const Floats row(at, at + width);
    const float* const input = row.data();
    round_result_(&input, &*at);
  }
  const double usual = usual_row_error(rounded, wanted, width);
  // Values below half a step are lost, and errors that pass through a norm shrink what is right.
  const double drift = drift_ + kMargin * usual * usual;
  return {kMargin * std::ranges::max(row_errors(rounded, wanted, width)), kMargin * usual,
          drift + kDeviations * trend_of(rounded, wanted, wanted, width).deviation,
          drift + kDeviations * trend_of(rounded, wanted, level_of(wanted), width).deviation};
}

void require_agreement(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                       const RoundedGraph::Bounds& bounds, const std::string& what) {
  require_close(got, wanted, width, bounds.worst_row, what);
  require_within("scale error", trend_of(got, wanted, wanted, width).share, bounds.scale, what);
  require_within("bias", trend_of(got, wanted, level_of(wanted), width).share, bounds.bias, what);
}

double usual_row_error(std::span<const float> got, std::span<const float> wanted,
                       std::size_t width) {
  const std::vector<double> errors = row_errors(got, wanted, width);
  return std::sqrt(std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0) /
                   errors.size());
}

}  // namespace reprise::check
