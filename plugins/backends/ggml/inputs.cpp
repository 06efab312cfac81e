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
        return put<std::int32_t>(at.feed.positions
                                     ? at.feed.positions[REPRISE_AXES * at.index + input_.detail]
                                     : at.past + at.index + at.feed.position_offset);
      case Input::kRows:
        return put_row(at.feed.inputs + at.index * width_);
      case Input::kEmbeddings:
        return at.embedding() ? put_row(at.embedding()) : put<float>(0, width_);
      case Input::kFromTable:
        return put<float>(at.embedding() ? 0 : 1);
      case Input::kPoolRows:
        return put<std::int64_t>(at.shape.start + at.past + at.index);
      case Input::kMask:
        put<std::uint16_t>(0, at.past + at.index + 1);
        return put(sdk::to_f16(-INFINITY), width_ - (at.past + at.index + 1));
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
