// Some nodes of a graph, run for another backend.
#include <numeric>

#include "plugins/backends/cpu/subgraph_runner.hpp"
#include "tests/support/catch.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// Runs of the nodes that a subgraph may have, each cut after a node with a chance of 1 in
/// `length`.
std::vector<cpu::Subgraph> cut_at_random(const sdk::Graph& graph, unsigned length,
                                         std::uint32_t rows) {
  std::mt19937 random(length);
  std::vector<cpu::Subgraph> subgraphs;
  bool is_open = false;
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const bool is_taken = cpu::SubgraphRunner::takes(graph.nodes[index]);
    if (is_taken && !is_open) subgraphs.push_back({{}, {}, {}, rows});
    if (is_taken) subgraphs.back().nodes.push_back(index);
    is_open = is_taken && random() % length != 0;
  }
  for (cpu::Subgraph& own : subgraphs) {
    std::set<sdk::Value> inputs;
    std::set<sdk::Value> outputs = {own.nodes.back()};
    const auto has = [&](sdk::Value node) { return std::ranges::count(own.nodes, node) > 0; };
    for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
      for (const sdk::Value source : graph.nodes[index].inputs) {
        if (has(index) != has(source)) (has(index) ? inputs : outputs).insert(source);
      }
    }
    own.inputs.assign(inputs.begin(), inputs.end());
    own.outputs.assign(outputs.begin(), outputs.end());
  }
  return subgraphs;
}

/// Every node's rows, from the whole backend.
std::vector<Logits> all_values(const sdk::Graph& graph, Tokens text) {
  sdk::Limits limits = kLimits;
  limits.taps.resize(graph.nodes.size());
  std::iota(limits.taps.begin(), limits.taps.end(), 0);
  std::vector<Logits> values(graph.nodes.size());
  std::vector<float*> taps(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].resize(text.size() * graph.nodes[i].width);
    taps[i] = values[i].data();
  }
  cpu::Model model(graph, limits, with_threads(1));
  const auto sequence = model.create();
  sequence->reserve(text.size());
  const sdk::Feed one{sequence.get(), text, 0, nullptr, 0, 0, nullptr, taps.data()};
  model.step({&one, 1});
  return values;
}

}  // namespace

TEST_CASE("however a graph is cut, its subgraphs give the bits of the whole model") {
  RandomModel weights(
      {.type = GENERATE(+REPRISE_F16, +REPRISE_Q4_0), .delta_layers = 1, .experts = 5});
  const sdk::Graph& graph = weights.graph;
  const auto text = weights.tokens(70);
  const std::vector<Logits> values = all_values(graph, text);
  const sdk::Feed feed{nullptr, text, 0, nullptr};
  std::vector<cpu::Row> rows;
  rows.reserve(text.size());
  for (std::uint32_t i = 0; i < text.size(); ++i) rows.push_back({nullptr, &feed, i, i, i});

  const unsigned length = GENERATE(1, 3, 7, 1000);
  const auto subgraphs = cut_at_random(graph, length, text.size());
  const cpu::SubgraphRunner runner(graph, subgraphs, with_threads(3));
  for (const std::size_t count : {70, 1, 4}) {
    for (std::size_t s = 0; s < subgraphs.size(); ++s) {
      CAPTURE(length, count, subgraphs[s].nodes);
      const auto wanted = [&](sdk::Value node, std::size_t row) {
        const std::size_t width = graph.nodes[node].width;
        return std::span(values[node]).subspan(row * width, width);
      };
      for (std::size_t i = 0; i < subgraphs[s].inputs.size(); ++i) {
        for (std::size_t row = 0; row < count; ++row)
          std::ranges::copy(wanted(subgraphs[s].inputs[i], row), runner.input(s, i)[row]);
      }
      runner.run(s, cpu::Rows(rows).first(count));
      std::size_t wrong_rows = 0;
      for (std::size_t i = 0; i < subgraphs[s].outputs.size(); ++i) {
        for (std::size_t row = 0; row < count; ++row) {
          const auto own = wanted(subgraphs[s].outputs[i], row);
          wrong_rows += same_bits({runner.output(s, i)[row], own.size()}, own) ? 0 : 1;
        }
      }
      CHECK(wrong_rows == 0);
    }
  }
  rows.push_back(rows.back());
  CHECK_THROWS_WITH(runner.run(0, rows), ContainsSubstring("passes the limits"));
}

