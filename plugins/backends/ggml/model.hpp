// A graph that is loaded on a card.
//
// Steps of one token a sequence keep a ggml graph of their own: drafts and prompts come between
// them, and CUDA replays a graph only from its third run on. Draft tokens leave their inputs in a
// journal, which `keep` replays, because a recurrent state for each of them would take gigabytes.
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
  /// A failed step restores the recurrent states from their backups. Only a device that cannot
  /// even copy any more loses them.
  void step(std::span<const sdk::Feed> feeds) override;

  std::uint64_t graphs_built() const { return graphs_built_; }
  /// What the schedulers hold now.
  std::uint64_t scratch_bytes(Place place) const {
    return plain_.scheduler.scratch_bytes(place) + other_.scheduler.scratch_bytes(place) +
           replay_.scheduler.scratch_bytes(place) + backup_.scheduler.scratch_bytes(place);
  }

 private:
  /// A scheduler, and the one graph that it holds.
  struct Lane {
    std::unique_ptr<Lowering> graph;
    Scheduler scheduler;

    template <class Shape>
    void rebuild(const Layout& layout, const Shape& shape);
  };

  void check(const sdk::Feed& feed) const;
  void line_up_windows(std::span<const sdk::Feed> feeds, StepShape& shape);
  StepShape prepare(std::span<const sdk::Feed> feeds);
  void read_results(const Lowering& step, std::span<const sdk::Feed> feeds) const;
  void replay(Replay wanted);
  void back_up(const StepShape& shape);
  void roll_back(Lane& lane, const StepShape& shape, std::span<const sdk::Feed> feeds) const;

  Device device_;
  sdk::Graph graph_;
  sdk::Limits limits_;
  Layout layout_;
  sdk::Traits traits_;
  std::optional<std::int64_t> table_rows_;
  bool has_input_ = false;
  Pool pool_;
  // A new graph must be planned, and CUDA must record it anew. Plain steps have a lane of their
  // own, so that drafts and prompts between them do not displace their graph; and so has `keep`.
  Lane plain_{nullptr, Scheduler(layout_)};
  Lane other_{nullptr, Scheduler(layout_)};
  Lane replay_{nullptr, Scheduler(layout_)};
  Lane backup_{nullptr, Scheduler(layout_)};
  Replay replayed_{};
  Backup backed_up_;
  std::uint64_t graphs_built_ = 0;
};

}  // namespace reprise::ggml
