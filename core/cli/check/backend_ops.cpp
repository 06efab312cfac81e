// Each op by itself, against the reference, in shapes that fit no vector or tile.
#include <fmt/format.h>

#include "core/cli/check/random_model.hpp"
#include "core/cli/check/trial.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

/// Devices add up in 16 bits, and round the inputs of products to bytes.
constexpr double kOpError = 0.015;
constexpr double kProductError = 0.04;

/// Builds graphs whose inputs are slices of random rows, and tries each.
class Bench {
 public:
  explicit Bench(const Subject& subject) : subject_(subject), backend_(backend_of(subject)) {
    add({.op = "input", .width = kWidth});
    for (std::int32_t& token : tokens_) token = static_cast<std::int32_t>(random_() % 9);
    for (std::int32_t& position : positions_) position = static_cast<std::int32_t>(random_() % 300);
    for (std::uint32_t i = 30; i < 66; ++i) lookahead_[i] = 65 - i;
  }

  sdk::Value add(sdk::Node node) { return sdk::append(graph_, std::move(node)); }
  sdk::Value x(double width) {
    taken_ += width;
    return add({"slice",
                {0},
                {},
                {{"stride", {kWidth}}, {"offset", {taken_ - width}}, {"count", {width}}}});
  }
  sdk::Tensor tensor(std::vector<std::uint64_t> shape, reprise_type type = REPRISE_F32) {
    tensors_.emplace_back(type, std::move(shape)).randomize(random_, 0.3F);
    return tensors_.back().tensor();
  }

  void check(const sdk::Node& node) {
    add(node);
    std::normal_distribution<float> normal;
    std::uniform_real_distribution<float> on_grid;
    for (float& value : rows_) value = node.op == "resample" ? on_grid(random_) : normal(random_);
    try {
      compare(node);
      ++served_;
    } catch (const Skipped& reason) {
      refusal_ = describe(node) + ": " + reason.what();
    }
    graph_.nodes.resize(1);
    taken_ = 0;
  }

  /// A backend may refuse some shapes, and the report says so.
  std::string finish() const {
    if (served_ == 0) throw Skipped(refusal_);
    return refusal_.empty() ? "" : "but it refuses " + refusal_;
  }

 private:
  static constexpr std::uint32_t kWidth = 1024;
  static constexpr std::size_t kFirst = 68;
  static constexpr std::size_t kSecond = 12;
  static constexpr std::int32_t kOffset = 7;

  std::string describe(const sdk::Node& node) const {
    std::vector<std::string> parts;
    parts.reserve(node.inputs.size());
    for (const sdk::Value input : node.inputs)
      parts.push_back(std::to_string(graph_.nodes[input].width));
    if (!node.weights.empty()) {
      const sdk::Tensor& it = node.weights[0];
      parts.push_back(fmt::format("{} x {} {}", it.rows(), it.columns(), it.type().name));
    }
    return fmt::format("{}({})", node.op, join(parts));
  }

  /// Two feeds in one step; then, if the op allows, three single tokens.
  void compare(const sdk::Node& node) const {
    const bool takes_all = node.op == "join" || node.op == "mutual_attention";
    const std::uint32_t joined = node.op == "join" ? node.integer("count") : 1;
    reprise_limits limits = kTrialLimits;
    limits.pictures = node.attributes.contains("axes") || node.attributes.contains("lookahead") ||
                      node.op == "position";
    const Trial trial(backend_, graph_, limits);
    const ReferenceFeed one{Tokens(tokens_).first(kFirst), rows_.data(), 0,
                            limits.pictures != 0 ? positions_.data() : nullptr,
                            node.attributes.contains("lookahead") ? lookahead_.data() : nullptr};
    const ReferenceFeed two{Tokens(tokens_).subspan(kFirst, kSecond + (takes_all ? 0 : 3)),
                            &rows_[kFirst * kWidth], limits.pictures * kOffset};
    const auto part = [&](const Trial::Sequence& sequence, const ReferenceFeed& whole,
                          std::size_t first, std::size_t count) {
      reprise_feed feed = feed_of(sequence, whole.tokens.subspan(first, count));
      feed.output_count /= joined;
      feed.inputs = whole.inputs + first * kWidth;
      feed.position_offset = whole.position_offset;
      feed.positions = whole.positions;
      feed.lookahead = whole.lookahead;
      return feed;
    };
    const auto first = trial.create();
    const auto second = trial.create();
    auto got = trial.step({part(first, one, 0, kFirst), part(second, two, 0, kSecond)});
    for (std::size_t i = kSecond; i < two.tokens.size(); ++i) {
      const Floats row = trial.step({part(second, two, i, 1)})[0];
      got[1].insert(got[1].end(), row.begin(), row.end());
    }
    got[0].insert(got[0].end(), got[1].begin(), got[1].end());
    Floats wanted = reference_rows(graph_, one, dequantizer_for(subject_));
    for (const float value : reference_rows(graph_, two, dequantizer_for(subject_)))
      wanted.push_back(value);
    require_close(got[0], wanted, graph_.nodes.back().width,
                  node.op.ends_with("matmul") ? kProductError : kOpError, describe(node));
  }

