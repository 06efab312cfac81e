// A query's result is its spans' partial results, merged from the first to the last. With many
// tokens in a step, one thread does that for a block of queries. With few, the spans themselves are
// shared out, and whoever finishes a block's last one merges. Both ways give the same bits.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "sight.hpp"
#include "stage.hpp"

namespace reprise::cpu {
namespace {

/// The most tokens whose queries pass over a span together.
constexpr std::size_t kBlockTokens = 16;
/// The most tokens in a step whose spans are shared out, kBlockTokens of them at a time. That is
/// done if their blocks are too few to keep the threads busy, as in verifying a draft.
constexpr std::size_t kSplitTokens = 4 * kBlockTokens;

struct Geometry {
  Geometry(const sdk::Graph& graph, const sdk::Node& node, const PageShare& share)
      : row_size(node.integer("head_size")),
        head_size(share.format.head_size()),
        result_size(node.integer("value_size", row_size)),
        value_size(
            round_up(round_up(result_size, kHeadGrain), share.format.values().rotated_run())),
        heads(graph.input_width(node, 0) / row_size),
        group(heads / share.heads),
        decoded_floats(share.format.is_foreign()
                           ? kSpanTokens * head_size + share.format.scratch_floats()
                           : 0) {}

  std::size_t partial() const { return partial_floats(value_size); }
  /// Room for a Workspace.
  std::size_t worker_floats() const {
    return row_floats(kBlockTokens * group * (head_size + 2 + 2 * partial()) + decoded_floats);
  }

  std::size_t row_size;  ///< Of a head in the graph's rows, before padding.
  std::size_t head_size;
  std::size_t result_size;  ///< Of a head of values, likewise.
  std::size_t value_size;
  std::size_t heads;
  std::size_t group;  ///< Query heads for each key head.
  std::size_t decoded_floats;
};

/// The queries of neighbouring tokens of one sequence for one key head, token by token.
struct Block {
  Rows rows;
  std::size_t first_row;  ///< Among the stage's rows.
  std::size_t key_head;
  std::size_t first_span;
  std::size_t spans;
};

class AttentionStage {
 public:
  AttentionStage(const Bindings& bindings, const Instruction& instruction)
      : kernels_(&bindings.kernels),
        workers_(&bindings.workers),
        share_(bindings.state.share_of(bindings.graph, instruction.node)),
        shape_(bindings.graph, bindings.node(instruction), share_),
        sight_(bindings.graph, bindings.node(instruction)),
        scale_(bindings.node(instruction).number("scale")),
        queries_(bindings.floats(instruction.inputs[0])),
        output_(bindings.floats(instruction.output)),
        scratch_(reinterpret_cast<float*>(bindings.scratch)) {
    if (sight_.is_sparse()) selected_ = bindings.floats(instruction.inputs[1]);
    for (const sdk::Tensor& sinks : bindings.node(instruction).weights) sinks_ = sinks.floats();
  }

  void operator()(Rows rows) const {
    // Tokens that each see their own selection have nothing to share.
    const std::size_t most = sight_.is_sparse() ? 1 : kBlockTokens;
    const std::size_t even_share = rows.size() * share_.heads / (4 * workers_->count());
    if (rows.size() <= kSplitTokens && even_share < kBlockTokens) {
      for (std::size_t first = 0; first < rows.size(); first += kBlockTokens) {
        run_by_span(
            cut_into_blocks(rows, first, std::min(first + kBlockTokens, rows.size()), most));
      }
      return;
    }
    run_by_block(
        cut_into_blocks(rows, 0, rows.size(), std::clamp<std::size_t>(even_share, 1, most)));
  }

 private:
  struct Workspace {
    float* queries;
    float* partials;
    float* totals;
    std::uint32_t* hidden;
    std::uint32_t* visible;
    float* decoded;  ///< A span of a foreign format in 16 bits, then the format's scratch.
  };

  Workspace workspace(std::size_t worker) const {
    const std::size_t rows = kBlockTokens * shape_.group;
    float* queries = scratch_ + worker * shape_.worker_floats();
    float* partials = queries + rows * shape_.head_size;
    float* totals = partials + rows * shape_.partial();
    float* bounds = totals + rows * shape_.partial();
    auto* hidden = reinterpret_cast<std::uint32_t*>(bounds);
    return {queries, partials, totals, hidden, hidden + rows, bounds + 2 * rows};
  }

