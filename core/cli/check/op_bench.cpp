#include "core/cli/check/op_bench.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/cli/check/rounding.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

/// The second sequence's tokens in the shared step.
constexpr std::uint32_t kShared = 12;
/// The first sequence's positions are below this, if it has its own.
constexpr std::uint32_t kPositions = 300;

/// No arithmetic excuses more than these in a row, on inputs that are easy.
constexpr double kOpError = 0.015;
constexpr double kProductError = 0.04;
/// Easy inputs are together no wider than this, and of none of these magnitudes.
constexpr std::uint32_t kEasyWidth = 1024;
const std::map<Draw, const char*> kHardDraws = {{Draw::outliers, " with outliers"},
                                                {Draw::massive, " with a massive value"},
                                                {Draw::small, " of small values"},
                                                {Draw::large, " of large values"},
                                                {Draw::shifted, " of values around 3.5"}};

void fill(std::span<float> row, Draw draw, std::mt19937& random) {
  std::normal_distribution<float> normal;
  if (draw == Draw::share) {
    std::ranges::generate(row, [&] { return std::uniform_real_distribution<float>()(random); });
  } else if (draw == Draw::ranks) {
    const float step = 4.0F / std::bit_ceil(row.size());
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = step * i - 2;
    std::ranges::shuffle(row, random);
  } else {
    for (float& value : row) value = normal(random);
  }
  for (float& value : row) {
    if (draw == Draw::small) value *= 0.003F;
    if (draw == Draw::large) value *= 30;
    if (draw == Draw::shifted) value = 3.5F + value / 2;
    if (draw == Draw::halves) value = std::floor(8 * value) + 0.5F;
  }
  if (draw == Draw::massive) row[row.size() / 2] = 20'000 + 2000 * normal(random);
  if (draw != Draw::outliers) return;
  std::size_t channel = 0;
  for (const float size : {30, 60, 100, 300, 600}) row[channel += row.size() / 6] *= size;
}

void append(Floats& all, const Floats& more) { all.insert(all.end(), more.begin(), more.end()); }

}  // namespace

OpBench::OpBench(const Subject& subject) : backend_(backend_of(subject)) {
  add({.op = "input", .width = sdk::kMaxWidth});
}

sdk::Value OpBench::x(double width, Draw draw) {
  inputs_.push_back({static_cast<std::uint32_t>(width), draw});
  const double offset = std::exchange(taken_, taken_ + inputs_.back().width);
  return add(
      {"slice", {0}, {}, {{"stride", {sdk::kMaxWidth}}, {"offset", {offset}}, {"count", {width}}}});
}

sdk::Tensor OpBench::tensor(std::vector<std::uint64_t> shape, reprise_type type, float size) {
  tensors_.emplace_back(type, std::move(shape)).randomize(random_, size);
  return tensors_.back().tensor();
}

void OpBench::check(const sdk::Node& node, const Feeding& feeding) {
  add(node);
  graph_.nodes[0].width = taken_ / 64 * 64 + 64;
  for (sdk::Node& each : graph_.nodes) {
    if (each.inputs == std::vector<sdk::Value>{0})
      each.attributes["stride"] = {1.0 * graph_.nodes[0].width};
  }
  try {
    compare(feeding);
    ++served_;
  } catch (const Skipped& reason) {
    refusal_ = describe(feeding) + ": " + reason.what();
  }
  graph_.nodes = {{.op = "input", .width = sdk::kMaxWidth}};
  inputs_.clear();
  taken_ = 0;
}

std::string OpBench::finish() const {
  if (served_ == 0) throw Skipped(refusal_);
  return refusal_.empty() ? "" : "but it refuses " + refusal_;
}

Floats OpBench::draw_rows(std::size_t count) {
  Floats rows(count * graph_.nodes[0].width, 1);
  for (std::size_t row = 0; row < count; ++row) {
    std::size_t at = row * graph_.nodes[0].width;
    for (const auto& [width, draw] : inputs_)
      fill(std::span(rows).subspan(std::exchange(at, at + width), width), draw, random_);
  }
  return rows;
}

std::string OpBench::describe(const Feeding& feeding) const {
  const sdk::Node& node = graph_.nodes.back();
  std::vector<std::string> parts;
  parts.reserve(node.inputs.size() + 1);
  for (const sdk::Value input : node.inputs)
    parts.push_back(std::to_string(graph_.nodes[input].width));
  if (!node.weights.empty()) {
    const sdk::Tensor& it = node.weights[0];
    parts.push_back(fmt::format("{} x {} {}", it.rows(), it.columns(), it.type().name));
  }
  std::string text = fmt::format("{}({})", node.op, join(parts));
  if (!inputs_.empty() && kHardDraws.contains(inputs_[0].draw))
    text += kHardDraws.at(inputs_[0].draw);
  if (feeding.first > kTrialLimits.step_tokens) text += fmt::format(" of {} tokens", feeding.first);
  if (feeding.single > kShared) text += " of single tokens";
  if (feeding.depth > 0) text += fmt::format(" after {} tokens", feeding.depth);
  if (feeding.offset > 0) text += fmt::format(" at position {}", feeding.offset);
  return text;
}