TEST_CASE("subgraphs share their scratch, and hold a matrix once between them and a borrower") {
  std::mt19937 random(1);
  MemoryTensor matrix(REPRISE_Q8_0, {256, 256}, "matrix");
  matrix.randomize(random, 1);
  MemoryTensor unread(REPRISE_Q8_0, {256, 256}, "matrix");
  const auto graph_of = [](const sdk::Tensor& tensor) {
    sdk::Graph graph{{{.op = "input", .width = 256}}};
    sdk::append(graph, {"matmul", {sdk::append(graph, {"matmul", {0}, {tensor}})}, {tensor}});
    return graph;
  };
  const sdk::Graph graph = graph_of(matrix.tensor());
  const std::vector<cpu::Subgraph> both = {{{1}, {0}, {1}, 64}, {{2}, {1}, {2}, 64}};
  const auto one = cpu::SubgraphRunner::plan(graph, {both.data(), 1}, with_threads(1));
  const auto two = cpu::SubgraphRunner::plan(graph, both, with_threads(1));
  CHECK(two.weight_bytes == matrix.bytes.size());
  CHECK(two.scratch_bytes < 1.1 * one.scratch_bytes);

  const sdk::Graph other = graph_of(unread.tensor());
  CHECK(cpu::SubgraphRunner::plan(other, both, with_threads(1), graph).weight_bytes == 0);
  const cpu::SubgraphRunner lender(graph, both, with_threads(1));
  const cpu::SubgraphRunner borrower(other, both, with_threads(1), &lender);
  const cpu::Row row{};
  for (const cpu::SubgraphRunner* runner : {&lender, &borrower}) {
    std::fill_n(runner->input(1, 0)[0], 256, 1.0F);
    runner->run(1, {&row, 1});
  }
  CHECK(lender.output(1, 0)[0][0] != 0);
  CHECK(same_bits({borrower.output(1, 0)[0], 256}, {lender.output(1, 0)[0], 256}));
}

TEST_CASE("matrices of every type are given back as they were stored") {
  std::mt19937 random(1);
  for (const sdk::TypeInfo& type : sdk::kTypes) {
    CAPTURE(type.name);
    const std::uint64_t columns = type.is_float() ? 100 : 512;
    std::deque<MemoryTensor> tensors;
    const auto tensor = [&](std::uint64_t rows) {
      tensors.emplace_back(type.type, std::vector{rows, columns}).randomize(random, 1);
      return tensors.back().tensor();
    };
    // One that ends within a panel, and experts whose borders fall within a piece.
    sdk::Graph graph{{{.op = "input", .width = static_cast<std::uint32_t>(columns)}}};
    sdk::append(graph, {"matmul", {0}, {tensor(3)}});
    sdk::append(graph, {"route", {1}, {}, {{"count", {2}}, {"normalize", {1}}}});
    sdk::append(graph, {"indexed_matmul", {0, 2}, {tensor(64), tensor(64), tensor(64)}});
    sdk::append(graph, {"matmul", {0}, {tensor(107)}});
    const cpu::Subgraph all{{1, 2, 3, 4}, {0}, {3, 4}, 1};
    const cpu::SubgraphRunner runner(graph, {&all, 1}, with_threads(3));

    std::vector<std::byte> staging(100 * type.bytes(columns));
    std::vector<std::byte> got;
    for (const sdk::Value node : {1, 3, 4}) {
      const std::size_t start = got.size();
      runner.unpack(node, staging, [&](std::span<const std::byte> piece, std::size_t offset) {
        got.resize(start + offset);
        got.insert(got.end(), piece.begin(), piece.end());
      });
    }
    std::vector<std::uint8_t> stored;
    for (const MemoryTensor& each : tensors)
      stored.insert(stored.end(), each.bytes.begin(), each.bytes.end());
    CHECK(std::ranges::equal(got, std::as_bytes(std::span(stored))));
  }
}

TEST_CASE("workers that share the heads of an n-gram table read the rows of the reference") {
  std::mt19937 random(1);
  MemoryTensor table(REPRISE_Q8_0, {60, 32});
  table.randomize(random, 1);
  sdk::Graph graph;
  sdk::append(graph, {"token", {}, {}, {{"stand_in", {0}}}});
  sdk::append(graph, {"ngram_embed",
                      {0},
                      {table.tensor()},
                      {{"multipliers", {7}},
                       {"lengths", {1, 1, 1, 1}},
                       {"moduli", {7, 11, 13, 17}},
                       {"offsets", {0, 10, 25, 40}},
                       {"end", {4}}}});
  const cpu::Subgraph heads{{1}, {0}, {1}, 1};
  const cpu::SubgraphRunner runner(graph, {&heads, 1}, with_threads(GENERATE(2, 4)));
  const std::int32_t token = 30;
  runner.input(0, 0)[0][0] = token + 1;
  const cpu::Row row{};
  runner.run(0, {&row, 1});
  CHECK(same_bits({runner.output(0, 0)[0], 128}, reference_logits(graph, {&token, 1})));
}
