#include "core/cli/compare/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>

#include "core/cli/compare/setup.hpp"

namespace reprise::compare {
namespace {

using Row = std::span<const float>;

/// What any node may be off by. Results in bfloat16 take half of each.
constexpr double kLeastMedian = 0.008;
constexpr double kLeastWorst = 0.02;
constexpr double kLeastScale = 0.006;
/// A row that is made of other experts or blocks is still not off by more.
constexpr double kWholly = 10;
/// In a narrower row, noise does not average out of the scale.
constexpr std::size_t kLeastScaleWidth = 32;

double dot(Row a, Row b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](double x, double y) { return x * y; });
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Returns a place for each expert or block, with its share if it was chosen. Ids that are near
/// each other are not alike, and would drown the shares.
Rows spread_choices(const sdk::Node& node, const Rows& rows, std::size_t places) {
  const std::size_t count = node.op == "route" ? node.width / 2 : node.width;
  std::vector<float> spread(rows->size() / node.width * places);
  for (std::size_t row = 0; row < rows->size() / node.width; ++row) {
    const Row own = Row(*rows).subspan(row * node.width, node.width);
    for (std::size_t i = 0; i < count; ++i) {
      if (own[i] >= 0 && own[i] < static_cast<float>(places)) {
        spread[row * places + static_cast<std::size_t>(own[i])] +=
            count < own.size() ? own[count + i] : 1;
      } else if (own[i] != -1) {
        spread[row * places] = NAN;
      }
    }
  }
  return std::make_shared<const std::vector<float>>(std::move(spread));
}

Errors measure_rows(Row got, Row wanted, std::size_t width, std::size_t tokens) {
  const std::size_t rows = wanted.size() / width;
  std::vector<double> squares(rows);
  for (std::size_t i = 0; i < rows; ++i) {
    const Row row = wanted.subspan(i * width, width);
    if (const double sum = dot(row, row); std::isfinite(sum)) squares[i] = sum;
  }
  const double usual = std::max(median_of(squares), 1e-30);
  Errors all;
  const std::array<std::size_t, kPhases + 1> starts = {0, rows - decoded_of(tokens), rows};
  std::vector<float> gap(width);
  for (const Phase phase : {kPrefill, kDecode}) {
    std::vector<double> errors;
    std::vector<double> scales;
    for (std::size_t i = starts[phase]; i < starts[phase + 1]; ++i) {
      const Row row = wanted.subspan(i * width, width);
      std::ranges::transform(got.subspan(i * width, width), row, gap.begin(), std::minus());
      const double size = std::max(squares[i], usual);
      const double error = std::sqrt(dot(gap, gap) / size);
      errors.push_back(std::isfinite(error) ? error : INFINITY);
      const bool has_scale = std::isfinite(error) && width >= kLeastScaleWidth && squares[i] > 0;
      scales.push_back(has_scale ? dot(gap, row) / squares[i] : 0);
    }
    const auto worst = std::ranges::max_element(errors);
    all[phase] = {median_of(errors), *worst,
                  tokens - rows + starts[phase] + (worst - errors.begin()), median_of(scales)};
  }
  return all;
}

double noise_of_integers(double block_bytes, double block_values) {
  const double bits = 8 * block_bytes / block_values;
  return bits < 16 ? std::exp2(1 - bits) : 0;
}

/// The blocks are as long as any that backends use. A backend's own 127 steps would change nothing
/// that it does not change itself.
void round_to_bytes(std::span<float> row) {
  constexpr std::size_t kBlock = 256;
  constexpr float kSteps = 113;
  for (std::size_t at = 0; at < row.size(); at += kBlock) {
    const std::span<float> block = row.subspan(at, std::min(kBlock, row.size() - at));
    const float step =
        std::abs(std::ranges::max(block, {}, [](float it) { return std::abs(it); })) / kSteps;
    if (!(step > 0)) continue;
    for (float& value : block) value = std::round(value / step) * step;
  }
}

}  // namespace

