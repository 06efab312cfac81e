#include "core/server/responses/store.hpp"

#include <iterator>

namespace reprise::responses {
namespace {

/// An entry's ids, and its nodes in the list and the index.
constexpr std::size_t kEntryBytes = 384;

std::size_t bytes_of(const Message& message) {
  std::size_t bytes = sizeof message + message.content.size() + message.reasoning.size() +
                      message.tool_call_id.size() + message.name.size();
  for (const ToolCall& call : message.tool_calls) {
    bytes += sizeof call + call.id.size() + call.name.size() + call.arguments.size();
  }
  for (const MessagePicture& each : message.pictures) {
    bytes += sizeof each + sizeof(Picture) + each.picture->file.size();
  }
  return bytes;
}

}  // namespace

std::optional<std::vector<Message>> ResponseStore::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const std::vector<const Entry*> chain = touch(id);
  if (chain.empty()) return std::nullopt;
  std::vector<Message> messages;
  for (auto entry = chain.rbegin(); entry != chain.rend(); ++entry) {
    messages.insert(messages.end(), (*entry)->added.begin(), (*entry)->added.end());
  }
  return messages;
}

bool ResponseStore::add(const std::string& id, const std::string& previous,
                        std::vector<Message> messages, std::size_t most_bytes) {
  const std::lock_guard lock(mutex_);
  Entry entry{.id = id, .count = messages.size(), .bytes = kEntryBytes};
  auto first = messages.begin();
  // It may have gone while the reply was being written.
  if (const auto before = by_id_.find(previous); before != by_id_.end()) {
    entry.previous = previous;
    entry.chain_bytes = before->second->chain_bytes;
    first += static_cast<std::ptrdiff_t>(before->second->count);
  }
  entry.added.assign(std::make_move_iterator(first), std::make_move_iterator(messages.end()));
  for (const Message& message : entry.added) entry.bytes += bytes_of(message);
  entry.chain_bytes += entry.bytes;
  if (entry.chain_bytes > most_bytes) return false;

  bytes_ += entry.bytes;
  by_id_[id] = entries_.insert(entries_.end(), std::move(entry));
  touch(id);
  while (bytes_ > most_bytes) {
    bytes_ -= entries_.front().bytes;
    by_id_.erase(entries_.front().id);
    entries_.pop_front();
  }
  return true;
}

std::vector<const ResponseStore::Entry*> ResponseStore::touch(const std::string& id) {
  std::vector<const Entry*> chain;
  for (auto at = by_id_.find(id); at != by_id_.end(); at = by_id_.find(at->second->previous)) {
    entries_.splice(entries_.end(), entries_, at->second);
    chain.push_back(&*at->second);
  }
  return chain;
}

}  // namespace reprise::responses
