// What stays on the CPU: who computes it, how often the bus is crossed, and what it holds.
#include <reprise/made_tensor.hpp>

#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

const sdk::Limits kLongSteps{256, 256, 256, 256, 1};

ggml::Options with_no_room() {
  ggml::Options options = gpu_options();
  options.memory = 1;
  options.attention_on_cpu = false;
  return options;
}

/// A layer starts at its attention.
void number_layers(sdk::Graph& graph) {
  std::int32_t layer = -1;
  for (sdk::Node& node : std::span(graph.nodes).first(graph.nodes.size() - 2)) {
    if (node.op == "attention") ++layer;
    node.layer = layer;
  }
}

std::size_t count_products(const sdk::Graph& graph) {
  return std::ranges::count_if(graph.nodes,
                               [](const sdk::Node& node) { return node.op.ends_with("matmul"); });
}

struct Work {
  std::size_t graphs = 0;
  std::size_t products = 0;
  std::size_t attentions = 0;
};

/// A model that reads one text, and what each of ggml's backends computes for it.
class SplitModel {
 public:
  SplitModel(RandomModel& weights, std::size_t length, const ggml::Options& options,
             const ggml::Kind& kind = tested_kind())
      : text_(weights.tokens(length)),
        wanted_(reference_logits(weights.graph, text_)),
        model_(noted({kind, options}), weights.graph, kLongSteps),
        sequence_(model_.create()) {}

  const ggml::Model& model() const { return model_; }

  /// One step. Returns how many of its rows are wrong.
  std::size_t read(std::size_t count) {
    work = {};
    const Replaced<decltype(compute)> counting(ggml::ggml_backend_graph_compute, compute, real_);
    const Logits got = feed(model_, *sequence_, kVocabulary, Tokens(text_).subspan(done_, count));
    return count_wrong(got, std::exchange(done_, done_ + count));
  }

  /// How many of the first rows are wrong on `cpu`.
  std::size_t wrong_on_cpu(const sdk::Graph& graph, std::size_t count) const {
    return count_wrong(run_cold(graph, with_threads(1), Tokens(text_).first(count)), 0);
  }

  static inline ggml::ByPlace<Work> work;

 private:
  std::size_t count_wrong(const Logits& got, std::size_t first) const {
    std::size_t wrong = 0;
    for (auto row = got.begin(); row != got.end(); row += kVocabulary)
      wrong += error_at({row, row + kVocabulary}, wanted_, first++) < kWholeModel ? 0 : 1;
    return wrong;
  }
  static ggml::Device noted(ggml::Device device) {
    host_ = device.backend(ggml::kHost);
    return device;
  }
  static ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    Work& own = work[backend == host_ ? ggml::kHost : ggml::kDevice];
    ++own.graphs;
    for (int i = 0; i < ggml::ggml_graph_n_nodes(graph); ++i) {
      const ggml_op op = ggml::ggml_graph_node(graph, i)->op;
      own.products += op == GGML_OP_MUL_MAT || op == GGML_OP_MUL_MAT_ID ? 1 : 0;
      own.attentions += op == GGML_OP_FLASH_ATTN_EXT ? 1 : 0;
    }
    return real_(backend, graph);
  }

  static inline ggml_backend_t host_ = nullptr;
  static inline decltype(&compute) real_ = nullptr;
  std::vector<std::int32_t> text_;
  Logits wanted_;
  ggml::Model model_;
  std::unique_ptr<sdk::Sequence> sequence_;
  std::size_t done_ = 0;
};

/// With both layers on the CPU: a prompt, a token, and a few.
void check_layers_on_cpu(const ModelShape& shape, std::size_t prompt) {
  RandomModel weights(shape);
  number_layers(weights.graph);
  SplitModel split(weights, prompt + 6, with_no_room());
  const Work& card = SplitModel::work[ggml::kDevice];
  const Work& host = SplitModel::work[ggml::kHost];

  // A near tie may choose another expert, so a few rows may differ. So may a few where quantized
  // weights meet activations in 8 bits, as on CUDA and on cpu.
  CHECK(split.read(prompt) <= (shape.experts > 0 ? 3 : split.wrong_on_cpu(weights.graph, prompt)));
  CHECK(host.graphs == 0);
  if (&tested_kind() != &metal::kKind) {  // It has no kernel for three experts.
    CHECK(card.products == count_products(weights.graph));
  }
  for (const std::size_t count : {1, 5}) {
    CHECK(split.read(count) == 0);
    CHECK(host.graphs == 0);
    // The two that come before the first attention, and the head.
    CHECK(card.products == 3);
    CHECK(card.graphs == 3);
  }
  const sdk::Footprint planned = footprint(weights.graph, kLongSteps, with_no_room());
  CHECK(split.model().scratch_bytes(ggml::kDevice) <= planned.scratch_bytes);
  CHECK(split.model().scratch_bytes(ggml::kHost) <= planned.host_bytes);
}

}  // namespace

TEST_CASE("layers on the CPU run on our kernels, and visit the card for a long prompt") {
  check_layers_on_cpu({.heads = 2, .head_size = 64, .experts = 4}, 200);
}

TEST_CASE("so do dense layers, whose quantized weights pay for the visit sooner", "[.full]") {
  check_layers_on_cpu({.type = REPRISE_Q8_0, .heads = 2, .head_size = 64}, 70);
}