  const Subject& subject_;
  PluginHandle<reprise_backend> backend_;
  sdk::Graph graph_;
  std::mt19937 random_{1};
  std::deque<MemoryTensor> tensors_;
  std::vector<std::int32_t> tokens_ = std::vector<std::int32_t>(kFirst + kSecond + 3);
  std::vector<std::int32_t> positions_ = std::vector<std::int32_t>(kFirst * REPRISE_AXES);
  std::vector<std::uint32_t> lookahead_ = std::vector<std::uint32_t>(kFirst);
  Floats rows_ = Floats(tokens_.size() * kWidth);
  double taken_ = 0;
  int served_ = 0;
  std::string refusal_;
};

/// Each is called with several awkward sizes.
struct OpCase {
  const char* op;
  void (*check)(Bench& b, const char* op, std::uint32_t n);
};
constexpr std::uint32_t kSizes[] = {3, 33, 100, 257};

void two_rows(Bench& b, const char* op, std::uint32_t n) {
  b.check({op, {b.x(n), b.x(n)}});
  if (op == std::string_view("sigmoid_gate")) b.check({op, {b.x(1), b.x(n)}});
  if (op == std::string_view("mul")) b.check({op, {b.x(3), b.x(3 * n)}});
  if (op == std::string_view("concat")) b.check({op, {b.x(6), b.x(3 * n)}, {}, {{"runs", {3}}}});
}

void by_value(Bench& b, const char* op, std::uint32_t n) {
  static const std::map<std::string, sdk::Attributes> settings = {
      {"sigmoid", {}},
      {"tanh", {{"cap", {0.7}}}},
      {"signed_root", {{"least", {0.1}}}},
      {"clamp", {{"low", {-0.3}}, {"high", {0.8}}}},
      {"scale", {{"factor", {1.7}}, {"offset", {0.4}}}},
      {"scale_by_position", {{"slope", {0.5}}, {"period", {5}}}},
      {"repeat", {{"count", {3}}}},
      {"mean", {{"count", {3}}}},
      {"recent", {{"count", {3}}}}};
  b.check({op, {b.x(3 * n)}, {}, settings.at(op)});
  if (op == std::string_view("clamp")) b.check({op, {b.x(n)}, {}, {{"high", {0.2}}}});
  if (op != std::string_view("scale")) return;
  b.check({op, {b.x(n)}, {b.tensor({1})}});
  b.check({op, {b.x(n)}, {b.tensor({n})}, settings.at(op)});
}

void norm(Bench& b, const char* op, std::uint32_t n) {
  if (op == std::string_view("layer_norm")) {
    return b.check({op, {b.x(n)}, {b.tensor({n}), b.tensor({n})}, {{"epsilon", {0.01}}}});
  }
  b.check({op, {b.x(n)}, {b.tensor({n})}, {{"epsilon", {0.1}}}});
  b.check({op, {b.x(3 * n)}, {b.tensor({n})}, {{"epsilon", {1e-6}}, {"gain_offset", {1}}}});
  b.check({op, {b.x(3 * n)}, {}, {{"epsilon", {1e-6}}, {"run", {1.0 * n}}}});
  b.check({op,
           {b.x(3 * n)},
           {b.tensor({3 * std::uint64_t{n}})},
           {{"epsilon", {1e-6}}, {"run", {1.0 * n}}}});
}

void rope(Bench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 16 : 64;
  sdk::Attributes attributes{{"head_size", {head}},
                             {"frequencies", {1, 0.4, 0.1, 0.02, 0.005, 0}},
                             {"adjacent", {n % 2 * 1.0}}};
  b.check({op, {b.x(3 * head)}, {}, attributes});
  attributes.insert({{"axes", {0, 1, 2, 2, 1, 0}}, {"gain", {1.3}}});
  b.check({op, {b.x(3 * head)}, {}, attributes});
  attributes["placed"] = {1};
  const sdk::Value recent = b.add({"recent", {b.add({"position"})}, {}, {{"count", {2}}}});
  const sdk::Value before =
      b.add({"slice", {recent}, {}, {{"stride", {6}}, {"offset", {0}}, {"count", {3}}}});
  b.check({op, {b.x(3 * head), before}, {}, attributes});
}

