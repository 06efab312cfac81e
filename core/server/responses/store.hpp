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

/// The messages up to each recent response, for `previous_response_id`. A response holds only what
/// it adds to the one before it. Any thread may call.
class ResponseStore {
 public:
  std::optional<std::vector<Message>> find(const std::string& id);

  /// `messages` starts with those of `previous`, if that is not empty. The least recently used
  /// responses go until all fit in `most_bytes`. False if these messages alone do not.
  bool add(const std::string& id, const std::string& previous, std::vector<Message> messages,
           std::size_t most_bytes);

 private:
  struct Entry {
    std::string id;
    std::string previous;
    std::vector<Message> added;
    std::size_t count = 0;  ///< Of messages, with those before.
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
