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
    bytes += sizeof each + sizeof(Picture) + each.picture->file.size();
  }
  return bytes;
}

}  // namespace

std::optional<Input> ResponseStore::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const std::vector<const Entry*> chain = touch(id);
  if (chain.empty()) return std::nullopt;
  Input input;
  for (auto entry = chain.rbegin(); entry != chain.rend(); ++entry) {
    std::ranges::copy((*entry)->added.messages, std::back_inserter(input.messages));
    std::ranges::copy((*entry)->added.loaded_tools, std::back_inserter(input.loaded_tools));
  }
  return input;
}

std::optional<Message> ResponseStore::find_item(const std::string& id) {
  const std::optional<Input> found = find(kItemMark + id);
  return found ? std::optional(found->messages.front()) : std::nullopt;
}

void ResponseStore::add_item(const std::string& id, Message part, std::size_t most_bytes) {
  add(kItemMark + id, "", {{std::move(part)}}, most_bytes);
}

bool ResponseStore::add(const std::string& id, const std::string& previous, Input input,
                        std::size_t most_bytes) {
  const std::lock_guard lock(mutex_);
  auto& [messages, tools] = input;
  Entry entry{.id = id, .count = messages.size(), .lists = tools.size(), .bytes = kEntryBytes};
  // It may have gone while the reply was being written.
  if (const auto before = by_id_.find(previous); before != by_id_.end()) {
    entry.previous = previous;
    entry.chain_bytes = before->second->chain_bytes;
    messages.erase(messages.begin(), messages.begin() + before->second->count);
    messages.shrink_to_fit();
    tools.erase(tools.begin(), tools.begin() + before->second->lists);
  }
  for (const Message& message : messages) entry.bytes += bytes_of(message);
  for (const std::string& list : tools) entry.bytes += sizeof(std::string) + list.size();
  entry.added = std::move(input);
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
