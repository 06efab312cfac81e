#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/text/conversation.hpp"

namespace reprise::responses {

/// What a request's input comes to.
struct Input {
  std::vector<Message> messages;
  std::vector<std::string> loaded_tools;  ///< Lists of tools that its items have brought, as JSON.
};

/// The input and the reply of each recent response, for `previous_response_id`, and each of its
/// output items, for `item_reference`. A response holds only what it adds to the one before it. An
/// item is held apart, so that one which is referred to outlasts its response. Any thread may call.
class ResponseStore {
 public:
  std::optional<Input> find(const std::string& id);
  /// The part of a reply that the item is.
  std::optional<Message> find_item(const std::string& id);
  void add_item(const std::string& id, Message part, std::size_t most_bytes);

  /// `input` starts with that of `previous`, if that is not empty. The least recently used
  /// responses go until all fit in `most_bytes`. False if this one alone does not.
  bool add(const std::string& id, const std::string& previous, Input input, std::size_t most_bytes);

 private:
  struct Entry {
    std::string id;
    std::string previous;
    Input added;
    std::size_t count = 0;  ///< Of messages, with those before.
    std::size_t lists = 0;  ///< Likewise, of loaded tools.
    std::size_t bytes = 0;
    std::size_t chain_bytes = 0;
  };

  /// Returns the entry and those before it, the last first.
  std::vector<const Entry*> touch(const std::string& id);

  std::mutex mutex_;
  /// The stalest first. An entry always stands before those that it follows, so it goes first.
  std::list<Entry> entries_;
  std::unordered_map<std::string, std::list<Entry>::iterator> by_id_;
  std::size_t bytes_ = 0;
};

}  // namespace reprise::responses
