// A loaded model as the engine sees it. One thread at a time may use it and its sequences.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/engine/model/pool_loans.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// What a drafter keeps of a sequence. It travels at the end of the model's own blobs, under their
/// keys, and no reply depends on it. None of its functions throws.
class DrafterState {
 public:
  virtual ~DrafterState() = default;

  /// Writes that of a range of tokens, and unless `state` is empty, that at the sequence's length.
  /// False if there is none.
  virtual bool export_range(std::uint32_t first, std::uint32_t count, std::span<std::byte> tokens,
                            std::span<std::byte> state) = 0;
  /// Each follows the sequence's own import. The bytes are empty if the blob had none of this kind.
  virtual void import_drafter_tokens(std::uint32_t count, std::span<const std::byte> bytes) = 0;
  virtual void import_drafter_recurrent(std::span<const std::byte> bytes) = 0;
};

struct DrafterStateFormat {
  Key identity{};
  std::uint64_t token_bytes = 0;
  std::uint64_t state_bytes = 0;  ///< Only a hybrid model's drafter state may have any.
};

/// The model's state after a run of tokens. It must not outlive its Runner.
///
/// A hybrid model also has a recurrent state, which cannot be wound back. A sequence that was
/// forked, truncated or given imported tokens has none: unless it is empty, it cannot be stepped
/// before `import_state`. At most Capacity::state_slots sequences may have one at a time.
class Sequence {
 public:
  virtual ~Sequence() = default;

  /// An independent sequence with the first `length` tokens; null if the pool has no room.
  virtual std::unique_ptr<Sequence> fork(std::uint32_t length) const = 0;
  /// Makes room for `count` more tokens; false if the pool has none. Room that is still unused
  /// lapses when the sequence is forked or truncated.
  [[nodiscard]] virtual bool reserve(std::uint32_t count) = 0;
  /// Keeps the first `length` tokens, and gives the room beyond them back.
  virtual void truncate(std::uint32_t length) = 0;
  /// Must come next after a step with tentative tokens: leaves the sequence, its recurrent state
  /// too, as if only the first `count` of those had been fed.
  virtual void accept_drafts(std::uint32_t count) = 0;

  /// The keys and values of a range of tokens, as count * Capacity::token_bytes bytes.
  virtual void export_tokens(std::uint32_t first, std::uint32_t count,
                             std::span<std::byte> bytes) const = 0;
  /// Appends, into reserved room, one whole export that began at this sequence's length.
  virtual void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) = 0;
  /// The recurrent state at this sequence's length, as Capacity::state_bytes bytes.
  virtual void export_state(std::span<std::byte> bytes) const = 0;
  virtual void import_state(std::span<const std::byte> bytes) = 0;

  virtual DrafterState* drafter_state() { return nullptr; }
};

inline constexpr std::size_t kPositionAxes = 3;

/// One sequence's share of a step.
struct Feed {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  /// Whole rows of `Capacity::vocabulary` floats, for as many of the last tokens; may be empty.
  std::span<float> logits;
  std::uint32_t draft_count =
      0;                 ///< So many of the last tokens are drafts; see Sequence::accept_drafts.
  std::span<float> tap;  ///< For a row of the drafter's tap for each token; may be empty.

  /// Each of these three is empty, or has a row for every token.
  std::span<const float> inputs;      ///< For a model that takes such rows.
  std::span<const float> embeddings;  ///< In place of the tokens' own.
  std::span<const std::int32_t> positions;
  std::int32_t position_offset = 0;  ///< Without `positions`: added to each token's index.
};

struct Capacity {
  std::uint32_t vocabulary = 0;    ///< Logits in a row; the tokenizer may know fewer tokens.
  std::uint32_t context = 0;       ///< Tokens in one sequence.
  std::uint32_t step_tokens = 0;   ///< Tokens in one step.
  std::uint32_t step_outputs = 0;  ///< Rows of logits from one step.
  std::uint64_t pool_tokens = 0;   ///< Room in all sequences together: a full context at least.
  /// A sequence takes at most its room rounded up to a multiple of this; less if it shares pages.
  std::uint32_t token_grain = 1;
  std::uint64_t token_bytes = 0;
  std::uint64_t state_bytes = 0;  ///< 0 for a non-recurrent model, which resumes at any token.
  std::uint32_t state_slots = 0;
  std::uint32_t draft_tokens = 0;  ///< Tentative tokens in one feed.
  DrafterStateFormat drafter_state;
  /// Null unless the pool can be lent. A loan that leaves less than a context ends by itself, so a
  /// sequence that finds no room has only to wait.
  PoolLoans* loans = nullptr;

  /// The pool, less what is lent just now.
  std::uint64_t usable_tokens() const { return pool_tokens - (loans ? loans->withheld() : 0); }

  std::uint64_t in_grains(std::uint64_t tokens) const {
    return (tokens + token_grain - 1) / token_grain * token_grain;
  }
};

class Runner {
 public:
  virtual ~Runner() = default;

  virtual const Capacity& capacity() const = 0;
  virtual std::unique_ptr<Sequence> create() = 0;
  /// Appends each feed's tokens, for which room was reserved, to its sequence. If it throws, the
  /// sequences are as before.
  virtual void step(std::span<const Feed> feeds) = 0;
};

}  // namespace reprise