TEST_CASE("a block of experts costs one round trip") {
  RandomModel weights({.heads = 2, .head_size = 64, .experts = 4});
  number_layers(weights.graph);
  ggml::Kind lesser = tested_kind();
  ggml::Options options = gpu_options();
  const bool lacks_kernel = &tested_kind() == &metal::kKind || GENERATE(false, true);
  if (lacks_kernel) {
    lesser.limits.chosen_experts = {1};
  } else {
    const sdk::Footprint all = footprint(weights.graph, kLongSteps);
    options.memory = all.weight_bytes + all.scratch_bytes + 256 * all.token_bytes - 1000;
  }
  SplitModel split(weights, 5, options, lesser);
  const std::size_t blocks = lacks_kernel ? 2 : 1;
  CHECK(split.read(5) == 0);
  CHECK(SplitModel::work[ggml::kHost].graphs == 0);
  CHECK(SplitModel::work[ggml::kDevice].graphs == blocks + 1);
  CHECK(SplitModel::work[ggml::kDevice].products == count_products(weights.graph) - 3 * blocks);
}

TEST_CASE("ggml's CPU backend gets only attention, and experts of a size that our kernels refuse") {
  const bool is_refused = GENERATE(false, true);
  RandomModel weights({.width = is_refused ? 72U : 64U, .heads = 2, .head_size = 64, .experts = 4});
  number_layers(weights.graph);
  ggml::Options options = with_no_room();
  options.attention_on_cpu = true;
  SplitModel split(weights, 39, options);
  CHECK(split.read(5) == 0);
  CHECK(SplitModel::work[ggml::kHost].attentions == 2);
  CHECK(SplitModel::work[ggml::kHost].products == (is_refused ? 6 : 0));
  // ggml's are so slow that a short prompt brings their weights to the card.
  CHECK(split.read(34) <= 1);
  CHECK((SplitModel::work[ggml::kHost].products == 0 || &tested_kind() == &metal::kKind));
}

TEST_CASE("the host computes no row that only pads a step, or that nobody wants") {
  std::size_t calls = 0;
  sdk::Graph graph;
  sdk::append(graph, {"token", {}, {}, {{"stand_in", {0}}}});
  const auto doubles = [&](const float* const* inputs, float* output) {
    ++calls;
    output[0] = 2 * inputs[0][0];
  };
  sdk::append(graph, {.op = "custom", .inputs = {0}, .function = doubles, .width = 1});
  sdk::append(graph, {"scale", {1}, {}, {{"factor", {10}}}});
  ggml::Model model = on_gpu(graph, kLongSteps);
  const std::int32_t text[] = {0, 1, 2, 3, 4, 5, 6};
  const std::uint32_t outputs = GENERATE(5, 7);
  const auto sequence = model.create();
  sequence->reserve(7);
  Logits got(outputs);
  const sdk::Feed one{sequence.get(), text, outputs, got.data()};
  model.step({&one, 1});
  CHECK(calls == outputs);
  const Logits all = {20, 40, 60, 80, 100, 120, 140};
  CHECK(got == Logits(all.end() - outputs, all.end()));
}

TEST_CASE("a matrix on the host is planned once, without being read") {
  const sdk::MadeTensor matrix(
      "matrix", REPRISE_Q8_0, {1 << 14, 1 << 14},
      [](std::uint64_t, std::uint64_t, std::byte*) { FAIL("it is read"); });
  sdk::Graph graph{{{.op = "input", .width = 1 << 14}}};
  sdk::append(graph, {.op = "matmul", .inputs = {0}, .weights = {matrix.tensor()}, .layer = 0});
  sdk::append(graph, {.op = "matmul", .inputs = {1}, .weights = {matrix.tensor()}, .layer = 1});
  const std::uint64_t bytes = matrix.tensor().rows() * matrix.tensor().row_bytes();
  const sdk::Footprint planned = footprint(graph, {256, 8, 8, 256, 1}, with_no_room());
  CHECK(planned.weight_bytes == 0);
  CHECK(planned.host_bytes > bytes);
  CHECK(planned.host_bytes < 1.1 * bytes);
}

TEST_CASE("a borrower's nodes run where its lender holds their matrices") {
  std::mt19937 random(1);
  MemoryTensor table(REPRISE_F32, {kVocabulary, 64}, "table");
  MemoryTensor matrix(REPRISE_F32, {kVocabulary, 64}, "matrix");
  table.randomize(random, 1);
  matrix.randomize(random, 1);
  const MemoryTensor unread_table(REPRISE_F32, {kVocabulary, 64}, "table");
  const MemoryTensor unread_matrix(REPRISE_F32, {kVocabulary, 64}, "matrix");
  const auto graph_of = [](const MemoryTensor& first, const MemoryTensor& second) {
    sdk::Graph graph;
    sdk::append(graph, {"embed", {}, {first.tensor()}});
    sdk::append(graph, {.op = "matmul", .inputs = {0}, .weights = {second.tensor()}, .layer = 0});
    return graph;
  };
  sdk::Limits limits = kLongSteps;
  const ggml::Model lender = on_gpu(graph_of(table, matrix), limits,
                                    GENERATE(false, true) ? with_no_room() : gpu_options());
  limits.lender_graph = graph_of(table, matrix);
  limits.lender = &lender;
  ggml::Model borrower = on_gpu(graph_of(unread_table, unread_matrix), limits,
                                GENERATE(false, true) ? with_no_room() : gpu_options());
  const std::vector<std::int32_t> text(GENERATE(1, 170), 5);
  CHECK(error_at(feed(borrower, *borrower.create(), kVocabulary, text),
                 run_cold(*limits.lender_graph, with_threads(1), text), 0) < kOneOp);
}
