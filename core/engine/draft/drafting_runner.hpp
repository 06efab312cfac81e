#pragma once

#include <memory>
#include <vector>

#include "core/engine/draft/open_drafter.hpp"
#include "core/engine/scheduler/drafter.hpp"

namespace reprise {

/// A model and its drafter as one: whatever happens to a sequence happens to the drafter's track of
/// it, so the cache keeps both without knowing. No failure of the drafter is thrown.
class DraftingRunner : public Runner, public Drafter {
 public:
  /// The drafter has been loaded, which gave `drafter_state`.
  DraftingRunner(std::unique_ptr<Runner> model, OpenDrafter drafter,
                 const DrafterStateFormat& drafter_state);

  const Capacity& capacity() const override { return capacity_; }
  std::unique_ptr<Sequence> create() override;
  void step(std::span<const Feed> feeds) override;
  void propose(std::span<Draft> drafts) override;
  bool fixed_depth() const override { return drafter_.fixed_depth(); }

 private:
  std::unique_ptr<Runner> model_;
  OpenDrafter drafter_;  ///< After the model, from which it may borrow.
  Capacity capacity_;
  std::vector<float> tap_;
};

}  // namespace reprise
