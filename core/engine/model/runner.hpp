// A loaded model as the engine sees it. One thread at a time may use it and its sequences.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/model/pool_loans.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/token.hpp"

namespace reprise {

/// What a drafter keeps of a sequence. It travels at the end of the model's own blobs, under their
/// keys, and no reply depends on it. None of its functions throws.
class DrafterState {
 public:
  virtual ~DrafterState() = default;

  /// Writes what it keeps of a range of tokens and, unless `state` is empty, its recurrent state at
  /// the sequence's length. Returns false if it has none.
  virtual bool export_range(std::uint32_t first, std::uint32_t count, std::span<std::byte> tokens,
                            std::span<std::byte> state) = 0;
  /// Each of these follows the sequence's own import. The bytes are empty if the blob had none from
  /// this drafter.
  virtual void import_drafter_tokens(std::uint32_t count, std::span<const std::byte> bytes) = 0;
  virtual void import_drafter_recurrent(std::span<const std::byte> bytes) = 0;
};

/// The sizes of what a drafter saves, and the identity that marks it as that drafter's.
struct DrafterStateFormat {
  Key identity{};
  std::uint64_t token_bytes = 0;
  std::uint64_t state_bytes = 0;  ///< This must be 0 unless the served model is a hybrid.
};

/// Room for up to three exports of one sequence. Each is empty, or as the call of its name wants.
struct Export {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::span<std::byte> tokens;
  std::span<std::byte> window;
  std::span<std::byte> state;
  /// Any thread calls this, once, when no more is written. `fault` is null if all has arrived.
  std::function<void(const char* fault)> done;
};

/// The model's state after a run of tokens. It must not outlive its Runner.
///
/// A hybrid model also has a recurrent state, which cannot be wound back. A sequence that was
/// forked, truncated or given imported tokens has none: unless it is empty, it cannot be stepped
/// before `import_state`. At most Capacity::state_slots sequences may have one at a time.
///
/// Unless Capacity::window is 0, the layers that look back no further than that keep their KV in
/// window pages, from a pool of their own; the functions without `window` in their names leave
/// those out. A sequence holds the window pages that it was stepped over or given, less those that
/// it dropped, and forks and truncation keep them. It can be stepped only if it holds its last
/// `window` - 1 tokens and the page that it ends in. A page is named by its first token.
class Sequence {
 public:
  virtual ~Sequence() = default;

  /// Returns an independent sequence with the first `length` tokens, or null for lack of room.
  virtual std::unique_ptr<Sequence> fork(std::uint32_t length) const = 0;
  /// Makes room for `count` more tokens, or returns false if the pool has none. Room that is still
  /// unused lapses when the sequence is forked or truncated.
  [[nodiscard]] virtual bool reserve(std::uint32_t count) = 0;
  /// Keeps the first `length` tokens, and gives the room beyond them back.
  virtual void truncate(std::uint32_t length) = 0;
  /// Leaves the sequence, and its recurrent state, as if only the first `count` drafts of the last
  /// feed had been fed. It must be the next call after a step whose feed had drafts.
  virtual void accept_drafts(std::uint32_t count) = 0;

  /// Writes the keys and values of a range of tokens, as count * Capacity::token_bytes bytes.
  virtual void export_tokens(std::uint32_t first, std::uint32_t count,
                             std::span<std::byte> bytes) const = 0;
  /// Appends, into reserved room, one whole export that began at this sequence's length.
  virtual void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) = 0;
  /// These write and set the recurrent state at this sequence's length, as Capacity::state_bytes
  /// bytes.
  virtual void export_state(std::span<std::byte> bytes) const = 0;
  virtual void import_state(std::span<const std::byte> bytes) = 0;

  /// This is `reserve` for the window pages. A step needs both, and `import_tokens` only the other.
  [[nodiscard]] virtual bool reserve_window(std::uint32_t count) = 0;
  /// Writes the start of a page that it holds, as count * Capacity::window_token_bytes bytes.
  virtual void export_window(std::uint32_t first, std::uint32_t count,
                             std::span<std::byte> bytes) const = 0;
  /// Takes a page that it lacks, from an export of `count` tokens, of which those past its length
  /// are passed over. Returns false if the pool has no room.
  [[nodiscard]] virtual bool import_window(std::uint32_t first, std::uint32_t count,
                                           std::span<const std::byte> bytes) = 0;
  virtual void drop_window(std::uint32_t first) = 0;

