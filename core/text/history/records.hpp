// Turns as they were first tokenized, in memory and in the store.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/key.hpp"
#include "core/base/token.hpp"
#include "core/store/store.hpp"
#include "core/text/conversation.hpp"

namespace reprise::history {

/// It is part of every key too, so releases with different formats never meet each other's records.
inline constexpr std::uint32_t kRecordVersion = 2;

/// One message of the assistant's, or all the others in a row.
struct Turn {
  Key messages{};
  /// What must be the same in a later rendering for these tokens to stand in it.
  Key context{};
  std::vector<Token> tokens;
  std::vector<std::uint32_t> starts;  ///< Of each message, in `tokens`.
  std::string spill;  ///< Its last bytes, if they lie in the next turn's first token.
  std::uint32_t replayed = 0;
  Key tools{};                  ///< For input: the list that holds from here on.
  std::optional<Message> said;  ///< For a sampled reply: what the client was given.

  bool operator==(const Turn&) const = default;
};

/// One of the two is empty.
struct Record {
  std::vector<Turn> turns;         ///< They follow each other.
  std::vector<std::string> texts;  ///< Such as tool definitions.
};

struct FiledRecord {
  Key key{};
  std::optional<Key> parent;  ///< The record through which it is reached.
  std::shared_ptr<const Record> record;
};

/// Ready once a record is in the tiers, and with it all that the store was given before.
using Written = std::shared_future<WriteFault>;

/// Any number of threads may use it at once.
class Records {
 public:
  /// `store` may be null. A stored record with a token id from `vocabulary` up is damaged.
  Records(Store* store, std::string model, std::size_t vocabulary, std::size_t memory);

  /// Null if there is none; then `loss` is set if one is known to be lost.
  std::shared_ptr<const Record> find(const Key& key, std::string& loss);
  /// Replaces any with the same key. The future is not valid without a store.
  Written put(const FiledRecord& filed);
  /// Tells the store that these are in use, and gives it back some that it has lost.
  void refresh(std::span<const FiledRecord> used);

 private:
  using Entry = std::pair<Key, std::shared_ptr<const Record>>;

  void hold(const Key& key, std::shared_ptr<const Record> record, bool replace);
  Written write(const FiledRecord& filed);

  Store* store_;
  std::string model_;
  std::size_t vocabulary_;
  std::size_t memory_;

  std::mutex mutex_;          ///< Guards what follows.
  std::list<Entry> entries_;  ///< The latest used first.
  std::map<Key, std::list<Entry>::iterator> index_;
  std::size_t bytes_ = 0;
};

}  // namespace reprise::history
