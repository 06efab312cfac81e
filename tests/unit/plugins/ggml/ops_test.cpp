// Each op by itself, against the cpu backend, which its own tests hold to a reference in doubles.
#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// A graph whose inputs are slices of random rows.
class Bench {
 public:
  Bench() { add({.op = "input", .width = kWidth}); }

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

  /// Two feeds together, of which the last rows are compared; then, if it may, single tokens.
  void check(const sdk::Node& node, bool whole_feeds = false) {
    add(node);
    std::normal_distribution<float> normal;
    for (float& value : rows_) value = normal(random_);
    for (float& value : std::span(rows_).first(40 * kWidth)) value = std::abs(value) / 4;
    for (auto& position : positions_) position = static_cast<std::int32_t>(random_() % 300);
    sdk::Limits limits{256, 64, 64, 512, 2};
    limits.pictures = true;
    cpu::Model reference(graph_, limits, with_threads(1));
    ggml::Model model = on_gpu(graph_, limits);
    CAPTURE(node.op, graph_.nodes.size(), model.traits().device);
    CHECK(worst_error(run(model, whole_feeds), run(reference, whole_feeds),
                      graph_.nodes.back().width) < kOneOp);
    if (&tested_kind() == &vulkan::kKind) {
      CHECK((model.traits().device.find("on the CPU") != std::string::npos) ==
            (node.op == "custom"));
    }
    graph_.nodes.resize(1);
    taken_ = 0;
  }

  bool with_pictures = false;

 private:
  static constexpr std::uint32_t kWidth = 1024;

  Logits run(sdk::Model& model, bool whole_feeds) const {
    const std::size_t width = graph_.nodes.back().width;
    Logits logits((whole_feeds ? 13 : 15) * width);
    const std::int32_t tokens[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7};
    std::vector<std::int32_t> text;
    text.reserve(40);
    for (std::size_t i = 0; i < 40; ++i) text.push_back(tokens[i % 14]);
    std::vector<const float*> given(40);
    given[33] = given[38] = &rows_[5];
    const auto first = model.create();
    const auto second = model.create();
    first->reserve(50);
    second->reserve(50);
    sdk::Feed feeds[] = {
        {first.get(), text, 10, logits.data(), 0, 0, rows_.data()},
        {second.get(), Tokens(tokens, 12), 3, &logits[10 * width], 0, 7, &rows_[40 * kWidth]}};
    if (with_pictures) {
      feeds[0].positions = positions_.data();
      feeds[0].embeddings = given.data();
    }
    model.step(feeds);
    for (std::size_t i = 13; i * width < logits.size(); ++i) {
      const sdk::Feed one{second.get(),
                          Tokens(&tokens[i - 5], 1),
                          1,
                          &logits[i * width],
                          0,
                          7,
                          &rows_[(40 + i) * kWidth]};
      model.step({&one, 1});
    }
    return logits;
  }

  sdk::Graph graph_;
  std::mt19937 random_{1};
  std::deque<MemoryTensor> tensors_;
  std::vector<float> rows_ = std::vector<float>(56 * kWidth);
  std::vector<std::int32_t> positions_ = std::vector<std::int32_t>(40 * REPRISE_AXES);
  double taken_ = 0;
};

}  // namespace

TEST_CASE("ops on rows") {
  Bench b;
  for (const char* op : {"add", "concat", "swiglu", "sigmoid_gate"})
    b.check({op, {b.x(40), b.x(40)}});
  b.check({"sigmoid_gate", {b.x(1), b.x(40)}});
  for (const double tanh : {0, 1}) b.check({"gelu", {b.x(40)}, {}, {{"tanh", {tanh}}}});
  b.check({"slice", {b.x(60)}, {}, {{"stride", {20}}, {"offset", {3}}, {"count", {7}}}});
  b.check({"rms_norm", {b.x(64)}, {b.tensor({64})}, {{"epsilon", {0.01}}}});
  b.check({"rms_norm", {b.x(64)}, {b.tensor({16})}, {{"epsilon", {1e-6}}, {"gain_offset", {1}}}});
  b.check({"layer_norm", {b.x(48)}, {b.tensor({48}), b.tensor({48})}, {{"epsilon", {0.01}}}});
  b.check({"matmul", {b.x(64)}, {b.tensor({20, 64}), b.tensor({20})}});
  b.check({.op = "custom",
           .inputs = {b.x(2), b.x(3)},
           .function = [](const float* const* in, float* out) { *out = in[0][1] * in[1][2]; },
           .width = 1});
}

