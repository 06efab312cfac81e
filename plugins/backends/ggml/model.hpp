// A graph that is loaded on a card.
#pragma once

#include "executor.hpp"
#include "footprint.hpp"
#include "node_shapes.hpp"
#include "placement.hpp"

namespace reprise::ggml {

class Model : public sdk::Model {
 public:
  Model(Device device, sdk::Graph graph, const sdk::Limits& limits);

  const sdk::Traits& traits() const override { return traits_; }
  std::unique_ptr<sdk::Sequence> create() override { return std::make_unique<Sequence>(memory_); }
  /// A failed step leaves the sequences as before, unless the device fails while it moves their
  /// pages. Whatever then needs those pages throws. A step in which attention overflows fails.
  void step(std::span<const sdk::Feed> feeds) override;

  std::uint64_t programs_built() const { return executor_.programs_built(); }
  /// What the programs work in now.
  std::uint64_t scratch_bytes(Place place) const { return executor_.bytes(place); }
  /// The tokens that a pool has grown to.
  std::uint64_t pool_tokens(Pool pool) const { return memory_.pools[pool].places() * kPage; }

 private:
  /// A part of the lender's layout; null if there is no lender.
  template <class Part>
  static const Part* lent(const sdk::Limits& limits, Part Layout::*part) {
    return limits.lender ? &(static_cast<const Model*>(limits.lender)->layout_.*part) : nullptr;
  }

  PagePool make_pool(Pool pool, std::uint64_t most_tokens);
  bool grow(Pool pool, std::size_t places);
  void move(Pool pool, std::span<const Move> moves);
  void catch_up(std::span<const std::uint32_t> slots);

  void check(std::span<const sdk::Feed> feeds) const;
  void check(const sdk::Feed& feed) const;
  Given begin(std::span<const sdk::Feed> feeds);
  void gather_pages(Pool pool, Given& given);
  void run(Lowering& step, const Given& given);
  void require_numbers(const Lowering& step) const;
  void read_results(const Lowering& step, std::span<const sdk::Feed> feeds);

  Device device_;
  sdk::Graph graph_;
  sdk::Limits limits_;
  Layout layout_;
  sdk::Traits traits_;
  StepPlanner planner_;
  std::optional<std::int64_t> table_rows_;
  bool has_input_ = false;
  Executor executor_;
  Transfers transfers_;
  Shortlists shortlists_;
  SequenceMemory memory_;
};

}  // namespace reprise::ggml
