// A small random model on the backend under test, with a text and the logits of a cold run over it.
#pragma once

#include "core/cli/check/random_model.hpp"
#include "core/cli/check/rounding.hpp"

namespace reprise::check {

/// No arithmetic excuses more than this in the logits.
inline constexpr double kModelError = 0.1;
/// Past the edge of any usual page or span.
inline constexpr std::uint32_t kLength = 270;
inline constexpr std::uint32_t kCut = 131;
inline constexpr std::size_t kLogits = ModelShape{}.vocabulary;

class Scene {
 public:
  Scene(const Subject& subject, bool hybrid, const reprise_limits& limits = kTrialLimits)
      : Scene(subject, {.head_size = 64, .layers = 1, .delta_layers = hybrid ? 1U : 0U}, limits) {}
  Scene(const Subject& subject, const ModelShape& shape, const reprise_limits& limits)
      : model(shape),
        trial(backend_of(subject), model.graph, limits),
        text(model.tokens(kLength)),
        cold(trial.feed(trial.create(), text)),
        has_quantizer_(limits.kv != nullptr) {}

  Tokens between(std::size_t first, std::size_t end) const {
    return Tokens(text).subspan(first, end - first);
  }
  Trial::Sequence up_to(std::size_t end) const {
    Trial::Sequence sequence = trial.create();
    trial.feed(sequence, between(0, end));
    return sequence;
  }

  /// `rows` are the logits from position `first` on. They are the cold ones, to the bit if it
  /// claims so.
  void require_as_cold(const Floats& rows, std::size_t first, const std::string& what) const {
    const auto wanted = std::span(cold).subspan(first * kLogits, rows.size());
    if (std::ranges::equal(std::as_bytes(std::span(rows)), std::as_bytes(wanted))) return;
    require_close(rows, wanted, kLogits, reference().bounds.worst_row, what);
    require(trial.traits().exact == 0, what + ": it claims to be exact, but the bits differ");
  }
  void require_as_reference() const {
    require_agreement(cold, reference().logits, kLogits, reference().bounds, "logits");
  }
  void require_goes_on(const Trial::Sequence& sequence, std::size_t length,
                       const std::string& what) const {
    require_as_cold(trial.feed(sequence, between(length, length + 9)), length, what);
  }

  std::vector<std::byte> state_of(const Trial::Sequence& sequence) const {
    std::vector<std::byte> state(trial.footprint().state_bytes);
    sdk::checked(trial.table().export_state, sequence.get(), state.data());
    return state;
  }
  void restore(const Trial::Sequence& sequence, const std::vector<std::byte>& state) const {
    sdk::checked(trial.table().import_state, sequence.get(), state.data());
  }

  RandomModel model;
  const Trial trial;
  const std::vector<std::int32_t> text;
  const Floats cold;

 private:
  struct Expected {
    Floats logits;
    RoundedGraph::Bounds bounds;
  };

  /// It is slow, and most rules do not need it for a backend that is exact.
  const Expected& reference() const {
    if (expected_) return *expected_;
    sdk::Arithmetic arithmetic = trial.arithmetic();
    if (has_quantizer_)
      arithmetic = arithmetic.with({.attention = REPRISE_PRECISION_INT8, .int8_block = 32});
    const RoundedGraph rounded(model.graph, arithmetic, kLength, kLength);
    Expected it{reference_rows(model.graph, {text})};
    it.bounds = rounded.bounds(reference_rows(rounded.graph(), {text}), it.logits);
    it.bounds.worst_row = std::min(it.bounds.worst_row, kModelError);
    return expected_.emplace(std::move(it));
  }

  bool has_quantizer_;  ///< Of Q8_0 blocks.
  mutable std::optional<Expected> expected_;
};

/// A model that has layers with a window and without, whose windows the backend keeps apart.
class WindowScene : public Scene {
 public:
  static constexpr std::uint32_t kWindow = 70;
  static constexpr std::uint32_t kPage = REPRISE_WINDOW_PAGE;
  /// Its window is in the second page and the third.
  static constexpr std::uint32_t kEnd = 2 * kPage + 3;

  explicit WindowScene(const Subject& subject, std::uint64_t window_tokens = 2048)
      : Scene(subject, {.head_size = 64, .layers = 2, .window = kWindow},
              limits_with(window_tokens)) {
    if (trial.footprint().window == 0) throw Skipped("it keeps every token of every layer");
    require(trial.footprint().window == kWindow && trial.footprint().window_token_bytes > 0,
            "its footprint has the wrong window or window_token_bytes");
  }

  std::vector<std::byte> window_page(const Trial::Sequence& sequence, std::uint32_t first,
                                     std::uint32_t count) const {
    std::vector bytes(count * trial.footprint().window_token_bytes + 1, std::byte{0x5A});
    sdk::checked(trial.table().export_window, sequence.get(), first, count, bytes.data());
    require(bytes.back() == std::byte{0x5A}, "`export_window` wrote past its room");
    return bytes;
  }

 private:
  static reprise_limits limits_with(std::uint64_t window_tokens) {
    reprise_limits limits = kTrialLimits;
    limits.window_tokens = window_tokens;
    return limits;
  }
};

/// Returns the rules for `begin_export` and shortlists, which backend_sequence_rules includes.
Rules backend_transfer_rules(const Subject& subject);
/// Returns those for the model that --model names, which it includes too.
Rules backend_model_rules(const Subject& subject);
/// The rule for layered KV quantizers.
void holds_rows_as_chosen(const Subject& subject);

}  // namespace reprise::check
