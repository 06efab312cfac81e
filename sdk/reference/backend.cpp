// A whole backend: it plans, loads, keeps sequences and steps them, with the ops of reference.cpp.
// It is exact, runs every graph, and is far too slow to serve with. To start one for a device, copy
// this folder and move the ops there one by one, with `reprise check` after each.
//
// It leaves out what backend.h lets it: windows are not kept apart, and logits are whole rows.
#include <map>
#include <reprise/kv_rows.hpp>
#include <reprise/sequence.hpp>
#include <set>

#include "head_codec.hpp"
#include "reference.hpp"

namespace reprise::reference {
namespace {

using check::HeadCodec;
using check::Reference;
using Table = Reference::Table;

void require(bool holds, const char* fault) {
  if (!holds) throw sdk::Failure(fault);
}

/// A token's keys and values are one record, so that an export is a run of records.
struct Layout {
  /// The heads of one input that a node keeps.
  struct Field {
    std::size_t offset;
    std::size_t heads;
    HeadCodec codec;
  };

  Layout(const sdk::Graph& graph, const sdk::Limits& limits) {
    for (sdk::Value index = 0; index < graph.nodes.size(); ++index) {
      const sdk::Node& node = graph.nodes[index];
      state_size += Reference::state_size(graph, node);
      for (std::size_t input = 1; input <= Reference::kept_inputs(node); ++input) {
        const sdk::Value owner = sdk::kv_owner(graph, index);
        fields.emplace(std::pair(index, input), owner == index ? append(graph, limits, index, input)
                                                               : fields.at({owner, input}));
      }
    }
  }

  std::map<std::pair<sdk::Value, std::size_t>, Field> fields;  ///< By node and input.
  std::size_t token_bytes = 0;
  std::size_t state_size = 0;  ///< In doubles.

 private:
  Field append(const sdk::Graph& graph, const sdk::Limits& limits, sdk::Value index,
               std::size_t input) {
    const sdk::Node& node = graph.nodes[index];
    const std::size_t width = graph.input_width(node, input);
    const auto [keys, values] =
        sdk::quantizers_for(node.op == "select" ? nullptr : limits.kv, graph, index);
    const HeadCodec codec(input == 1 ? keys : values, node.integer("head_size", width));
    const Field field{token_bytes, width / codec.head_size(), codec};
    token_bytes += field.heads * codec.bytes();
    return field;
  }
};

/// What a model's sequences share.
struct Pool {
  Layout layout;
  std::uint64_t free_tokens;
  sdk::StateSlots slots;
};

/// One extent of records. CheckedSequence refuses the calls that are out of order.
class Sequence : public sdk::CheckedSequence {
 public:
  explicit Sequence(Pool& pool) : CheckedSequence(pool.slots), pool_(pool) {}
  ~Sequence() override { pool_.free_tokens += room_; }

  std::uint32_t length() const override { return length_; }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override {
    require_length(length);
    auto copy = std::make_unique<Sequence>(pool_);
    copy->reserve(length);
    copy->import_tokens(length, records_.data());
    return copy;
  }

  void reserve(std::uint32_t count) override {
    const std::uint64_t wanted = std::uint64_t{length_} + count;
    if (wanted > room_ + pool_.free_tokens) throw sdk::PoolFull();
    if (wanted > room_) set_room(wanted);
  }

  /// Returns its length and a copy of its recurrent state.
  Reference::Past past() { return {.tokens = length_, .states = state_}; }

  /// Writes the rows of the tokens from `first` on into their records, and reads all back.
  Table keep_rows(const Layout::Field& field, std::size_t first, const Table& rows) {
    const std::size_t size = field.codec.head_size();
    Table all(first + rows.size());
    for (std::size_t token = 0; token < all.size(); ++token) {
      std::byte* bytes = &records_[token * pool_.layout.token_bytes + field.offset];
      for (std::size_t head = 0; head < field.heads; ++head, bytes += field.codec.bytes()) {
        if (token >= first) {
          const double* values = &rows[token - first][head * size];
          field.codec.encode({values, values + size}, bytes);
        }
        const std::vector<float> kept = field.codec.decode(bytes);
        all[token].insert(all[token].end(), kept.begin(), kept.end());
      }
    }
    return all;
  }

  /// Takes the state before a feed's tentative tokens, and then that after each.
  void commit(const sdk::Feed& feed, Table states) {
    state_ = std::move(states.front());
    states.erase(states.begin());
    journal_ = std::move(states);
    end_step(feed.tokens.size(), feed.draft_count, feed.draft_count);
  }