bool OpBench::is_easy(const Feeding& feeding) const {
  return taken_ <= kEasyWidth && feeding.depth == 0 && feeding.offset == 0 &&
         feeding.first <= kTrialLimits.step_tokens &&
         std::ranges::none_of(inputs_,
                              [](const Input& it) { return kHardDraws.contains(it.draw); });
}

void OpBench::compare(const Feeding& feeding) {
  const sdk::Node& node = graph_.nodes.back();
  const std::size_t width = graph_.nodes[0].width;
  const bool takes_all = node.op == "join" || node.op == "mutual_attention";
  const std::uint32_t joined = node.op == "join" ? node.integer("count") : 1;
  const bool has_positions = node.attributes.contains("axes") || node.op == "position" ||
                             node.attributes.contains("lookahead");
  const std::uint32_t length = feeding.depth + kShared + (takes_all ? 0 : feeding.single);
  reprise_limits limits = kTrialLimits;
  limits.pictures = has_positions || feeding.offset != 0;
  limits.step_tokens = limits.step_outputs = std::max(limits.step_tokens, feeding.first + kShared);
  limits.context = std::max(limits.context, limits.step_tokens) + feeding.depth;
  limits.pool_tokens += feeding.depth;
  if (takes_all) limits.step_tokens += feeding.depth;
  const Trial trial(backend_, graph_, limits);

  std::vector<std::int32_t> tokens(feeding.first + length);
  std::vector<std::int32_t> positions(feeding.first * REPRISE_AXES);
  std::vector<std::uint32_t> lookahead(feeding.first);
  const std::uint64_t vocabulary = node.op == "embed" ? node.weights[0].rows() : 9;
  for (std::int32_t& token : tokens) token = static_cast<std::int32_t>(random_() % vocabulary);
  for (std::int32_t& it : positions) it = static_cast<std::int32_t>(random_() % kPositions);
  for (std::uint32_t i = 30; i + 2 < feeding.first; ++i) lookahead[i] = feeding.first - 3 - i;
  const Floats rows = draw_rows(tokens.size());
  const ReferenceFeed one{Tokens(tokens).first(feeding.first), rows.data(), 0,
                          has_positions ? positions.data() : nullptr,
                          node.attributes.contains("lookahead") ? lookahead.data() : nullptr};
  const ReferenceFeed two{.tokens = Tokens(tokens).subspan(feeding.first),
                          .inputs = &rows[feeding.first * width],
                          .position_offset = feeding.offset + (has_positions ? 7 : 0),
                          .first_row = feeding.depth};

  const auto feed = [&](const Trial::Sequence& sequence, const ReferenceFeed& whole,
                        std::size_t first, std::size_t count, std::uint32_t outputs) {
    reprise_feed it = feed_of(sequence, whole.tokens.subspan(first, count));
    it.output_count = outputs / joined;
    it.inputs = whole.inputs + first * width;
    it.position_offset = whole.position_offset;
    it.positions = whole.positions;
    it.lookahead = whole.lookahead;
    return it;
  };
  const auto first = trial.create();
  const auto second = trial.create();
  const std::size_t start = takes_all ? 0 : feeding.depth;
  for (std::size_t done = 0; done < start; done += limits.step_tokens)
    trial.step(
        {feed(second, two, done, std::min<std::size_t>(limits.step_tokens, start - done), 0)});
  const auto both =
      trial.step({feed(first, one, 0, feeding.first, feeding.first),
                  feed(second, two, start, feeding.depth + kShared - start, kShared)});
  Floats got = both[0];
  append(got, both[1]);
  for (std::size_t i = feeding.depth + kShared; i < length; ++i)
    append(got, trial.step({feed(second, two, i, 1, 1)})[0]);

  const auto reference = [&](const sdk::Graph& graph) {
    Floats all = reference_rows(graph, one);
    append(all, reference_rows(graph, two));
    return all;
  };
  const Floats wanted = reference(graph_);
  const RoundedGraph rounded(graph_, trial.arithmetic(), std::max(length, feeding.first),
                             std::max(kPositions, feeding.offset + length));
  RoundedGraph::Bounds bounds = rounded.bounds(reference(rounded.graph()), wanted);
  if (is_easy(feeding)) {
    bounds.worst_row =
        std::min(bounds.worst_row, node.op.ends_with("matmul") ? kProductError : kOpError);
  }
  require_agreement(got, wanted, node.width, bounds, describe(feeding));
}

sdk::Node whole_select(OpBench& bench, double head_size, double block, double count) {
  const auto signs = [&](double width) {
    const sdk::Value steep =
        bench.add({"scale", {bench.x(width, Draw::halves)}, {}, {{"factor", {4}}}});
    return bench.add({"clamp", {steep}, {}, {{"low", {-1}}, {"high", {1}}}});
  };
  return {"select",
          {signs(3 * head_size), signs(head_size)},
          {},
          {{"block", {block}}, {"count", {count}}}};
}

}  // namespace reprise::check
