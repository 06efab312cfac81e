// Weights that are not uploaded as they are: tables that stay on disk, and types that ggml lacks.
#include "plugins/backends/ggml/weight_types.hpp"
#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// Counts the rows that are read of a tensor, and can fail to read them.
struct WatchedTensor {
  explicit WatchedTensor(const sdk::Tensor& of) : source(of), view(*of.get()) {
    view.context = this;
    view.read = [](const reprise_tensor* own, std::uint64_t first, std::uint64_t count, void* to,
                   reprise_error* error) -> reprise_status {
      auto& self = *static_cast<WatchedTensor*>(own->context);
      return sdk::guarded(error, [&] {
        if (self.fails) throw sdk::Failure("the disk is gone");
        self.rows_read += count;
        self.source.read(first, count, to);
      });
    };
  }

  sdk::Tensor source;
  reprise_tensor view;
  std::uint64_t rows_read = 0;
  bool fails = false;
};

}  // namespace

TEST_CASE("an n-gram table is read by rows, and a read that fails fails only its step") {
  std::mt19937 random(1);
  MemoryTensor stored(REPRISE_Q8_0, {4000, 32});
  stored.randomize(random, 1);
  WatchedTensor table(stored.tensor());
  sdk::Graph graph;
  sdk::append(graph, {"token", {}, {}, {{"stand_in", {0}}}});
  sdk::append(graph, {"recent", {0}, {}, {{"count", {3}}}});
  sdk::append(graph, {"ngram_embed",
                      {1},
                      {sdk::Tensor(&table.view)},
                      {{"multipliers", {23703573157769, 20109073645365, 8052911324071}},
                       {"lengths", {2, 3}},
                       {"moduli", {1999, 1997}},
                       {"offsets", {0, 2000}},
                       {"end", {4}}}});
  // No 16-bit float holds these.
  const std::vector<std::int32_t> text = {248319, 151643, 4, 99991, 248317, 2049, 70001, 5};
  const Logits wanted = reference_logits(graph, text);
  const sdk::Limits limits{256, 64, 64, 256, 1};
  CHECK(footprint(graph, limits).weight_bytes == 0);
  table.rows_read = 0;
  ggml::Model model = on_gpu(graph, limits);
  const auto sequence = model.create();
  Logits got = feed(model, *sequence, 64, Tokens(text).first(6));
  table.fails = true;
  CHECK_THROWS_WITH(feed(model, *sequence, 64, Tokens(text).last(2)),
                    ContainsSubstring("disk is gone"));
  table.fails = false;
  std::ranges::copy(feed(model, *sequence, 64, Tokens(text).last(2), 1), std::back_inserter(got));
  CHECK(worst_error(got, wanted, 64) < 1e-6);
  CHECK(table.rows_read == 2 * text.size());
}

TEST_CASE(
    "every type of weights is held without loss, and one that ggml lacks is refused by name") {
  const ggml::Device loads_ggml(tested_kind(), gpu_options());
  std::mt19937 random(1);
  for (const sdk::TypeInfo& type : sdk::kTypes) {
    CAPTURE(type.name);
    MemoryTensor row(type.type, {1, 512});
    row.randomize(random, 1);
    const auto bytes = std::as_bytes(std::span(row.bytes));
    Logits values(512);
    ggml::decode(row.tensor(), {bytes.begin(), bytes.end()}, values);
    sdk::Graph graph;
    sdk::append(graph, {"embed", {}, {row.tensor()}});
    CHECK(worst_error(values, reference_logits(graph, std::array{0}), 512) < 1e-6);
  }
  // A number beyond ggml's, one that it has given up, and one that it has with other blocks.
  for (const reprise_type number : {900, 31, +REPRISE_Q8_0}) {
    CHECK_THROWS_WITH(ggml::held_type({number, "Q9_Z", 32, 38}, "blk.0.ffn_up"),
                      ContainsSubstring("tensor blk.0.ffn_up is Q9_Z, which ggml"));
  }
}