 private:
  void set_room(std::uint64_t room) {
    records_.resize(room * pool_.layout.token_bytes);
    records_.shrink_to_fit();
    pool_.free_tokens = pool_.free_tokens + room_ - room;
    room_ = room;
  }

  bool has_room(std::uint64_t count) const override { return length_ + count <= room_; }
  void grow(std::uint32_t count) override { length_ += count; }
  void shrink(std::uint32_t length) override { set_room(length_ = length); }
  void read_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    const std::size_t each = pool_.layout.token_bytes;
    std::copy_n(records_.data() + first * each, count * each, static_cast<std::byte*>(bytes));
  }
  void write_tokens(std::uint32_t first, std::uint32_t count, const void* bytes) override {
    const std::size_t each = pool_.layout.token_bytes;
    std::copy_n(static_cast<const std::byte*>(bytes), count * each, records_.data() + first * each);
  }
  void read_state(std::uint32_t /*slot*/, void* bytes) const override {
    std::memcpy(bytes, state_.data(), pool_.slots.state_bytes());
  }
  void write_state(std::uint32_t slot, const void* bytes) override {
    clear_state(slot);
    std::memcpy(state_.data(), bytes, pool_.slots.state_bytes());
  }
  void clear_state(std::uint32_t /*slot*/) override { state_.assign(pool_.layout.state_size, 0); }
  void replay(std::uint32_t count) override { state_ = journal_[count - 1]; }

  Pool& pool_;
  std::uint32_t length_ = 0;
  std::uint64_t room_ = 0;
  std::vector<std::byte> records_;
  std::vector<double> state_;
  Table journal_;
};

/// Returns `count` of a feed's tokens from `first` on.
check::ReferenceFeed part_of(const sdk::Feed& feed, std::size_t first, std::size_t count,
                             std::size_t input_width) {
  const auto from = [&](auto* all, std::size_t each) { return all ? all + first * each : all; };
  return {
      feed.tokens.subspan(first, count),  from(feed.inputs, input_width), feed.position_offset,
      from(feed.positions, REPRISE_AXES), from(feed.lookahead, 1),        from(feed.embeddings, 1)};
}

/// Writes the last `count` rows, back to back.
void write_last(const Table& rows, std::size_t count, float* out) {
  require(count <= rows.size(), "a feed wants more rows than its tokens give");
  for (const auto& row : std::span(rows).last(count)) out = std::ranges::copy(row, out).out;
}

class Model : public sdk::Model {
 public:
  Model(const sdk::Graph& graph, const sdk::Limits& limits, const Layout& layout)
      : reference_(graph),
        pool_{layout, limits.pool_tokens, {limits.state_slots, layout.state_size * sizeof(double)}},
        taps_(limits.taps) {
    for (const sdk::Node& node : graph.nodes) {
      if (node.op == "input") input_width_ = node.width;
      if (node.op == "embed") vocabulary_ = std::min(vocabulary_, node.weights[0].rows());
    }
  }

  const sdk::Traits& traits() const override { return traits_; }
  std::unique_ptr<sdk::Sequence> create() override { return std::make_unique<Sequence>(pool_); }

  /// No sequence changes until every feed has been computed.
  void step(std::span<const sdk::Feed> feeds) override {
    std::vector<Table> states;
    for (const sdk::Feed& feed : feeds) states.push_back(compute(feed));
    for (std::size_t i = 0; i < feeds.size(); ++i)
      static_cast<Sequence*>(feeds[i].sequence)->commit(feeds[i], std::move(states[i]));
  }

