// A query's result is its spans' partial results, merged from the first to the last. With many
// tokens in a step, one thread does that for a block of queries. With few, the spans themselves are
// shared out, and whoever finishes a block's last one merges. Both ways give the same bits.
#include <algorithm>
#include <atomic>

#include "stage.hpp"

namespace reprise::cpu {
namespace {

/// The most tokens whose queries pass over a span together.
constexpr std::size_t kBlockTokens = 16;
/// The most tokens in a step whose spans are shared out, kBlockTokens of them at a time. So few
/// blocks, as in verifying a draft, could not keep many threads busy.
constexpr std::size_t kSplitTokens = 4 * kBlockTokens;

struct Geometry {
  Geometry(const sdk::Node& node, const PageShare& share)
      : row_size(node.integer("head_size")),
        head_size(stored_head_size(node)),
        heads(node.width / row_size),
        group(heads / share.heads),
        decoded_floats(share.format.is_foreign()
                           ? kSpanTokens * head_size + share.format.scratch_floats()
                           : 0) {}

  std::size_t partial() const { return partial_floats(head_size); }
  /// Room for a Workspace.
  std::size_t worker_floats() const {
    return row_floats(kBlockTokens * group * (head_size + 1 + 2 * partial()) + decoded_floats);
  }

  std::size_t row_size;  ///< Of a head in the graph's rows, before padding.
  std::size_t head_size;
  std::size_t heads;
  std::size_t group;  ///< Query heads for each key head.
  std::size_t decoded_floats;
};

/// The queries of neighbouring tokens of one sequence for one key head, token by token.
struct Block {
  std::span<const Row> rows;
  std::size_t key_head;
  bool mutual;

  /// The last position that a row sees.
  std::size_t reach(const Row& row) const {
    return mutual ? row.feed->tokens.size() - 1 : row.position;
  }
  std::size_t spans() const { return reach(rows.back()) / kSpanTokens + 1; }
  /// How many tokens come before a span, and so see none of it.
  std::size_t tokens_before(std::size_t span) const {
    return std::max(span * kSpanTokens, reach(rows[0])) - reach(rows[0]);
  }
};

class AttentionStage {
 public:
  AttentionStage(const Bindings& bindings, const Instruction& instruction)
      : kernels_(&bindings.kernels),
        workers_(&bindings.workers),
        share_(bindings.state.shares.at(instruction.node)),
        shape_(bindings.node(instruction), share_),
        scale_(bindings.node(instruction).number("scale")),
        mutual_(bindings.node(instruction).op == "mutual_attention"),
        queries_(bindings.floats(instruction.inputs[0])),
        output_(bindings.floats(instruction.output)),
        scratch_(reinterpret_cast<float*>(bindings.scratch)) {}

  void operator()(std::span<const Row> rows) const {
    if (rows.size() <= kSplitTokens) {
      for (std::size_t first = 0; first < rows.size(); first += kBlockTokens) {
        const Rows some = rows.subspan(first, std::min(kBlockTokens, rows.size() - first));
        run_by_span(cut_into_blocks(some, kBlockTokens));
      }
      return;
    }
    const std::size_t even_share = rows.size() * share_.heads / (4 * workers_->count());
    run_by_block(cut_into_blocks(rows, std::clamp<std::size_t>(even_share, 1, kBlockTokens)));
  }

 private:
  struct Workspace {
    float* queries;
    float* partials;
    float* totals;
    std::uint32_t* visible;
    float* decoded;  ///< A span of a foreign format in f16, then the format's scratch.
  };

  Workspace workspace(std::size_t worker) const {
    const std::size_t rows = kBlockTokens * shape_.group;
    float* queries = scratch_ + worker * shape_.worker_floats();
    float* partials = queries + rows * shape_.head_size;
    float* totals = partials + rows * shape_.partial();
    float* visible = totals + rows * shape_.partial();
    return {queries, partials, totals, reinterpret_cast<std::uint32_t*>(visible), visible + rows};
  }

  /// Head by head, so that a head's pages stay in cache; and the longest first within a sequence.
  std::vector<Block> cut_into_blocks(std::span<const Row> rows, std::size_t most_tokens) const {
    std::vector<Block> blocks;
    for (std::size_t head = 0; head < share_.heads; ++head) {
      for (std::size_t end = rows.size(); end > 0;) {
        std::size_t begin = end - 1;
        while (begin > 0 && end - begin < most_tokens &&
               rows[begin - 1].sequence == rows[begin].sequence) {
          --begin;
        }
        blocks.push_back({rows.subspan(begin, end - begin), head, mutual_});
        end = begin;
      }
    }
    return blocks;
  }

  void run_by_block(const std::vector<Block>& blocks) const {
    workers_->for_each(blocks.size(), [&](std::size_t index, std::size_t worker) {
      const Block& block = blocks[index];
      const Workspace space = workspace(worker);
      load_queries(block, space);
      attend(block, 0, space, space.totals);
      for (std::size_t span = 1; span < block.spans(); ++span) {
        attend(block, span, space, space.partials);
        merge(block, span, space.partials, space.totals);
      }
      finish(block, space.totals);
    });
  }

