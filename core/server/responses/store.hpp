// The responses that later requests may refer to by id.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/chat/conversation.hpp"
#include "core/engine/partition.hpp"

namespace reprise::responses {

/// What a request's input comes to.
struct Input {
  std::vector<Message> messages;
  std::vector<std::string> loaded_tools;  ///< Lists of tools that its items have brought, as JSON.
};

/// The input and the reply of each recent response, for `previous_response_id`, and each of its
/// output items, for `item_reference`. A response holds only what it adds to the one before it. An
/// item is held apart, so that one which is referred to outlasts its response. Each belongs to a
/// partition, and is unknown in any other. Any thread may call.
class ResponseStore {
 public:
  using Clock = std::chrono::system_clock;  ///< It goes on while the machine sleeps.

  /// What has not been used for `max_age` is gone at the next call.
  explicit ResponseStore(std::optional<std::chrono::milliseconds> max_age = {},
                         std::function<Clock::time_point()> now = Clock::now)
      : max_age_(max_age), now_(std::move(now)) {}

  std::optional<Input> find(const Partition& partition, const std::string& id);
  /// The part of a reply that the item is.
  std::optional<Message> find_item(const Partition& partition, const std::string& id);
  void add_item(const Partition& partition, const std::string& id, Message part,
                std::size_t most_bytes);

  /// `input` starts with that of `previous`, if that is not empty. The least recently used
  /// responses go until all fit in `most_bytes`. False if this one alone does not.
  bool add(const Partition& partition, const std::string& id, const std::string& previous,
           Input input, std::size_t most_bytes);

 private:
  struct Entry {
    Key id{};
    Key previous{};  ///< Zero for none.
    std::shared_ptr<const Input> added;
    Clock::time_point used;
    std::size_t count = 0;  ///< Its messages, with those of earlier responses.
    std::size_t lists = 0;  ///< Its lists of loaded tools, with the earlier ones.
    std::size_t bytes = 0;
    std::size_t chain_bytes = 0;
  };

  /// Returns the entry and those before it, the last first.
  std::vector<const Entry*> touch(const Key& id);
  void drop_stalest();
  void drop_expired();

  const std::optional<std::chrono::milliseconds> max_age_;
  const std::function<Clock::time_point()> now_;
  std::mutex mutex_;
  /// The stalest first. An entry always stands before those that it follows, so it goes first.
  std::list<Entry> entries_;
  std::map<Key, std::list<Entry>::iterator> by_id_;
  std::size_t bytes_ = 0;
};

}  // namespace reprise::responses