void attention(Bench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 64 : n == 100 ? 40 : 128;
  const double key_heads = n == 33 ? 3 : 1;
  const auto plain = [&] {
    return sdk::Node{op,
                     {b.x(3 * head), b.x(key_heads * head), b.x(key_heads * head)},
                     {},
                     {{"head_size", {head}}, {"scale", {0.2}}}};
  };
  b.check(plain());
  if (op != std::string_view("attention")) return;
  sdk::Node node = plain();
  node.attributes["window"] = {1.0 + n % 40};
  if (n == 100) node.attributes["lookahead"] = {1};
  if (n < 100) {
    node.attributes["sinks"] = {1};
    node.weights = {b.tensor({3})};
  }
  b.check(node);
  // The second reads the keys and values of the first.
  node = plain();
  sdk::Node first = node;
  first.attributes["window"] = {9};
  node.inputs[0] = b.add(first);
  b.check(node);
}

void latent_attention(Bench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 96 : 40;
  b.check({op,
           {b.x((n == 33 ? 6 : 5) * head), b.x((n == 33 ? 2 : 1) * head)},
           {},
           {{"head_size", {head}}, {"value_size", {n < 100 ? 64.0 : 24.0}}, {"scale", {0.2}}}});
}

/// Its scores are whole numbers, so that no rounding changes a choice, and many are equal.
sdk::Node select(Bench& b, std::uint32_t n) {
  const auto signs = [&](double width) {
    const sdk::Value steep = b.add({"scale", {b.x(width)}, {}, {{"factor", {1e9}}}});
    return b.add({"clamp", {steep}, {}, {{"low", {-1}}, {"high", {1}}}});
  };
  return {"select",
          {signs(3 * 32), signs(32)},
          {},
          {{"block", {n == 33 ? 2.0 : 4.0}}, {"count", {n < 100 ? 2.0 : 7.0}}}};
}

void sparse_attention(Bench& b, const char* op, std::uint32_t n) {
  const double keys = n == 33 ? 128 : 64;
  b.check({op,
           {b.x(6 * 64), b.x(keys), b.x(keys), b.add(select(b, n))},
           {},
           {{"head_size", {64}}, {"scale", {0.2}}}});
}

sdk::Node ngram_embed(Bench& b, std::uint32_t columns, reprise_type type = REPRISE_F32) {
  const sdk::Value token = b.add({"token", {}, {}, {{"stand_in", {0}}}});
  return {"ngram_embed",
          {b.add({"recent", {token}, {}, {{"count", {3}}}})},
          {b.tensor({20, columns}, type), b.tensor({17, columns}, type)},
          {{"multipliers", {23703573157769, 20109073645365, 8052911324071}},
           {"lengths", {1, 2, 3}},
           {"moduli", {7, 17, 13}},
           {"offsets", {0, 7, 24}},
           {"end", {4}}}};
}

void gated_delta(Bench& b, const char* op, std::uint32_t n) {
  const double key = n < 100 ? 32 : 16;
  b.check({op,
           {b.x(2 * key), b.x(2 * key), b.x(4 * 32), b.x(4), b.x(4)},
           {b.tensor({4}), b.tensor({4})},
           {{"head_size", {key}}, {"log_rates", {1}}, {"interleaved", {n % 2 * 1.0}}}});
}

void experts(Bench& b, const char* op, std::uint32_t n) {
  const sdk::Node route{"route", {b.x(7)}, {}, {{"count", {2}}, {"normalize", {n % 2 * 1.0}}}};
  if (op == route.op) {
    b.check(route);
    sdk::Node by_sigmoid{op, {b.x(7)}, {b.tensor({7})}, route.attributes};
    by_sigmoid.attributes["sigmoid"] = {1};
    return b.check(by_sigmoid);
  }
  if (op == std::string_view("indexed_rows"))
    return b.check({op, {b.add(route)}, {n == 3 ? b.tensor({7}) : b.tensor({7, n})}});
  if (op == std::string_view("mix")) return b.check({op, {b.x(2 * n), b.add(route)}});
  sdk::Node node{op, {b.x(n == 100 ? 2 * n : n), b.add(route)}};
  for (int i = 0; i < (n == 33 ? 7 : 1); ++i) {
    node.weights.push_back(n == 33 ? b.tensor({48, n}) : b.tensor({7, 48, n}));
  }
  b.check(node);
}