Errors measure(const sdk::Node& node, const Rows& got, const Rows& wanted, std::size_t tokens) {
  if (!chooses(node)) return measure_rows(*got, *wanted, node.width, tokens);
  constexpr std::size_t kMostExperts = 4096;
  const std::size_t places = node.op == "route" ? kMostExperts : tokens / node.integer("block") + 1;
  return measure_rows(*spread_choices(node, got, places), *spread_choices(node, wanted, places),
                      places, tokens);
}

double noise_of(const sdk::TypeInfo& type) {
  return noise_of_integers(type.block_bytes, type.block_values);
}

double noise_of(const reprise_kv_quantizer* quantizer) {
  if (quantizer == nullptr) return 0;
  const double noise = noise_of_integers(quantizer->block_bytes, quantizer->block_values);
  const std::string_view layout = quantizer->layout;
  if (noise == 0 || layout == REPRISE_KV_LAYOUT_Q8_0) return noise;
  // A layout that we do not know may be of small floats, which spend most bits on the exponent.
  constexpr double kFloatOfEightBits = 0.06;
  return std::max(noise, kFloatOfEightBits);
}

std::vector<Rows> rounded(const sdk::Graph& graph, const Piece& piece, std::vector<Rows> inputs,
                          const Rounding& rounding) {
  constexpr float kBfloat16 = 0x1p-8F;
  std::minstd_rand random;
  std::uniform_real_distribution<float> within_one(-1, 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto routes_by_it = [&](sdk::Value reader) {
      return reader != piece.nodes.back() && graph.nodes[reader].op == "route" &&
             graph.nodes[reader].inputs[0] == piece.given[i];
    };
    // Ids and positions are exact, and other experts would not be a matter of rounding.
    const auto is_whole = [](float value) { return value == std::round(value); };
    if (std::ranges::any_of(piece.nodes, routes_by_it) || std::ranges::all_of(*inputs[i], is_whole))
      continue;
    std::vector<float> values = *inputs[i];
    const std::size_t width = graph.nodes[piece.given[i]].width;
    for (std::size_t at = 0; at < values.size(); at += width) {
      const std::span<float> row = std::span(values).subspan(at, width);
      // Values that are even within one have a mean square of a third.
      const auto reach = static_cast<float>(
          rounding.noise * std::sqrt(3 * dot(row, row) / static_cast<double>(width)));
      for (float& value : row) value *= 1 + kBfloat16 * within_one(random);
      if (rounding.bytes) round_to_bytes(row);
      for (float& value : row) value += reach * within_one(random);
    }
    inputs[i] = std::make_shared<const std::vector<float>>(std::move(values));
  }
  return inputs;
}

Bounds bounds_for(const sdk::Graph& graph, const Piece& piece, const Errors& moved,
                  const Rounding& rounding) {
  // Rounding that makes a result infinite explains nothing.
  const auto most = [&](double Spread::*member) {
    const double it = std::max(std::abs(moved[kPrefill].*member), std::abs(moved[kDecode].*member));
    return std::isfinite(it) ? it : 0;
  };
  // If a piece chooses by values that it has computed, any rounding may change a few rows wholly.
  const bool flips = std::ranges::any_of(piece.nodes, [&](sdk::Value index) {
    const sdk::Node& node = graph.nodes[index];
    return node.op == "select" ||
           (node.op == "route" && !std::ranges::binary_search(piece.given, node.inputs[0]));
  });
  // A quantized weight is off in the same direction for every token.
  const double lean = 0.75 * rounding.noise;
  return {kLeastMedian + 2 * most(&Spread::median) + lean,
          flips ? kWholly : kLeastWorst + 3 * most(&Spread::worst) + lean,
          kLeastScale + most(&Spread::median) / 6 + most(&Spread::scale) + lean};
}

std::optional<Excess> find_excess(const Errors& errors, const Bounds& bounds) {
  for (const Phase phase : {kPrefill, kDecode}) {
    const Spread& it = errors[phase];
    if (it.median > bounds.median)
      return Excess{phase, "median", it.median, bounds.median, it.worst_token};
    if (std::abs(it.scale) > bounds.scale)
      return Excess{phase, "scale", it.scale, bounds.scale, it.worst_token};
    if (it.worst > bounds.worst)
      return Excess{phase, "worst", it.worst, bounds.worst, it.worst_token};
  }
  return {};
}

}  // namespace reprise::compare
