// The nodes that a delegate takes. Each keeps its own stage too, for the steps that are too small.
#pragma once

#include <reprise/delegate.h>
#include <deque>
#include <reprise/backend.hpp>
#include <set>
#include <vector>

#include "stage.hpp"

namespace reprise::cpu {

class Delegation {
 public:
  /// Asks the limits' delegate, if there is one, what it takes. Reads no weights.
  Delegation(const sdk::Graph& graph, const StateLayout& state, const sdk::Limits& limits,
             const Kernels& kernels);
  Delegation(const Delegation&) = delete;
  Delegation& operator=(const Delegation&) = delete;
  ~Delegation();

  const std::set<sdk::Value>& nodes() const { return taken_; }
  std::uint64_t bytes() const { return bytes_; }

  /// Loads the delegate, and adds it to `traits`. `weights` outlives this.
  void load(const sdk::Graph& graph, const Weights& weights, sdk::Traits& traits);
  /// `own` is the stage of one of `nodes`. It must not outlive this.
  Stage wrap(const Bindings& bindings, const Instruction& instruction, Stage own);

 private:
  struct Offer {
    sdk::Value node;
    std::vector<std::uint32_t> input_widths;
    reprise_offer view{};
    const Matrix* matrix = nullptr;
    std::size_t columns = 0;
  };

  static void read_matrix(const reprise_offer* view, std::uint64_t first_row,
                          std::uint64_t row_count, float* rows);
  /// The offers, with their nodes in `graph`.
  std::vector<const reprise_offer*> list(const sdk::ExportedGraph& graph);
  bool try_run(const reprise_op_call& call);

  const reprise_delegate* table_;
  const reprise_host* host_;
  bool has_recurrence_;
  std::deque<Offer> offers_;
  std::vector<std::uint32_t> least_rows_;
  std::set<sdk::Value> taken_;
  std::uint64_t bytes_ = 0;
  reprise_ops* ops_ = nullptr;
  bool is_exact_ = false;
  bool has_failed_ = false;
};

}  // namespace reprise::cpu