  /// Exports what it has now, but may return before the bytes have arrived. Anything may then be
  /// done to the sequence. If it throws, nothing more is written and `done` is not called.
  virtual void begin_export(const Export& wanted) const {
    if (!wanted.tokens.empty()) export_tokens(wanted.first, wanted.count, wanted.tokens);
    if (!wanted.window.empty()) export_window(wanted.first, wanted.count, wanted.window);
    if (!wanted.state.empty()) export_state(wanted.state);
    wanted.done(nullptr);
  }
  /// Writes one whole row of a feed that had shortlists. The runner's next step ends that chance.
  virtual void read_logits(std::uint32_t row, std::span<float> logits) const = 0;

  /// Returns what a drafter keeps of this sequence, or null if there is no drafter.
  virtual DrafterState* drafter_state() { return nullptr; }
};

inline constexpr std::size_t kPositionAxes = 3;

/// The highest logits of each of a feed's rows. A step sizes and fills the vectors; backend.h has
/// their contract, under the names that start with `listed_`.
struct Shortlists {
  double temperature = 1;
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::vector<float> shares;
};

/// One sequence's share of a step.
struct Feed {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  /// The step writes a row of Capacity::vocabulary floats here for as many of the last tokens as
  /// there is room for, which may be none.
  std::span<float> logits;
  std::uint32_t draft_count = 0;  ///< So many of the last tokens are drafts.
  std::span<float> tap;  ///< Unless it is empty, it gets each token's row of the drafter's tap.

  /// Each of these three is empty, or has a row for every token.
  std::span<const float> inputs;      ///< These are for a model that takes rows as input.
  std::span<const float> embeddings;  ///< These stand in place of the tokens' own.
  std::span<const std::int32_t> positions;
  std::int32_t position_offset = 0;  ///< Without `positions`, this is added to each token's index.
  /// Unless it is empty: how many later tokens each one sees, in attention that looks ahead.
  std::span<const std::uint32_t> lookahead;
  /// Unless this is null, the step fills it in place of `logits`. It needs Capacity::shortlist.
  Shortlists* shortlists = nullptr;
};

/// The limits and sizes of a loaded model, which do not change.
struct Capacity {
  std::uint32_t vocabulary = 0;    ///< A row has so many logits. Some ids may have no text.
  std::uint32_t context = 0;       ///< A sequence holds at most so many tokens.
  std::uint32_t step_tokens = 0;   ///< A step takes at most so many tokens.
  std::uint32_t step_outputs = 0;  ///< A step gives at most so many rows of logits.
  std::uint64_t pool_tokens =
      0;  ///< All sequences share this room, which holds a context at least.
  /// A sequence takes at most its room rounded up to a multiple of this; less if it shares pages.
  std::uint32_t token_grain = 1;
  std::uint64_t token_bytes = 0;
  std::uint64_t state_bytes = 0;  ///< This is 0 for a model without a recurrent state.
  std::uint32_t state_slots = 0;
  std::uint32_t draft_tokens = 0;  ///< A feed has at most so many drafts.
  DrafterStateFormat drafter_state;
  /// This is null unless the pool can be lent. A loan that leaves less than a context ends by
  /// itself, so a sequence that finds no room has only to wait.
  PoolLoans* loans = nullptr;
  std::uint32_t window = 0;  ///< This is 0 unless sequences have window pages.
  std::uint64_t window_token_bytes = 0;
  /// The pool of window pages. It holds a step's tokens, and a cache::window_room for every slot.
  std::uint64_t window_tokens = 0;
  std::uint32_t step_grain = 1;  ///< A long prompt is best cut into multiples of this.
  std::uint32_t shortlist = 0;   ///< A shortlist has so many tokens; 0 if there are none.

  /// Returns the pool, less what is lent just now.
  std::uint64_t usable_tokens() const { return pool_tokens - (loans ? loans->withheld() : 0); }

  /// Rounds a number of tokens up to a multiple of `token_grain`.
  std::uint64_t in_grains(std::uint64_t tokens) const {
    return (tokens + token_grain - 1) / token_grain * token_grain;
  }
};

/// Owns the pool in which sequences keep their KV, and computes steps over them.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual const Capacity& capacity() const = 0;
  /// Returns an empty sequence.
  virtual std::unique_ptr<Sequence> create() = 0;
  /// Appends each feed's tokens, for which room was reserved, to its sequence. If it throws, the
  /// sequences are as before.
  virtual void step(std::span<const Feed> feeds) = 0;
};

}  // namespace reprise