  /// Head by head, so that a head's pages stay in cache; and the longest first within a sequence.
  std::vector<Block> cut_into_blocks(Rows rows, std::size_t first, std::size_t last,
                                     std::size_t most_tokens) const {
    std::vector<Block> blocks;
    for (std::size_t head = 0; head < share_.heads; ++head) {
      for (std::size_t end = last; end > first;) {
        std::size_t begin = end - 1;
        while (begin > first && end - begin < most_tokens &&
               rows[begin - 1].sequence == rows[begin].sequence) {
          --begin;
        }
        const std::size_t span = sight_.begin(rows[begin]) / kSpanTokens;
        blocks.push_back({rows.subspan(begin, end - begin), begin, head, span,
                          divide_up(sight_.end(rows[end - 1]), kSpanTokens) - span});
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
      for (std::size_t span = 1; span < block.spans; ++span) {
        attend(block, span, space, space.partials);
        merge(block, span, space.partials, space.totals);
      }
      finish(block, space.totals);
    });
  }

  /// A span fetches the start of the next, so each worker owns a run of them.
  void run_by_span(const std::vector<Block>& blocks) const {
    struct alignas(kCacheLine) Progress {
      std::size_t first_task;
      float* partials;
      std::atomic<std::size_t> spans_done;
    };
    std::vector<Progress> all(blocks.size());
    std::size_t tasks = 0;
    float* next = scratch_ + workers_->count() * shape_.worker_floats();
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      all[i].first_task = std::exchange(tasks, tasks + blocks[i].spans);
      all[i].partials = std::exchange(next, next + blocks[i].spans * span_floats(blocks[i]));
    }
    std::vector<const Block*> loaded(workers_->count());
    workers_->for_each_owned(tasks, [&](std::size_t task, std::size_t worker) {
      const auto own = std::prev(std::ranges::upper_bound(all, task, {}, &Progress::first_task));
      const Block& block = blocks[own - all.begin()];
      const Workspace space = workspace(worker);
      if (loaded[worker] != &block) {
        load_queries(block, space);
        loaded[worker] = &block;
      }
      const auto partials = [&](std::size_t span) {
        return own->partials + span * span_floats(block);
      };
      attend(block, task - own->first_task, space, partials(task - own->first_task));
      if (own->spans_done.fetch_add(1, std::memory_order_acq_rel) + 1 < block.spans) return;
      for (std::size_t span = 1; span < block.spans; ++span)
        merge(block, span, partials(span), partials(0));
      finish(block, partials(0));
    });
  }

  std::size_t span_floats(const Block& block) const {
    return block.rows.size() * shape_.group * shape_.partial();
  }

  void load_queries(const Block& block, const Workspace& space) const {
    const std::size_t size = shape_.row_size;
    float* scaled = space.queries;
    for (std::size_t r = 0; r < block.rows.size(); ++r) {
      const float* query = queries_[block.first_row + r] + block.key_head * shape_.group * size;
      for (std::size_t head = 0; head < shape_.group;
           ++head, query += size, scaled += shape_.head_size) {
        std::transform(query, query + size, scaled, [&](float x) { return x * scale_; });
        std::fill(scaled + size, scaled + shape_.head_size, 0.0F);
        share_.format.keys().rotate(scaled, shape_.head_size);
        if (share_.format.layouts().keys == KvLayout::words)
          kernels_->query_to_words(scaled, shape_.head_size);
      }
    }
  }

  /// The first and the end of the block's tokens that see any of the span that begins at `start`.
  std::pair<std::size_t, std::size_t> tokens_that_see(const Block& block, std::size_t start) const {
    const auto count = [&](auto is_earlier) {
      return std::ranges::partition_point(block.rows, is_earlier) - block.rows.begin();
    };
    return {count([&](const Row& row) { return sight_.end(row) <= start; }),
            count([&](const Row& row) { return sight_.begin(row) < start + kSpanTokens; })};
  }

  /// Spans are counted from the block's first.
  void attend(const Block& block, std::size_t span, const Workspace& space, float* partials) const {
    const std::size_t start = (block.first_span + span) * kSpanTokens;
    const auto [first, end] = tokens_that_see(block, start);
    for (std::size_t r = first; r < end; ++r) {
      const std::size_t at = (r - first) * shape_.group;
      std::fill_n(space.hidden + at, shape_.group,
                  std::max(sight_.begin(block.rows[r]), start) - start);
      std::fill_n(space.visible + at, shape_.group,
                  std::min(kSpanTokens, sight_.end(block.rows[r]) - start));
    }
    const AttentionJob job{.layouts = share_.format.layouts(),
                           .values_offset = share_.format.values_offset(),
                           .head_size = shape_.head_size,
                           .rows = (end - first) * shape_.group,
                           .queries = space.queries + first * shape_.group * shape_.head_size,
                           .hidden = space.hidden,
                           .visible = space.visible,
                           .partials = partials + first * shape_.group * shape_.partial()};
    if (share_.format.is_transposed()) return attend_to_pages(block, start, job, space.decoded);
    attend_to_rows(block, start, job, space.decoded);
  }

