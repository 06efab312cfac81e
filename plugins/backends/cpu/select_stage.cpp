// The blocks that sparse attention reads. A block's score depends on its key and the query alone,
// and the order of blocks is total, so sharing the work out changes no choice.
#include <algorithm>
#include <numeric>

#include "stage.hpp"

namespace reprise::cpu {
namespace {

/// Up to so many rows, the threads share the scoring of each.
constexpr std::size_t kSplitRows = 4;
constexpr std::size_t kTaskBlocks = 4 * kSpanTokens;

struct IndexShape {
  IndexShape(const sdk::Graph& graph, const sdk::Node& node, std::size_t context)
      : row_size(key_size(graph, node)),
        head_size(round_up(row_size, kHeadGrain)),
        heads(graph.input_width(node, 0) / row_size),
        most_blocks(row_floats(context / node.integer("block"))) {}

  /// For a worker: the queries, their products with a span of keys, all scores, and a copy of
  /// those.
  std::size_t worker_floats() const { return heads * (head_size + kSpanTokens) + 2 * most_blocks; }

  std::size_t row_size;
  std::size_t head_size;
  std::size_t heads;
  std::size_t most_blocks;
};

class SelectStage {
 public:
  SelectStage(const Bindings& bindings, const Instruction& instruction)
      : kernels_(&bindings.kernels),
        workers_(&bindings.workers),
        share_(bindings.state.shares.at(instruction.node)),
        shape_(bindings.graph, bindings.node(instruction), bindings.context),
        count_(bindings.node(instruction).width),
        queries_(bindings.floats(instruction.inputs[0])),
        output_(bindings.floats(instruction.output)),
        scratch_{reinterpret_cast<float*>(bindings.scratch), shape_.worker_floats()} {}

  void operator()(Rows rows) const {
    if (rows.size() > kSplitRows) {
      return workers_->for_each(rows.size(), [&](std::size_t r, std::size_t worker) {
        score(rows[r], 0, scored(rows[r]), worker, scores_of(worker));
        choose(rows[r], scores_of(worker));
      });
    }
    for (const Row& row : rows) {
      const std::size_t blocks = scored(row);
      workers_->for_each(divide_up(blocks, kTaskBlocks), [&](std::size_t task, std::size_t worker) {
        score(row, task * kTaskBlocks, std::min(blocks, (task + 1) * kTaskBlocks), worker,
              scores_of(0));
      });
      choose(row, scores_of(0));
    }
  }

 private:
  std::size_t whole_blocks(const Row& row) const {
    return (row.position + 1) / share_.format.block();
  }
  /// While all blocks are chosen, none needs a score.
  std::size_t scored(const Row& row) const {
    return whole_blocks(row) > count_ ? whole_blocks(row) : 0;
  }
  float* scores_of(std::size_t worker) const {
    return scratch_[worker] + shape_.heads * (shape_.head_size + kSpanTokens);
  }

  void score(const Row& row, std::size_t first, std::size_t end, std::size_t worker,
             float* scores) const {
    float* queries = scratch_[worker];
    float* products = queries + shape_.heads * shape_.head_size;
    std::fill(queries, products, 0.0F);
    for (std::size_t head = 0; head < shape_.heads; ++head) {
      std::copy_n(queries_[row.index] + head * shape_.row_size, shape_.row_size,
                  queries + head * shape_.head_size);
    }
    const std::size_t block = share_.format.block();
    const std::size_t in_page = kPoolPageTokens / block;
    const std::byte* keys[kSpanTokens];
    for (; first < end; first += kSpanTokens) {
      const std::size_t count = std::min(kSpanTokens, end - first);
      for (std::size_t i = 0; i < count; i += in_page) {
        const std::byte* page = row.sequence->page_at(share_, (first + i) * block) + share_.offset;
        for (std::size_t slot = 0; slot < in_page; ++slot)
          keys[i + slot] = page + slot * share_.format.keys().bytes();
      }
      kernels_->score(
          {KvLayout::f16, keys, count, shape_.head_size, shape_.heads, queries, products});
      std::fill_n(scores + first, count, 0.0F);
      for (std::size_t head = 0; head < shape_.heads; ++head) {
        // What is not a number becomes zero too, so that any two scores can be compared.
        std::transform(scores + first, scores + first + count, products + head * kSpanTokens,
                       scores + first,
                       [](float sum, float product) { return sum + (product > 0 ? product : 0); });
      }
    }
  }

  void choose(const Row& row, float* scores) const {
    const std::size_t blocks = whole_blocks(row);
    float* out = output_[row.index];
    if (blocks <= count_) {
      std::iota(out, out + blocks, 0.0F);
      std::fill(out + blocks, out + count_, -1.0F);
      return;
    }
    float* ranked = scores + shape_.most_blocks;
    std::nth_element(ranked, ranked + count_ - 1, std::copy_n(scores, blocks, ranked),
                     std::greater());
    const float least = ranked[count_ - 1];
    auto ties = std::count(ranked, ranked + count_, least);
    for (std::size_t number = 0; number < blocks; ++number) {
      if (scores[number] > least || (scores[number] == least && ties-- > 0))
        *out++ = static_cast<float>(number);
    }
  }

  const Kernels* kernels_;
  const Workers* workers_;
  PageShare share_;
  IndexShape shape_;
  std::size_t count_;
  FloatRows queries_;
  FloatRows output_;
  FloatRows scratch_;  ///< A row for each worker.
};

}  // namespace

Stage make_select_stage(const Bindings& bindings, const Instruction& instruction) {
  return SelectStage(bindings, instruction);
}

std::size_t select_scratch_bytes(const sdk::Graph& graph, const sdk::Limits& limits,
                                 std::size_t workers) {
  std::size_t floats = 0;
  for (const sdk::Node& node : graph.nodes) {
    if (node.op == "select")
      floats = std::max(floats, IndexShape(graph, node, limits.context).worker_floats());
  }
  return workers * floats * sizeof(float);
}

}  // namespace reprise::cpu