TEST_CASE("ops on values and on runs") {
  Bench b;
  for (const double narrow : {1, 4, 40}) b.check({"mul", {b.x(narrow), b.x(40)}});
  b.check({"dot", {b.x(40), b.x(40)}, {}, {{"run", {10}}}});
  for (const char* op : {"repeat", "mean"}) b.check({op, {b.x(30)}, {}, {{"count", {3}}}});
  b.check({"concat", {b.x(6), b.x(30)}, {}, {{"runs", {3}}}});
  b.check({"sigmoid", {b.x(40)}});
  b.check({"tanh", {b.x(40)}, {}, {{"cap", {0.7}}}});
  b.check({"signed_root", {b.x(40)}, {}, {{"least", {0.1}}}});
  b.check({"scale", {b.x(40)}, {b.tensor({1})}, {{"factor", {1.7}}, {"offset", {0.4}}}});
  b.check({"scale_by_position", {b.x(40)}, {}, {{"slope", {0.5}}, {"period", {5}}}});
  b.check({"rms_norm", {b.x(64)}, {}, {{"epsilon", {1e-6}}, {"run", {16}}, {"gain_offset", {1}}}});
  b.check({"rms_norm", {b.x(64)}, {b.tensor({64})}, {{"epsilon", {1e-6}}, {"run", {16}}}});
  b.check({"head_matmul", {b.x(128)}, {b.tensor({2, 32, 64})}});
  // ggml's own clamp would write over x.
  const sdk::Value x = b.x(40);
  b.check({"add", {x, b.add({"clamp", {x}, {}, {{"high", {0.1}}}})}});
}

TEST_CASE("ops for pictures") {
  Bench b;
  b.with_pictures = true;
  b.check({"embed", {}, {b.tensor({10, 64}, REPRISE_Q8_0)}});
  for (const reprise_type type : {REPRISE_F32, REPRISE_Q8_0}) {
    b.check({"resample", {b.x(2)}, {b.tensor({64, 32}, type)}});
  }
  b.check({"token", {}, {}, {{"stand_in", {70}}}});
  b.check({"position"});
  b.check({"lookup", {b.add({"position"})}, {b.tensor({9, 32})}});
  b.check({"mutual_attention",
           {b.x(96), b.x(96), b.x(96)},
           {},
           {{"head_size", {32}}, {"scale", {0.3}}}},
          true);
  b.check({"join", {b.x(10)}, {}, {{"count", {4}}}}, true);
  b.check({"mutual_attention",
           {b.x(128), b.x(128), b.x(128)},
           {},
           {{"head_size", {64}}, {"scale", {0.3}}}},
          true);
}

TEST_CASE("rope, with offsets, axes and a gain") {
  Bench b;
  for (const bool pictures : {false, true}) {
    for (const double adjacent : {0, 1}) {
      b.with_pictures = pictures;
      b.check({"rope",
               {b.x(48)},
               {},
               {{"head_size", {16}},
                {"frequencies", {1, 0.4, 0.1, 0.02, 0.005, 0}},
                {"adjacent", {adjacent}},
                {"axes", {0, 1, 2, 2, 1, 0}},
                {"gain", {1.3}}}});
    }
  }
}

TEST_CASE("rope, with the frequencies of real models") {
  Bench b;
  b.with_pictures = true;
  const auto rope = [&](double size, double base) {
    std::vector<double> frequencies(size / 2);
    for (std::size_t i = 0; i < frequencies.size(); ++i)
      frequencies[i] = std::pow(base, -2.0 * i / size);
    return sdk::Node{"rope",
                     {b.x(2 * size)},
                     {},
                     {{"head_size", {size}}, {"frequencies", frequencies}, {"adjacent", {0}}}};
  };
  for (const double still : {0.0, 1e-30}) {  // Gemma 4 turns a quarter of its pairs.
    sdk::Node node = rope(512, 1e6);
    std::fill_n(&node.attributes["frequencies"][64], 192, still);
    b.check(node);
  }
  sdk::Node yarn = rope(64, 150000);
  for (int i = 8; i < 32; ++i)
    yarn.attributes["frequencies"][i] /= std::min(1.0 + 3 * (i - 8), 32.0);
  yarn.attributes["gain"] = {1.3466};
  b.check(yarn);
  sdk::Node grid = rope(72, 100);
  grid.attributes["axes"].assign(18, 1);
  grid.attributes["axes"].resize(36, 2);
  b.check(grid);
  // The position of the token before.
  grid.inputs = {b.x(144), b.add({"recent", {b.add({"position"})}, {}, {{"count", {2}}}})};
  grid.inputs[1] =
      b.add({"slice", {grid.inputs[1]}, {}, {{"stride", {6}}, {"offset", {0}}, {"count", {3}}}});
  grid.attributes["placed"] = {1};
  b.check(grid);
}

