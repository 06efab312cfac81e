// A sequence: an extent of the pool, and a slot if the model is recurrent.
#pragma once

#include <set>

#include "extents.hpp"
#include "shape.hpp"
#include "state.hpp"

namespace reprise::ggml {

/// What the sequences of a model share.
struct Pool {
  Pool(const State& memory, std::function<void(Replay)> replayer);

  const State& state;
  Extents extents;
  std::set<std::uint32_t> free_slots;
  std::function<void(Replay)> replay;
};

class Sequence : public sdk::Sequence {
 public:
  explicit Sequence(Pool& pool) : pool_(pool) {}
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() override;

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override;
  void reserve(std::uint32_t count) override;
  void truncate(std::uint32_t length) override;
  void keep(std::uint32_t count) override;
  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override;
  void import_tokens(std::uint32_t count, const void* bytes) override;
  void export_state(void* bytes) const override;
  void import_state(const void* bytes) override;

  std::uint64_t length() const { return extent_.used; }
  /// Throws unless the feed can be stepped.
  FeedShape prepare(const sdk::Feed& feed);
  void advance(const FeedShape& shape, std::uint32_t drafts);
  void drop_slot();

 private:
  void cut(std::uint64_t length);
  void take_slot();
  std::uint32_t slot() const;
  void require_length(std::uint64_t length) const;
  void require_room(std::uint64_t count) const;
  void require_settled() const;

  Pool& pool_;
  Extent extent_;
  std::optional<std::uint32_t> slot_;
  std::uint32_t tentative_ = 0;
  std::uint32_t journaled_ = 0;  ///< The last tokens, which the state lacks; `tentative_` at least.
};

}  // namespace reprise::ggml