  void attend_to_pages(const Block& block, std::size_t start, AttentionJob job,
                       float* decoded) const {
    // A page that no row sees need not be there.
    const auto page = [&](std::size_t position) {
      const Row& last = block.rows.back();
      return last.sequence->page_at(
                 share_, std::clamp(position, sight_.begin(block.rows[0]), sight_.end(last) - 1)) +
             share_.head(block.key_head);
    };
    for (std::size_t i = 0; i < std::size(job.pages); ++i) {
      job.pages[i] = page(start + i * kPoolPageTokens);
      job.upcoming[i] = page(start + kSpanTokens + i * kPoolPageTokens);
    }
    if (share_.format.is_foreign()) decode_pages(job, decoded);
    kernels_->attend(job);
  }

  void decode_pages(AttentionJob& job, float* decoded) const {
    const std::size_t tokens = job.visible[job.rows - 1];
    for (std::size_t first = job.hidden[0] / kPoolPageTokens * kPoolPageTokens; first < tokens;
         first += kPoolPageTokens) {
      const std::byte*& page = job.pages[first / kPoolPageTokens];
      auto* words = reinterpret_cast<std::byte*>(decoded + first * shape_.head_size);
      share_.format.decode_head(page, std::min(kPoolPageTokens, tokens - first), words,
                                decoded + kSpanTokens * shape_.head_size);
      page = words;
    }
  }

  void attend_to_rows(const Block& block, std::size_t start, const AttentionJob& job,
                      float* decoded) const {
    const KvFormat& format = share_.format;
    const Row& last = block.rows.back();
    const std::size_t tokens = job.visible[job.rows - 1];
    std::uint32_t positions[kSpanTokens];
    sight_.positions(last, sight_.is_sparse() ? selected_[block.first_row] : nullptr, start,
                     std::span(positions, tokens));
    const std::byte* keys[kSpanTokens];
    const std::byte* values[kSpanTokens];
    for (std::size_t i = 0; i < tokens; ++i) {
      const std::byte* head =
          last.sequence->page_at(share_, positions[i]) + share_.head(block.key_head);
      keys[i] = head + format.key_offset(positions[i] % kPoolPageTokens);
      values[i] = head + format.value_offset(positions[i] % kPoolPageTokens);
    }
    if (format.is_foreign()) {
      auto* halves = reinterpret_cast<std::byte*>(decoded);
      const auto decode = [&](const RowFormat& stored, const std::byte** rows) {
        for (std::size_t i = 0; i < tokens; ++i, halves += 2 * shape_.head_size) {
          stored.decode_to_halves(std::exchange(rows[i], halves), halves,
                                  decoded + kSpanTokens * shape_.head_size);
        }
      };
      decode(format.keys(), keys);
      decode(format.values(), values);
    }
    kernels_->attend_gathered({job.layouts, keys, values, job.head_size, shape_.value_size,
                               job.rows, job.queries, job.visible, job.partials});
  }

  void merge(const Block& block, std::size_t span, const float* partials, float* totals) const {
    const std::size_t start = (block.first_span + span) * kSpanTokens;
    const auto [first, end] = tokens_that_see(block, start);
    for (std::size_t query = first * shape_.group; query < end * shape_.group; ++query) {
      const std::size_t at = query * shape_.partial();
      if (sight_.begin(block.rows[query / shape_.group]) >= start) {
        std::copy_n(partials + at, shape_.partial(), totals + at);
      } else {
        kernels_->merge(totals + at, partials + at, shape_.value_size);
      }
    }
  }

  void finish(const Block& block, float* totals) const {
    const std::size_t size = shape_.value_size;
    const std::size_t first_head = block.key_head * shape_.group;
    for (std::size_t r = 0; r < block.rows.size(); ++r) {
      float* out = output_[block.first_row + r] + first_head * shape_.result_size;
      for (std::size_t head = 0; head < shape_.group; ++head, totals += shape_.partial()) {
        const float sink = sinks_.empty() ? 0 : std::exp(sinks_[first_head + head] - totals[size]);
        const float inverse = 1 / (totals[size + 1] + sink);
        std::transform(totals, totals + size, totals, [&](float x) { return x * inverse; });
        share_.format.values().rotate(totals, size);
        out = std::copy_n(totals, shape_.result_size, out);
      }
    }
  }

  const Kernels* kernels_;
  const Workers* workers_;
  PageShare share_;
  Geometry shape_;
  Sight sight_;
  float scale_;
  std::vector<float> sinks_;
  FloatRows queries_;
  FloatRows selected_{};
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
  for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
    const sdk::Node& node = graph.nodes[index];
    if (!node.op.ends_with("attention")) continue;
    const Geometry shape(graph, node, state.share_of(graph, index));
    const std::size_t partials = kBlockTokens * shape.heads * Sight(graph, node).most_spans(limits);
    floats = std::max(floats, workers * shape.worker_floats() + partials * shape.partial());
  }
  return floats * sizeof(float);
}

}  // namespace reprise::cpu