TEST_CASE("ops for experts") {
  Bench b;
  const auto route = [&](double normalize) {
    return sdk::Node{"route", {b.x(8)}, {}, {{"count", {2}}, {"normalize", {normalize}}}};
  };
  for (const double normalize : {0, 1}) {
    b.check(route(normalize));
    b.check({"mix", {b.x(64), b.add(route(normalize))}});
    sdk::Node by_sigmoid = route(normalize);
    by_sigmoid.attributes["sigmoid"] = {1};
    by_sigmoid.weights = {b.tensor({8})};
    b.check(by_sigmoid);
  }
  b.check({"indexed_rows", {b.add(route(1))}, {b.tensor({8})}});
  b.check({"indexed_rows", {b.add(route(1))}, {b.tensor({8, 20})}});
  b.check({"indexed_matmul", {b.x(64), b.add(route(1))}, {b.tensor({8, 32, 64})}});
  sdk::Node apart{"indexed_matmul", {b.x(128), b.add(route(1))}};
  for (int i = 0; i < 8; ++i) apart.weights.push_back(b.tensor({32, 64}));
  b.check(apart);
}

TEST_CASE("ops with a state") {
  Bench b;
  b.check({"attention", {b.x(128), b.x(64), b.x(64)}, {}, {{"head_size", {64}}, {"scale", {0.2}}}});
  for (const std::uint64_t taps : {2, 4, 7}) {
    b.check({"convolution", {b.x(128)}, {b.tensor({128, taps})}});
  }
  b.check({"convolution", {b.x(50)}, {b.tensor({50, 4})}, {{"dilation", {3}}}});
  for (const double count : {1, 3}) b.check({"recent", {b.x(5)}, {}, {{"count", {count}}}});
  struct Sizes {
    double key, value, interleaved;
  };
  for (const auto [key, value, interleaved] :
       {Sizes{32, 32, 0}, {32, 32, 1}, {16, 32, 0}, {64, 32, 1}}) {
    b.check({"gated_delta",
             {b.x(2 * key), b.x(2 * key), b.x(4 * value), b.x(4), b.x(4)},
             {b.tensor({4}), b.tensor({4})},
             {{"head_size", {key}}, {"log_rates", {1}}, {"interleaved", {interleaved}}}});
  }
}

/// Each size has kernels of its own.
TEST_CASE("attention with the heads of real models", "[.full]") {
  Bench b;
  const auto queries = [&](double size) {
    return b.add({"matmul", {b.x(32)}, {b.tensor({static_cast<std::uint64_t>(4 * size), 32})}});
  };
  const auto heads_of = [](double size) {
    return sdk::Attributes{{"head_size", {size}}, {"scale", {1 / std::sqrt(size)}}};
  };
  const sdk::Value both = b.x(512);
  b.check({"attention", {queries(512), both, both}, {}, heads_of(512)});
  sdk::Node latent{"latent_attention", {queries(576), b.x(576)}, {}, heads_of(576)};
  latent.attributes["value_size"] = {512};
  b.check(latent);
  b.check({"mutual_attention", {queries(72), b.x(288), b.x(288)}, {}, heads_of(72)}, true);
}

/// Each type has kernels of its own, which a software GPU is slow to compile.
TEST_CASE("every type of weights", "[.full]") {
  Bench b;
  for (const sdk::TypeInfo& type : sdk::kTypes) {
    CAPTURE(type.name);
    b.check({"embed", {}, {b.tensor({10, 256}, type.type)}});
    b.check({"matmul", {b.x(256)}, {b.tensor({64, 256}, type.type)}});
  }
}
