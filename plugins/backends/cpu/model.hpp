#pragma once

#include <reprise/backend.hpp>
#include <vector>

#include "delegation.hpp"
#include "options.hpp"
#include "stage.hpp"
#include "step_rules.hpp"

namespace reprise::cpu {

class Model : public sdk::Model {
 public:
  static sdk::Footprint plan(const sdk::Graph& graph, const sdk::Limits& limits,
                             const Options& options);

  Model(const sdk::Graph& graph, const sdk::Limits& limits, const Options& options);

  const sdk::Traits& traits() const override { return traits_; }
  std::unique_ptr<sdk::Sequence> create() override;
  void step(std::span<const sdk::Feed> feeds) override;
  void withhold(std::uint64_t tokens) override {
    if (!state_.pages.withhold(tokens / kPoolPageTokens)) throw sdk::PoolFull();
  }

 private:
  Model(const sdk::Graph& graph, const sdk::Limits& limits, const Options& options,
        const Model* lender);
  void collect_rows(std::span<const sdk::Feed> feeds);

  sdk::Traits traits_;
  StepRules rules_;
  StateMemory state_;
  std::shared_ptr<const Workers> workers_;
  Weights weights_;
  Delegation delegation_;
  Schedule schedule_;
  Region buffers_;
  Region scratch_;
  std::vector<Stage> stages_;
  std::vector<Replay> replays_;
  std::vector<Row> rows_;
  std::vector<Row> wanted_rows_;
};

}  // namespace reprise::cpu
