// The KV of the layers that look back no further than a window.
//
// Those layers have pages of their own, of the same tokens as the others'. To go on from a position
// takes all the other pages before it, but only the window pages that its next token sees. So a
// sequence holds only these:
//
//   Its window     its last `window` tokens, and a page more for a small step back
//   Its places     the windows where a later prompt is likely to part from it, while there is room:
//                  the end of the preamble, the latest question, where the turn began, the end of
//                  the input, where prompts have parted before, and the end of what the client has
//   Unsaved pages  until the store has been given them
//
// Every window page goes to the tiers, so a prompt that parts anywhere else fetches one window.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/engine/cache/page_chain.hpp"

namespace reprise::cache {

/// Returns the most of the pool that a sequence takes for its window, beside a step's tokens. The
/// window starts within a page, ends within a grain, and may need a copy of that grain.
inline std::uint64_t window_room(std::uint32_t window, std::uint32_t grain) {
  const std::uint64_t tokens = window + std::uint64_t{2} * kPageTokens;
  return ((tokens + grain - 1) / grain + 2) * grain;
}

/// Returns the key of the window page that has the same tokens as a page.
inline Key window_key(const Key& page) { return KeyBuilder("reprise.window/1").key(page).finish(); }

/// Which window pages one sequence holds, and which it wants. Pages are named by their index, and
/// the last may be a part. With a window of 0 there are none, and every position can do without.
class WindowPages {
 public:
  /// What a sequence is left with when it gives pages up.
  enum class Keep { places, window, nothing };
  /// Says for each page whether a tier has its window page. It has none of those beyond the end.
  using Stored = std::vector<bool>;

  explicit WindowPages(std::uint32_t window = 0) : window_(window) {}

  /// Returns the pages, each with whether the store has been given it.
  const std::map<std::uint32_t, bool>& held() const { return held_; }
  void hold(std::uint32_t page, bool is_saved) { held_[page] = is_saved; }
  void drop(std::uint32_t page) { held_.erase(page); }
  /// Replaces what it knows of the pages that the store has.
  void set_stored(const Stored& stored);
  /// Notes `count` more tokens. It holds their pages if they were stepped, and not if imported.
  void append(std::uint32_t count, bool were_stepped);
  void truncate(std::uint32_t length);

  /// Returns the first page that the token at `position` sees.
  std::uint32_t first_seen(std::uint32_t position) const;
  bool holds_whole(std::uint32_t page) const {
    return page < length_ / kPageTokens && held_.contains(page);
  }
  /// Returns whether it has the tokens between the last whole page and `position`.
  bool holds_tail(std::uint32_t position) const;
  /// Returns the last whole page that `position` needs, and that is neither held nor stored.
  std::optional<std::uint32_t> gap(std::uint32_t position, const Stored& stored = {}) const;
  /// Returns the furthest position up to `limit` that needs no other pages than those.
  std::uint32_t last_position(std::uint32_t limit, const Stored& stored = {}) const;

  /// Places may lie ahead.
  void set_places(std::set<std::uint32_t> places) { places_ = std::move(places); }
  void add_place(std::uint32_t position) { places_.insert(position); }
  /// Until it is truncated, it may be cut back to anywhere from `position` on.
  void set_shown(std::uint32_t position) { shown_ = position; }
  /// While a restore takes it to `position`, its window is the one there.
  void set_goal(std::optional<std::uint32_t> position) { goal_ = position; }
  /// Returns the pages that it holds beyond what `keep` leaves it.
  std::vector<std::uint32_t> spare(Keep keep) const;

 private:
  std::uint32_t window_;
  std::uint32_t length_ = 0;
  std::map<std::uint32_t, bool> held_;
  std::set<std::uint32_t> places_;
  std::uint32_t shown_ = std::numeric_limits<std::uint32_t>::max();
  std::optional<std::uint32_t> goal_;
};

}  // namespace reprise::cache
