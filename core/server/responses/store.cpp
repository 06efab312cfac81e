#include "core/server/responses/store.hpp"

#include <algorithm>
#include <iterator>

namespace reprise::responses {
namespace {

/// An entry's ids, and its nodes in the list and the index.
constexpr std::size_t kEntryBytes = 384;

/// No valid UTF-8 has this byte, so no request can name an item as its previous response.
constexpr char kItemMark = '\xFF';

std::size_t bytes_of(const Message& message) {
  std::size_t bytes = sizeof message + message.content.size() + message.reasoning.size() +
                      message.tool_call_id.size() + message.name.size();
  for (const ToolCall& call : message.tool_calls) {
    bytes += sizeof call + call.id.size() + call.name.size() + call.arguments.size();
  }
  for (const MessagePicture& each : message.pictures) {
    bytes += sizeof each + each.picture->memory_bytes();
  }
  return bytes;
}

Key key_in(const Partition& partition, const std::string& id) {
  return partition.scoped(KeyBuilder("reprise.response/1").text(id).finish());
}

}  // namespace

std::optional<Input> ResponseStore::find(const Partition& partition, const std::string& id) {
  const Key key = key_in(partition, id);
  std::vector<std::shared_ptr<const Input>> chain;
  std::unique_lock lock(mutex_);
  drop_expired();
  for (const Entry* entry : touch(key)) chain.push_back(entry->added);
  // Copying may take a while, and the end of a reply needs the lock.
  lock.unlock();
  if (chain.empty()) return std::nullopt;
  Input input;
  for (auto added = chain.rbegin(); added != chain.rend(); ++added) {
    std::ranges::copy((*added)->messages, std::back_inserter(input.messages));
    std::ranges::copy((*added)->loaded_tools, std::back_inserter(input.loaded_tools));
  }
  return input;
}

std::optional<Message> ResponseStore::find_item(const Partition& partition, const std::string& id) {
  const std::optional<Input> found = find(partition, kItemMark + id);
  return found ? std::optional(found->messages.front()) : std::nullopt;
}

void ResponseStore::add_item(const Partition& partition, const std::string& id, Message part,
                             std::size_t most_bytes) {
  add(partition, kItemMark + id, "", {{std::move(part)}}, most_bytes);
}

bool ResponseStore::add(const Partition& partition, const std::string& id,
                        const std::string& previous, Input input, std::size_t most_bytes) {
  const std::lock_guard lock(mutex_);
  drop_expired();
  const Key key = key_in(partition, id);
  auto& [messages, tools] = input;
  Entry entry{.id = key, .count = messages.size(), .lists = tools.size(), .bytes = kEntryBytes};
  // It may have gone while the reply was being written.
  if (const auto before = by_id_.find(key_in(partition, previous)); before != by_id_.end()) {
    entry.previous = before->first;
    entry.chain_bytes = before->second->chain_bytes;
    messages.erase(messages.begin(), messages.begin() + before->second->count);
    messages.shrink_to_fit();
    tools.erase(tools.begin(), tools.begin() + before->second->lists);
  }
  for (const Message& message : messages) entry.bytes += bytes_of(message);
  for (const std::string& list : tools) entry.bytes += sizeof(std::string) + list.size();
  entry.added = std::make_shared<const Input>(std::move(input));
  entry.chain_bytes += entry.bytes;
  if (entry.chain_bytes > most_bytes) return false;

  bytes_ += entry.bytes;
  by_id_[key] = entries_.insert(entries_.end(), std::move(entry));
  touch(key);
  while (bytes_ > most_bytes) drop_stalest();
  return true;
}

void ResponseStore::drop_stalest() {
  bytes_ -= entries_.front().bytes;
  by_id_.erase(entries_.front().id);
  entries_.pop_front();
}

void ResponseStore::drop_expired() {
  if (!max_age_) return;
  const Clock::time_point oldest = now_() - *max_age_;
  while (!entries_.empty() && entries_.front().used <= oldest) drop_stalest();
}

std::vector<const ResponseStore::Entry*> ResponseStore::touch(const Key& id) {
  const Clock::time_point now = now_();
  std::vector<const Entry*> chain;
  for (auto at = by_id_.find(id); at != by_id_.end(); at = by_id_.find(at->second->previous)) {
    entries_.splice(entries_.end(), entries_, at->second);
    at->second->used = now;
    chain.push_back(&*at->second);
  }
  return chain;
}

}  // namespace reprise::responses
