// A prompt as the cache sees it: tokens, the positions where its parts meet, and opaque ids for its
// conversation and its owner.
//
// What the parts mean is known only to whoever made the prompt. That maker may attach a
// PromptOutline, which answers the cache's few questions about conversations. A prompt without one
// is called raw, and is compared with earlier turns by its tokens alone.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/engine/model/picture.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/prefix.hpp"
#include "core/lib/base/token.hpp"

namespace reprise::cache {

struct ConversationSummary;
struct PromptView;

/// A prefix shorter than this is prefilled again, rather than waited for or given a resume point.
inline constexpr std::uint32_t kFewTokens = 32;

/// What the maker of a prompt wants remembered of a finished turn. The cache keeps it in the turn's
/// summary and stores it in the tiers, but never looks inside. It does not change.
class TurnOutline {
 public:
  virtual ~TurnOutline() = default;

  /// Returns how many parts the turn's prompt had.
  virtual std::size_t parts() const = 0;
  /// Returns roughly how much memory it takes.
  virtual std::size_t bytes() const = 0;
  /// Appends its stored form, which must show where it ends and must hold none of the client's
  /// text.
  virtual void append_to(std::vector<std::byte>& bytes) const = 0;
};

/// What the maker of a prompt knows of it beyond its tokens. It is built once, before the request
/// is submitted, and does not change, so any thread may use it. Every summary that it is asked
/// about has a TurnOutline that `with_reply` or `parse` made.
class PromptOutline {
 public:
  virtual ~PromptOutline() = default;

  /// The ids under which the tiers keep the summaries of its conversation, whatever the model.
  /// There is at least one. The first stands for the conversation's opening, and the last is the
  /// most particular. The cache scopes them to the request's partition.
  std::vector<Key> keys;
  /// How many parts the prompt has. The number grows as a conversation goes on.
  std::size_t parts = 0;
  /// Whether any part is an earlier reply.
  bool has_replies = false;
  /// The position at which the start that many conversations share ends, or 0.
  std::uint32_t preamble_end = 0;
  /// The position of the part that the client is likeliest to edit, or 0.
  std::uint32_t latest_question = 0;

  /// Returns whether `prompt`, whose outline this is, belongs to the conversation of `earlier`. The
  /// tokens of the two are comparable only if `is_same_model`.
  virtual bool belongs_to(const PromptView& prompt, const ConversationSummary& earlier,
                          bool is_same_model) const = 0;
  /// Returns whether the prompt holds replies after the input of `earlier`, other than one that
  /// this turn gave. Some turn that the summary does not tell of must then have given them.
  virtual bool has_later_replies(const ConversationSummary& earlier) const = 0;

  /// Returns what is to be remembered of the turn, now that the client has been given `reply`.
  virtual std::shared_ptr<const TurnOutline> with_reply(std::string_view reply) const = 0;
  /// Reads what TurnOutline::append_to wrote from the front of `bytes`, and leaves the rest there.
  /// Throws Error if the bytes are anything else.
  virtual std::shared_ptr<const TurnOutline> parse(std::span<const std::byte>& bytes) const = 0;
};

/// What a request asks the model to continue. It borrows from the request.
struct PromptView {
  /// These are never empty. After a preemption they end with the reply so far.
  std::span<const Token> tokens;
  std::span<const Key> keys;                     ///< These are the result of `summary_keys`.
  std::shared_ptr<const PromptOutline> outline;  ///< This is null for a raw prompt.
  /// Where each part starts, and then where the input ends. A raw prompt has none.
  std::span<const std::uint32_t> boundaries;
  std::span<const PlacedPicture> pictures;
  Partition partition;
  bool needs_all_logits = false;  ///< If so, nothing can be reused.
  bool cacheable = true;          ///< If not, nothing of it is kept, written or shared.
  bool is_background = false;     ///< It reads ahead for its conversation's last turn.
  std::uint32_t generated = 0;    ///< So many of the last tokens are its own reply.
  /// If the request was preempted, this is how many tokens the model had seen by then.
  std::optional<std::uint32_t> preempted_at;

  /// Returns the tokens that the client sent.
  std::span<const Token> given() const { return tokens.first(tokens.size() - generated); }

  /// Returns the most tokens that can be reused. The last is always prefilled, because its logits
  /// start the reply.
  std::uint32_t limit() const { return needs_all_logits ? 0 : tokens.size() - 1; }

  /// Returns where the input ends, from which every reply to this prompt can start. That of a raw
  /// prompt ends before its last token.
  std::uint32_t input_end() const {
    const std::uint32_t last = given().size() - 1;
    return boundaries.empty() ? last : std::min(boundaries.back(), last);
  }

  /// Returns the outline's `preamble_end`, within the input. That of a raw prompt is 0.
  std::uint32_t preamble_end() const {
    return outline ? std::min(outline->preamble_end, input_end()) : 0;
  }
};

/// Returns the keys under which the tiers keep the summaries of a prompt's conversation. They come
/// from the outline, or if that is null, from the first tokens.
std::vector<Key> summary_keys(std::span<const Token> prompt, const PromptOutline* outline,
                              const Partition& partition);

}  // namespace reprise::cache
