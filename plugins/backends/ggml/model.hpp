// A graph that is loaded on a card.
#pragma once

#include "footprint.hpp"
#include "placement.hpp"
#include "scheduler.hpp"
#include "sequence.hpp"

namespace reprise::ggml {

class Model : public sdk::Model {
 public:
  Model(Device device, sdk::Graph graph, const sdk::Limits& limits);

  const sdk::Traits& traits() const override { return traits_; }
  std::unique_ptr<sdk::Sequence> create() override { return std::make_unique<Sequence>(pool_); }
  /// If the device itself fails, the feeds' recurrent states may be half written, and are dropped.
  void step(std::span<const sdk::Feed> feeds) override;

  std::uint64_t graphs_built() const { return graphs_built_; }
  /// What the schedulers hold now.
  std::uint64_t scratch_bytes(Place place) const {
    return stepper_.scratch_bytes(place) + replayer_.scratch_bytes(place);
  }

 private:
  void check(const sdk::Feed& feed) const;
  StepShape prepare(std::span<const sdk::Feed> feeds) const;
  void read_results(std::span<const sdk::Feed> feeds) const;
  void replay(Replay wanted);

  Device device_;
  sdk::Graph graph_;
  sdk::Limits limits_;
  Layout layout_;
  sdk::Traits traits_;
  std::optional<std::int64_t> table_rows_;
  bool has_input_ = false;
  Pool pool_;
  // A scheduler holds one graph. With a second one, `keep` does not displace the step's.
  std::unique_ptr<Lowering> step_;
  std::unique_ptr<Lowering> replay_;
  Replay replayed_{};
  Scheduler stepper_{layout_};
  Scheduler replayer_{layout_};
  std::uint64_t graphs_built_ = 0;
};

}  // namespace reprise::ggml
