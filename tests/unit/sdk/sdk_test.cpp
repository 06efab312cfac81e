#include <reprise/half.hpp>
#include <reprise/ops.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/random_model.hpp"

using namespace reprise;

TEST_CASE("every f16 survives a float, and midpoints round to even") {
  CHECK(sdk::from_f16(0x3C00) == 1);
  CHECK(sdk::from_f16(0x0001) == 0x1p-24F);
  CHECK(sdk::from_f16(0xFBFF) == -65504);
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const float value = sdk::from_f16(bits);
    const float middle = (value + (bits == 0x7BFF ? 65536 : sdk::from_f16(bits + 1))) / 2;
    REQUIRE(sdk::to_f16(-value) == (bits | 0x8000));
    REQUIRE(sdk::to_f16(middle) == bits + bits % 2);
    REQUIRE(sdk::to_f16(std::nextafter(middle, 0.0F)) == bits);
    REQUIRE(sdk::to_f16(std::nextafter(middle, 1e9F)) == bits + 1);
  }
  CHECK(std::isinf(sdk::from_f16(sdk::to_f16(1e9F))));
  CHECK(std::isnan(sdk::from_f16(sdk::to_f16(NAN))));
}

TEST_CASE("a failure crosses the ABI with its status, and a long message in whole characters") {
  std::string message;
  for (int i = 0; i < 600; ++i) message += "é";
  const auto fail = [&](reprise_error* error) {
    return sdk::guarded(error, [&] { throw sdk::Failure(message, REPRISE_FULL); });
  };
  try {
    sdk::checked(fail);
    FAIL("nothing was thrown");
  } catch (const sdk::Failure& failure) {
    CHECK(failure.status() == REPRISE_FULL);
    CHECK(failure.what() == message.substr(0, 1022));
  }
}

TEST_CASE("a graph comes back from its C form as it was") {
  const test::RandomModel model({});
  const sdk::ExportedGraph exported(model.graph);
  const sdk::Graph graph = sdk::import_graph(*exported.get());
  REQUIRE(graph.nodes.size() == model.graph.nodes.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const sdk::Node& node = model.graph.nodes[i];
    CHECK(graph.nodes[i].op == node.op);
    CHECK(graph.nodes[i].inputs == node.inputs);
    CHECK(graph.nodes[i].attributes == node.attributes);
    CHECK(sdk::checked_width(graph, i, graph.nodes[i]) == node.width);
  }
}

TEST_CASE("nodes that would make a backend read out of bounds are refused") {
  const test::MemoryTensor table(REPRISE_F32, {10, 48});
  const test::MemoryTensor other(REPRISE_F32, {10, 32});
  const test::MemoryTensor gain(REPRISE_F32, {32});
  sdk::Graph graph;
  const sdk::Value x = sdk::append(graph, {"embed", {}, {table.tensor()}});
  const sdk::Value y = sdk::append(graph, {"embed", {}, {other.tensor()}});
  const std::vector<std::pair<sdk::Node, std::string>> cases = {
      {{"add", {x, 2}}, "earlier nodes"},
      {{"add", {x}}, "number of inputs"},
      {{"add", {x, y}}, "one width"},
      {{"embed", {}, {gain.tensor()}}, "to be [1, 32], not [32]"},
      {{"matmul", {x}}, "number of weights"},
      {{"matmul", {x}, {other.tensor()}}, "to be [10, 48], not [10, 32]"},
      {{"matmul", {x}, {table.tensor(), gain.tensor()}}, "to be [10], not [32]"},
      {{"rms_norm", {x}, {gain.tensor()}, {{"epsilon", {1}}}}, "to be [48], not [32]"},
      {{"rms_norm", {y}, {gain.tensor()}}, "lacks its attribute epsilon"},
      {{"rope", {x}, {}, {{"head_size", {2}}, {"frequencies", {1, 1}}}}, "one frequency for two"},
      {{"attention", {x, y, y}, {}, {{"head_size", {16}}}}, "equal groups"},
      {{"attention", {x, x, x}, {}, {{"head_size", {0}}}}, "whole heads"},
      {{"slice", {x}, {}, {{"stride", {24}}, {"offset", {20}}, {"count", {5}}}},
       "within its input"},
      {{"slice", {x}, {}, {{"stride", {-1}}}}, "out of range"},
      {{"custom"}, "a function"}};
  for (const auto& each : cases) {
    CHECK_THROWS_WITH(sdk::append(graph, each.first), ContainsSubstring(each.second));
  }
}

TEST_CASE("a backend refuses what a later release may add") {
  CHECK_NOTHROW(sdk::require_known({"add"}, {"add"}));
  const sdk::Node windowed{"attention", {}, {}, {{"window", {8}}}};
  CHECK_THROWS_WITH(sdk::require_known(windowed, {"attention"}),
                    ContainsSubstring("no attribute window"));
  CHECK_NOTHROW(sdk::require_known(windowed, {"attention", "attention.window"}));
  CHECK_THROWS_WITH(sdk::require_known({"swiglu"}, {"add"}), ContainsSubstring("no op swiglu"));
  CHECK_THROWS_WITH(sdk::require_known({"add", {}, {}, {{"scale", {2}}}}, {"add"}),
                    ContainsSubstring("no attribute scale"));
}
