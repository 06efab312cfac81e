// A whole backend that ignores the weights: each token is followed by the next id.
#include <cstring>
#include <reprise/backend.hpp>

using namespace reprise::sdk;

struct Run : Sequence {
  std::unique_ptr<Sequence> fork(std::uint32_t length) const override {
    auto copy = std::make_unique<Run>(*this);
    copy->truncate(length);
    return copy;
  }
  void reserve(std::uint32_t /*count*/) override {}
  void truncate(std::uint32_t length) override { tokens.resize(length); }
  void keep(std::uint32_t count) override { tokens.resize(tokens.size() - tentative + count); }
  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    std::memcpy(bytes, &tokens[first], 4 * count);
  }
  void import_tokens(std::uint32_t count, const void* bytes) override {
    tokens.resize(tokens.size() + count);
    std::memcpy(&tokens[tokens.size() - count], bytes, 4 * count);
  }

  std::vector<std::int32_t> tokens;
  std::uint32_t tentative = 0;
};

struct Counting : Model {
  explicit Counting(std::size_t vocabulary) : width(vocabulary) {}

  const Traits& traits() const override { return own; }
  std::unique_ptr<Sequence> create() override { return std::make_unique<Run>(); }
  void step(std::span<const Feed> feeds) override {
    for (const Feed& feed : feeds) {
      auto& run = static_cast<Run&>(*feed.sequence);
      run.import_tokens(feed.tokens.size(), feed.tokens.data());
      run.tentative = feed.draft_count;
      float* row = feed.logits;
      for (const std::int32_t token : feed.tokens.last(feed.output_count)) {
        std::fill_n(row, width, 0.0F);
        row[(token + 1) % width] = 20;
        row += width;
      }
    }
  }

  std::size_t width;
  Traits own{true, "counter/1", "no device"};
};

class Counter : public Backend {
  Manifest manifest() const override { return {"counter", "1.0", "Counts"}; }
  Abilities abilities() const override { return {.drafts = true}; }
  void accept(Host /*host*/, const Node& /*node*/) const override {}
  Footprint plan(Host /*host*/, const Graph& /*graph*/, const Limits& /*limits*/) const override {
    return {.token_bytes = 4};
  }
  std::unique_ptr<Model> load(Host /*host*/, const Graph& graph, const Limits& /*limits*/) const override {
    return std::make_unique<Counting>(graph.nodes.back().width);
  }
};

REPRISE_PLUGIN(Counter)
