#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <vector>

#include "core/cache/cache.hpp"
#include "core/cache/history.hpp"

namespace reprise {

struct ResidentLimits {
  std::size_t sequences = 256;  ///< Finished ones; every lookup compares the prompt with each.
  std::size_t history_bytes = std::size_t{32} << 20;
};

/// Keeps finished sequences in the backend's own pool, until running ones need the room.
class ResidentCache final : public Cache {
 public:
  /// The runner must outlive the cache.
  explicit ResidentCache(Runner& runner, ResidentLimits limits = {});

  std::uint32_t reusable(const Prompt& prompt) const override;
  std::unique_ptr<Lease> resume(const Prompt& prompt, Report& report) override;

 private:
  struct Entry {
    std::unique_ptr<Sequence> sequence;
    std::vector<Token> tokens;
    bool leased = false;
  };
  using Entries = std::list<Entry>;
  class EntryLease;

  Entry start(const Prompt& prompt);
  Entry take_over(Entries::iterator source, std::uint32_t length);
  bool evict_one(const Entry* spared = nullptr);
  void shelve(Entries::iterator entry);

  Runner& runner_;
  std::size_t max_sequences_;
  Entries entries_;  ///< The most recently used first.
  History history_;
};

}  // namespace reprise