  void run_by_span(const std::vector<Block>& blocks) const {
    struct Task {
      std::size_t block;
      std::size_t first_span;
      std::size_t spans;
      float* first_partials;
    };
    std::vector<Task> tasks;
    std::vector<std::atomic<std::size_t>> spans_done(blocks.size());
    float* next = scratch_ + workers_->count() * shape_.worker_floats();
    std::size_t spans_left = 0;
    for (const Block& block : blocks) spans_left += block.spans();
    // A span fetches the start of the next, which pays only if the same thread takes that one. So
    // tasks are runs of spans, which shrink towards the end, where an idle thread would wait.
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      for (std::size_t span = 0; span < blocks[index].spans(); span += tasks.back().spans) {
        const std::size_t even_share = spans_left / (2 * workers_->count());
        tasks.push_back({index, span,
                         std::clamp<std::size_t>(even_share, 1, blocks[index].spans() - span),
                         next});
        spans_left -= tasks.back().spans;
      }
      next += blocks[index].spans() * span_floats(blocks[index]);
    }
    workers_->for_each(tasks.size(), [&](std::size_t index, std::size_t worker) {
      const Task& task = tasks[index];
      const Block& block = blocks[task.block];
      const Workspace space = workspace(worker);
      load_queries(block, space);
      for (std::size_t span = task.first_span; span < task.first_span + task.spans; ++span) {
        attend(block, span, space, task.first_partials + span * span_floats(block));
      }
      if (spans_done[task.block].fetch_add(task.spans, std::memory_order_acq_rel) + task.spans <
          block.spans()) {
        return;
      }
      for (std::size_t span = 1; span < block.spans(); ++span) {
        merge(block, span, task.first_partials + span * span_floats(block), task.first_partials);
      }
      finish(block, task.first_partials);
    });
  }

  std::size_t span_floats(const Block& block) const {
    return block.rows.size() * shape_.group * shape_.partial();
  }

  void load_queries(const Block& block, const Workspace& space) const {
    const std::size_t size = shape_.row_size;
    float* scaled = space.queries;
    for (const Row& row : block.rows) {
      const float* query = queries_[row.index] + block.key_head * shape_.group * size;
      for (std::size_t head = 0; head < shape_.group;
           ++head, query += size, scaled += shape_.head_size) {
        std::transform(query, query + size, scaled, [&](float x) { return x * scale_; });
        std::fill(scaled + size, scaled + shape_.head_size, 0.0F);
        share_.format.rotate(scaled);
      }
    }
  }

  void attend(const Block& block, std::size_t span, const Workspace& space, float* partials) const {
    const std::size_t start = span * kSpanTokens;
    const std::size_t skipped = block.tokens_before(span);
    std::uint32_t* visible = space.visible;
    for (const Row& row : block.rows.subspan(skipped)) {
      visible =
          std::fill_n(visible, shape_.group, std::min(kSpanTokens, block.reach(row) + 1 - start));
    }
    const auto page = [&](std::size_t position) {
      const Row& last = block.rows.back();
      return last.sequence->page_at(std::min(position, block.reach(last))) +
             share_.head(block.key_head);
    };
    const std::size_t first = skipped * shape_.group;
    AttentionJob job{.layout = share_.format.layout(),
                     .upcoming = page(start + kSpanTokens),
                     .head_size = shape_.head_size,
                     .rows = static_cast<std::size_t>(visible - space.visible),
                     .queries = space.queries + first * shape_.head_size,
                     .visible = space.visible,
                     .partials = partials + first * shape_.partial()};
    for (std::size_t i = 0; i < std::size(job.pages); ++i) {
      job.pages[i] = page(start + i * kPoolPageTokens);
    }
    if (share_.format.is_foreign()) decode_pages(job, space.decoded);
    kernels_->attend(job);
  }

  void decode_pages(AttentionJob& job, float* decoded) const {
    const std::size_t tokens = job.visible[job.rows - 1];
    for (std::size_t first = 0; first < tokens; first += kPoolPageTokens) {
      const std::byte*& page = job.pages[first / kPoolPageTokens];
      auto* halves = reinterpret_cast<std::byte*>(decoded + first * shape_.head_size);
      share_.format.decode_head(page, std::min(kPoolPageTokens, tokens - first), halves,
                                decoded + kSpanTokens * shape_.head_size);
      page = halves;
    }
  }

  void merge(const Block& block, std::size_t span, const float* partials, float* totals) const {
    const std::size_t first = block.tokens_before(span) * shape_.group * shape_.partial();
    for (std::size_t at = first; at < span_floats(block); at += shape_.partial()) {
      kernels_->merge(totals + at, partials + at, shape_.head_size);
    }
  }

  void finish(const Block& block, float* totals) const {
    const std::size_t size = shape_.head_size;
    for (const Row& row : block.rows) {
      float* out = output_[row.index] + block.key_head * shape_.group * shape_.row_size;
      for (std::size_t head = 0; head < shape_.group; ++head, totals += shape_.partial()) {
        const float inverse = 1 / totals[size + 1];
        std::transform(totals, totals + size, totals, [&](float x) { return x * inverse; });
        share_.format.rotate(totals);
        out = std::copy_n(totals, shape_.row_size, out);
      }
    }
  }

  const Kernels* kernels_;
  const Workers* workers_;
  PageShare share_;
  Geometry shape_;
  float scale_;
  bool mutual_;
  FloatRows queries_;
  FloatRows output_;
  float* scratch_;
};

}  // namespace

Stage make_attention_stage(const Bindings& bindings, const Instruction& instruction) {
  return AttentionStage(bindings, instruction);
}

std::size_t attention_scratch_bytes(const sdk::Graph& graph, const StateLayout& state,
                                    const sdk::Limits& limits, std::size_t workers) {
  std::size_t floats = 0;
  for (const auto& [node, share] : state.shares) {
    const Geometry shape(graph.nodes[node], share);
    const std::size_t partials =
        kBlockTokens * shape.heads * divide_up(limits.context, kSpanTokens);
    floats = std::max(floats, workers * shape.worker_floats() + partials * shape.partial());
  }
  return floats * sizeof(float);
}

}  // namespace reprise::cpu