constexpr OpCase kOpCases[] = {
    {"embed",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {}, {b.tensor({9, n})}});
     }},
    {"matmul",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {b.tensor({17, n})}});
       b.check({op, {b.x(96)}, {b.tensor({n, 96}), b.tensor({n})}});
     }},
    {"head_matmul",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(3 * n)}, {b.tensor({3, 48, n})}});
     }},
    {"token",
     [](Bench& b, const char* op, std::uint32_t /*n*/) {
       b.check({op, {}, {}, {{"stand_in", {0}}}});
     }},
    {"position", [](Bench& b, const char* op, std::uint32_t /*n*/) { b.check({op}); }},
    {"ngram_embed",
     [](Bench& b, const char* /*op*/, std::uint32_t n) { b.check(ngram_embed(b, n)); }},
    {"dot",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n - n % 3), b.x(n - n % 3)}, {}, {{"run", {std::floor(n / 3.0)}}}});
     }},
    {"sigmoid", by_value},
    {"tanh", by_value},
    {"signed_root", by_value},
    {"clamp", by_value},
    {"scale", by_value},
    {"scale_by_position", by_value},
    {"repeat", by_value},
    {"mean", by_value},
    {"recent", by_value},
    {"mul", two_rows},
    {"add", two_rows},
    {"concat", two_rows},
    {"swiglu", two_rows},
    {"sigmoid_gate", two_rows},
    {"gelu",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {}, {{"tanh", {n % 2 * 1.0}}}});
     }},
    {"slice",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check(
           {op, {b.x(3 * n)}, {}, {{"stride", {1.0 * n}}, {"offset", {1}}, {"count", {n - 2.0}}}});
     }},
    {"rms_norm", norm},
    {"layer_norm", norm},
    {"rope", rope},
    {"lookup",
     [](Bench& b, const char* op, std::uint32_t n) {
       const sdk::Value numbers = b.add({"scale", {b.x(n % 3 + 1)}, {}, {{"factor", {8}}}});
       b.check({op, {numbers}, {b.tensor({9, n})}});
     }},
    {"resample",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(2)}, {b.tensor({25, n})}});
     }},
    {"route", experts},
    {"indexed_matmul", experts},
    {"indexed_rows", experts},
    {"mix", experts},
    {"join",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {}, {{"count", {4}}}});
     }},
    {"attention", attention},
    {"mutual_attention", attention},
    {"latent_attention", latent_attention},
    {"select", [](Bench& b, const char* /*op*/, std::uint32_t n) { b.check(select(b, n)); }},
    {"sparse_attention", sparse_attention},
    {"convolution",
     [](Bench& b, const char* op, std::uint32_t n) {
       const std::uint32_t channels = n == 3 ? 128 : n;
       b.check({op, {b.x(channels)}, {b.tensor({channels, 2 + n % 5})}});
       b.check({op, {b.x(channels)}, {b.tensor({channels, 4})}, {{"dilation", {3}}}});
     }},
    {"gated_delta", gated_delta},
    {"custom",
     [](Bench& b, const char* op, std::uint32_t n) {
       b.check({.op = op,
                .inputs = {b.x(2), b.x(n)},
                .function = [](const float* const* in, float* out) { *out = in[0][1] * in[1][2]; },
                .width = 1});
     }},
};

void refuses_the_unknown(const Subject& subject) {
  const auto backend = backend_of(subject);
  // Or a backend that refuses everything would pass.
  const Trial known(backend, {{{.op = "input", .width = 8}, {"add", {0, 0}, {}, {}, {}, 8}}});
  for (const sdk::Node& node : {sdk::Node{.op = "unheard_of", .inputs = {0}, .width = 8},
                                sdk::Node{"add", {0, 0}, {}, {{"unheard_of", {1}}}, {}, 8}}) {
    const sdk::ExportedGraph graph({{{.op = "input", .width = 8}, node}});
    auto error = sdk::sized<reprise_error>();
    require(backend.table->accepts(backend.table, backend.host, graph.get()->nodes[1], &error) ==
                    REPRISE_UNSUPPORTED &&
                error.message[0] != '\0',
            "`accepts` did not give REPRISE_UNSUPPORTED, with a reason, for " + node.op);
  }
}

}  // namespace

Rules backend_op_rules(const Subject& subject) {
  Rules rules{{"it refuses an op or an attribute that it does not know",
               [&] { refuses_the_unknown(subject); }}};
  for (const OpCase& each : kOpCases) {
    rules.push_back({fmt::format("op {} agrees with the reference", each.op), [&] {
                       Bench bench(subject);
                       for (const std::uint32_t size : kSizes) each.check(bench, each.op, size);
                       subject.remark = bench.finish();
                     }});
  }
  for (const sdk::TypeInfo& type : sdk::kTypes) {
    rules.push_back({fmt::format("weights of type {} agree with the reference", type.name), [&] {
                       Bench b(subject);
                       b.check({"embed", {}, {b.tensor({9, 256}, type.type)}});
                       b.check({"matmul", {b.x(768)}, {b.tensor({33, 768}, type.type)}});
                       b.check(ngram_embed(b, 256, type.type));
                       subject.remark = b.finish();
                     }});
  }
  return rules;
}

}  // namespace reprise::check
