// What a draft model holds of one sequence.
#pragma once

#include <cstdint>
#include <memory>
#include <reprise/drafter.hpp>
#include <vector>

namespace reprise::drafters {

/// A loaded draft model.
struct DraftModel {
  const reprise_backend* backend = nullptr;
  reprise_model* model = nullptr;
  reprise_footprint footprint{};
  std::uint32_t step_tokens = 0;
  /// Unless 0, it takes with each token the served model's row for the token before.
  std::uint32_t input_width = 0;

  bool recurrent() const { return footprint.state_bytes > 0; }
  /// Each export starts with its track's base.
  std::uint64_t export_token_bytes() const { return footprint.token_bytes + sizeof(std::uint32_t); }
  std::uint64_t export_state_bytes() const {
    const std::uint64_t bytes = input_width * sizeof(float) + footprint.state_bytes;
    return bytes > 0 ? sizeof(std::uint32_t) + bytes : 0;
  }
};

/// The draft model sees the tokens from `base` on, as a sequence of its own. After a gap, or when
/// its pool is full, it starts again with what comes next: that costs some acceptance, where
/// catching up would stall the reply.
///
/// Tokens wait until there are enough for an efficient step, or they are needed.
class FollowerTrack : public sdk::Track {
 public:
  static constexpr std::uint32_t kMostWaiting = 32;

  /// The model must outlive the track.
  explicit FollowerTrack(const DraftModel& model)
      : model_(model), sequence_(nullptr, model.backend->release) {}

  std::unique_ptr<Track> fork(std::uint32_t length) override;
  void truncate(std::uint32_t length) override;
  void append(std::span<const std::int32_t> tokens, const float* rows) override;
  bool export_range(std::uint32_t first, std::uint32_t count, std::byte* tokens,
                    std::byte* state) override;
  void import_tokens(std::uint32_t count, const std::byte* bytes) override;
  void import_state(const std::byte* bytes) override;

  /// Makes room for `next` and `depth - 1` tokens after it, and fills the sequence, the tokens and
  /// the inputs of the first feed. False if it cannot draft now; else `end_draft` must follow.
  bool begin_draft(std::int32_t next, std::uint32_t depth, reprise_feed& feed);
  /// After that feed, and any others: takes back what was not the sequence's own.
  void end_draft();

 private:
  std::uint32_t seen() const { return length_ - base_ - waiting_.size(); }
  void restart(std::uint32_t position);
  bool reserve(std::uint32_t count);
  void catch_up();

  const DraftModel& model_;
  std::unique_ptr<reprise_sequence, void (*)(reprise_sequence*)> sequence_;
  std::uint32_t base_ = 0;
  std::uint32_t length_ = 0;
  std::vector<std::int32_t> waiting_;
  std::vector<float> waiting_inputs_;
  std::vector<float> last_row_;      ///< The input for the next token; empty if it is unknown.
  std::vector<std::byte> snapshot_;  ///< Of the recurrent state, during a draft.
};

}  // namespace reprise::drafters
