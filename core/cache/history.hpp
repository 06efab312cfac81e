#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/cache/report.hpp"
#include "core/cache/turn.hpp"

namespace reprise {

/// The latest turn of recent conversations. It outlives their KV, and only explains misses: it has
/// no say in what is reused.
class History {
 public:
  /// `eviction_advice` ends the detail of an "evicted" miss.
  History(std::size_t max_bytes, std::string eviction_advice);

  /// `turn.tokens` must be cut to those that the cache holds. The oldest turns make way.
  void remember(Turn turn);
  /// Drops the turns that `tokens` continues.
  void forget(std::span<const Token> tokens);
  /// Why no more than `reused` tokens were reused; empty if all of a known conversation was.
  std::optional<Miss> explain(const Prompt& prompt, std::size_t reused) const;

  std::size_t bytes() const;

 private:
  struct Record {
    Turn turn;
    /// Hashes of the messages after the opening one, and of the reply.
    std::vector<std::size_t> later_messages;
    std::size_t bytes = 0;
  };
  struct Match {
    const Turn* turn = nullptr;
    std::size_t common = 0;  ///< Leading tokens that it shares with the prompt.
    bool continued = false;  ///< The prompt goes on from where a known turn ended.
  };

  Match closest(const Prompt& prompt) const;

  std::size_t max_bytes_;
  std::string eviction_advice_;
  std::list<Record> records_;  ///< The newest first.
};

}  // namespace reprise