 private:
  /// Writes a feed's logits and taps, and returns the states for Sequence::commit.
  Table compute(const sdk::Feed& feed) const {
    auto& sequence = *static_cast<Sequence*>(feed.sequence);
    const std::size_t count = feed.tokens.size();
    require(feed.draft_count <= count, "a feed has more tentative tokens than tokens");
    require(input_width_ == 0 || count == 0 || feed.inputs != nullptr, "a feed lacks its inputs");
    for (const std::int32_t token : feed.tokens)
      require(static_cast<std::uint32_t>(token) < vocabulary_, "a token is beyond the vocabulary");
    sequence.begin_step(count);

    Reference::Past past = sequence.past();
    past.keep = [&](sdk::Value node, std::size_t input, const Table& rows) {
      return sequence.keep_rows(pool_.layout.fields.at({node, input}), past.tokens, rows);
    };
    // Tentative tokens go one at a time, since `keep` may want the state after any of them.
    const std::size_t certain = count - feed.draft_count;
    std::vector<Table> nodes = reference_.run(part_of(feed, 0, certain, input_width_), past);
    Table states = {past.states};
    for (std::size_t token = certain; token < count; ++token) {
      const std::vector<Table> more = reference_.run(part_of(feed, token, 1, input_width_), past);
      for (std::size_t node = 0; node < nodes.size(); ++node) nodes[node].push_back(more[node][0]);
      states.push_back(past.states);
    }

    write_last(nodes.back(), feed.output_count, feed.logits);
    for (std::size_t i = 0; feed.taps != nullptr && i < taps_.size(); ++i) {
      if (feed.taps[i] != nullptr) write_last(nodes[taps_[i]], count, feed.taps[i]);
    }
    return states;
  }

  Reference reference_;
  Pool pool_;
  std::vector<sdk::Value> taps_;
  std::size_t input_width_ = 0;
  std::uint64_t vocabulary_ = UINT64_MAX;
  sdk::Traits traits_{.exact = true, .numerics = "reference/1", .device = "plain loops in doubles"};
};

class Backend : public sdk::Backend {
  sdk::Manifest manifest() const override {
    return {"reference", "1.0", "Every op, the slow and obvious way"};
  }

  // A priority below 0 keeps "auto" from choosing it.
  sdk::Verdict probe(sdk::Host /*host*/) const override {
    return {.detail = "needs no device", .priority = -1};
  }

  sdk::Abilities abilities() const override {
    return {.drafts = true, .taps = true, .pictures = true, .layered_kv = true};
  }

  void accept(sdk::Host /*host*/, const sdk::Node& node) const override {
    // clang-format off
    sdk::require_known(node, {
        "embed", "input", "token", "position", "matmul", "head_matmul", "add", "mul", "dot",
        "repeat", "mean", "concat", "concat.runs", "sigmoid", "tanh", "signed_root", "clamp",
        "swiglu", "sigmoid_gate", "gelu", "custom", "scale", "scale_by_position", "slice",
        "rms_norm", "rms_norm.run", "layer_norm", "lookup", "resample", "rope", "rope.placed",
        "ngram_embed", "route", "route.sigmoid", "indexed_matmul", "indexed_rows", "mix",
        "mutual_attention", "join", "attention", "attention.window", "attention.sinks",
        "attention.lookahead", "latent_attention", "select", "sparse_attention", "recent",
        "convolution", "convolution.dilation", "gated_delta"});
    // clang-format on
  }

  sdk::Footprint plan(sdk::Host /*host*/, const sdk::Graph& graph,
                      const sdk::Limits& limits) const override {
    const Layout layout(graph, limits);
    sdk::Footprint needs{.token_bytes = layout.token_bytes,
                         .state_bytes = layout.state_size * sizeof(double),
                         .step_tokens = 32};
    std::set<const reprise_tensor*> counted;
    std::uint64_t all_widths = 0;
    std::uint64_t kept_width = 0;
    for (const sdk::Node& node : graph.nodes) {
      all_widths += node.width;
      if (const std::size_t inputs = Reference::kept_inputs(node))
        kept_width = std::max<std::uint64_t>(kept_width, inputs * graph.input_width(node, 1));
      for (const sdk::Tensor& weight : node.weights) {
        if (node.op != "ngram_embed" && counted.insert(weight.get()).second)
          needs.weight_bytes += weight.rows() * weight.columns() * sizeof(float);
      }
    }
    // Every node's rows of a step; one node's keys and values, in rows with room to spare; a copy
    // of a sequence that grows; and the states of a step beside those that wait for `keep`.
    needs.scratch_bytes =
        (limits.step_tokens * all_widths + 2 * kept_width * limits.context) * sizeof(double) +
        limits.context * needs.token_bytes +
        2 * (limits.draft_tokens + std::uint64_t{1}) * limits.state_slots * needs.state_bytes;
    return needs;
  }

  std::unique_ptr<sdk::Model> load(sdk::Host /*host*/, const sdk::Graph& graph,
                                   const sdk::Limits& limits) const override {
    return std::make_unique<Model>(graph, limits, Layout(graph, limits));
  }
};

}  // namespace
}  // namespace reprise::reference

REPRISE_PLUGIN(reprise::reference::Backend)
