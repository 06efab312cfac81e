// Fills a step's inputs. The scheduler keeps them in the host's memory, so they are written in
// place.
#include <cmath>

#include "lowering.hpp"
#include "sequence.hpp"

namespace reprise::ggml {
namespace {

/// One token of a step.
struct Spot {
  const sdk::Feed& feed;
  const FeedShape& shape;
  std::uint64_t past;  ///< Its sequence's length before the step.
  std::int32_t first;  ///< Its feed's first row in the step.
  std::int32_t index;  ///< Within its feed.

  std::int32_t after() const { return static_cast<std::int32_t>(shape.count) - 1 - index; }
  bool is_wanted() const { return after() < static_cast<std::int32_t>(shape.outputs); }
  const float* embedding() const { return feed.embeddings ? feed.embeddings[index] : nullptr; }
  /// Within its sequence.
  std::uint64_t number() const { return past + index; }
  std::int64_t position(std::uint32_t axis) const {
    if (feed.positions != nullptr) return feed.positions[REPRISE_AXES * index + axis];
    return static_cast<std::int64_t>(number()) + feed.position_offset;
  }
};

class Filler {
 public:
  Filler(Input input, const ggml_tensor* tensor)
      : input_(input), width_(tensor->ne[0]), next_(tensor->data) {}

  void write(const Spot& at) {
    switch (input_.sort) {
      case Input::kTokens:
        return put<std::int32_t>(at.embedding() ? 0 : at.feed.tokens[at.index]);
      case Input::kPositions:
        return put<std::int32_t>(at.position(input_.detail));
      case Input::kTokenValues:
        return put<float>(1.0 + (at.embedding() ? input_.detail : at.feed.tokens[at.index]));
      case Input::kPlaces:
        for (std::uint32_t axis = 0; axis < REPRISE_AXES; ++axis) put<float>(at.position(axis));
        return;
      case Input::kGrowth:
        return put<float>(1 + input_.slope * std::log1p(at.position(0) / input_.detail));
      case Input::kRows:
        return put_row(at.feed.inputs + at.index * width_);
      case Input::kEmbeddings:
        return at.embedding() ? put_row(at.embedding()) : put<float>(0, width_);
      case Input::kFromTable:
        return put<float>(at.embedding() ? 0 : 1);
      case Input::kPoolRows:
        return put<std::int64_t>(at.number() + (input_.is_apart
                                                    ? at.shape.window_start - at.shape.window_first
                                                    : at.shape.start));
      case Input::kMask:
        return put_mask(at);
      case Input::kBlockEnds:
        return put<std::int32_t>(
            at.first + at.index +
            std::min<std::int32_t>(at.after(), input_.detail - 1 - at.number() % input_.detail));
      case Input::kBlockRows:
        return put<std::int64_t>((at.shape.start + at.number()) / input_.detail);
      case Input::kEndedBlocks:
        return put<float>(block_of(at.number() + 1));
      case Input::kOwnBlock:
        return put<float>(block_of(at.number()), width_);
      case Input::kGatheredMask:
        return put_gathered_mask(at);
      case Input::kWanted:
        return put<std::int32_t>(at.first + at.index, at.is_wanted() ? 1 : 0);
      case Input::kJoined:
      case Input::kWantedJoined:
        if (input_.sort == Input::kJoined || at.is_wanted()) put_joined(at);
    }
  }

 private:
  template <class Value>
  void put(Value value, std::size_t count = 1) {
    next_ = std::fill_n(static_cast<Value*>(next_), count, value);
  }
  void put_row(const float* row) { next_ = std::copy_n(row, width_, static_cast<float*>(next_)); }

  std::uint64_t block_of(std::uint64_t token) const { return token / input_.detail; }

  /// So many columns of a mask, of which those from `first` to before `end` are seen.
  void put_seen(std::uint64_t first, std::uint64_t end, std::uint64_t columns) {
    const std::uint16_t hidden = sdk::to_f16(-INFINITY);
    put(hidden, first);
    put<std::uint16_t>(0, end - first);
    put(hidden, columns - end);
  }

  void put_mask(const Spot& at) {
    const std::uint64_t skipped = input_.is_apart ? at.shape.window_first : at.shape.span - width_;
    const std::uint64_t end = at.number() + 1;
    const std::uint64_t first =
        input_.reach == 0 ? 0 : end - std::min<std::uint64_t>(end, input_.reach);
    const bool looks_ahead = input_.looks_ahead && at.feed.lookahead != nullptr;
    const std::uint32_t ahead =
        looks_ahead ? std::min<std::uint32_t>(at.feed.lookahead[at.index], at.after()) : 0;
    put_seen(first - skipped, end + ahead - skipped, width_);
  }

  /// A selection has its -1s last. A token that ends its block sees that only if it is selected.
  void put_gathered_mask(const Spot& at) {
    const std::uint64_t selected = std::uint64_t{input_.reach} * input_.detail;
    const std::uint64_t unfinished = (at.number() + 1) % input_.detail;
    put_seen(0, std::min(selected, at.number() + 1 - unfinished), selected);
    put_seen(0, unfinished, width_ - selected);
  }

  /// The rows before a feed's last few are never asked for, so any will do for them.
  void put_joined(const Spot& at) {
    const auto count = static_cast<std::int32_t>(input_.detail);
    const std::int32_t group = static_cast<std::int32_t>(at.shape.count) / count - 1 - at.after();
    for (std::int32_t i = 0; i < count; ++i) put(at.first + (group < 0 ? 0 : group * count + i));
  }

  Input input_;
  std::int64_t width_;
  void* next_;
};

}  // namespace

void fill_inputs(const Lowering& step, std::span<const sdk::Feed> feeds) {
  for (const auto& [input, tensor] : step.inputs()) {
    if (tensor->data == nullptr) continue;  // Nothing that is computed needs it.
    Filler filler(input, tensor);
    std::int32_t first = 0;
    for (std::size_t f = 0; f < feeds.size(); ++f) {
      const FeedShape& shape = step.shape().feeds[f];
      const std::uint64_t past = static_cast<const Sequence*>(feeds[f].sequence)->length();
      const auto count = static_cast<std::int32_t>(shape.count);
      if (input.sort != Input::kMask || input.detail == f) {
        for (std::int32_t i = 0; i < count; ++i) filler.write({feeds[f], shape, past, first, i});
      }
      first += count;
    }
  }
}

}  // namespace reprise::ggml
