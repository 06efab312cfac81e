#include "core/chat/transcript/transcript_store.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace reprise::transcript {
namespace {

// The payload is the version and then the record, field by field. A list starts with its length. A
// snapshot's is any number of keys, each followed by such a record.
static_assert(std::endian::native == std::endian::little && sizeof(Token) == 4);

constexpr std::size_t kEntryOverhead = 256;
/// For each reply, so that a tier that takes nothing is not offered a whole history every time.
constexpr std::size_t kMaxRewrites = 16;
constexpr std::size_t kLikelySnapshotBytes = 4 << 20;

class Writer {
 public:
  template <class Value>
  void value(const Value& value) {
    append(std::as_bytes(std::span(&value, 1)));
  }

  template <class List>
  void list(const List& items) {
    value(static_cast<std::uint32_t>(items.size()));
    append(std::as_bytes(std::span(items)));
  }

  void texts(const std::vector<std::string>& items) {
    value(static_cast<std::uint32_t>(items.size()));
    for (const std::string& item : items) list(item);
  }

  Payload payload() const { return {{bytes_, bytes_->data()}, bytes_->size()}; }

 private:
  void append(std::span<const std::byte> more) {
    bytes_->insert(bytes_->end(), more.begin(), more.end());
  }

  std::shared_ptr<std::vector<std::byte>> bytes_ = std::make_shared<std::vector<std::byte>>();
};

struct Reader {
  std::span<const std::byte> rest;

  template <class Value>
  bool value(Value& value) {
    return take(&value, sizeof value);
  }

  template <class List>
  bool list(List& items) {
    constexpr std::size_t kItem = sizeof(typename List::value_type);
    std::uint32_t count = 0;
    if (!value(count) || count > rest.size() / kItem) return false;
    items.resize(count);
    return count == 0 || take(items.data(), count * kItem);
  }

  bool texts(std::vector<std::string>& items) {
    std::uint32_t count = 0;
    if (!value(count)) return false;
    while (items.size() < count) {
      if (!list(items.emplace_back())) return false;
    }
    return true;
  }

  bool take(void* destination, std::size_t size) {
    if (size > rest.size()) return false;
    std::memcpy(destination, rest.data(), size);
    rest = rest.subspan(size);
    return true;
  }
};

/// The content, the reasoning, and then each call's name and arguments; or nothing.
std::vector<std::string> flatten(const std::optional<Message>& said) {
  if (!said) return {};
  std::vector<std::string> texts{said->content, said->reasoning};
  for (const ToolCall& call : said->tool_calls)
    texts.insert(texts.end(), {call.name, call.arguments});
  return texts;
}

std::optional<Message> unflatten(const std::vector<std::string>& texts) {
  if (texts.size() < 2) return {};
  Message said{Role::assistant, texts[0], texts[1]};
  for (std::size_t index = 3; index < texts.size(); index += 2) {
    said.tool_calls.push_back({"", texts[index - 1], texts[index]});
  }
  return said;
}

void encode(const TranscriptNode& record, Writer& writer) {
  writer.value(kRecordVersion);
  writer.value(static_cast<std::uint32_t>(record.turns.size()));
  for (const Segment& turn : record.turns) {
    writer.value(turn.messages);
    writer.value(turn.context);
    writer.list(turn.tokens);
    writer.list(turn.starts);
    writer.list(turn.spill);
    writer.value(turn.replayed);
    writer.value(turn.tools);
    writer.texts(flatten(turn.said));
  }
  writer.texts(record.texts);
}

bool is_sound(const Segment& turn, std::size_t vocabulary) {
  const auto is_known = [=](Token token) { return static_cast<std::size_t>(token) < vocabulary; };
  return std::ranges::all_of(turn.tokens, is_known) && !turn.starts.empty() &&
         std::ranges::is_sorted(turn.starts) && turn.starts.back() <= turn.tokens.size() &&
         turn.replayed <= turn.tokens.size();
}

std::shared_ptr<const TranscriptNode> decode(Reader& reader, std::size_t vocabulary) {
  std::uint32_t version = 0;
  std::uint32_t count = 0;
  if (!reader.value(version) || version != kRecordVersion || !reader.value(count)) return nullptr;
  auto record = std::make_shared<TranscriptNode>();
  while (record->turns.size() < count) {
    Segment& turn = record->turns.emplace_back();
    std::vector<std::string> said;
    const bool whole = reader.value(turn.messages) && reader.value(turn.context) &&
                       reader.list(turn.tokens) && reader.list(turn.starts) &&
                       reader.list(turn.spill) && reader.value(turn.replayed) &&
                       reader.value(turn.tools) && reader.texts(said);
    if (!whole || !is_sound(turn, vocabulary)) return nullptr;
    turn.said = unflatten(said);
  }
  return reader.texts(record->texts) ? record : nullptr;
}

std::shared_ptr<const Snapshot> decode_snapshot(Reader reader, std::size_t vocabulary) {
  auto snapshot = std::make_shared<Snapshot>();
  while (!reader.rest.empty()) {
    Key key{};
    auto record = reader.value(key) ? decode(reader, vocabulary) : nullptr;
    if (!record) return nullptr;
    (*snapshot)[key] = std::move(record);
  }
  return snapshot;
}

std::size_t bytes_of(const TranscriptNode& record) {
  std::size_t bytes = kEntryOverhead + record.turns.capacity() * sizeof(Segment);
  for (const Segment& turn : record.turns) {
    bytes += (turn.tokens.capacity() + turn.starts.capacity()) * sizeof(Token) + turn.spill.size();
    if (!turn.said) continue;
    bytes += turn.said->content.size() + turn.said->reasoning.size();
    for (const ToolCall& call : turn.said->tool_calls)
      bytes += sizeof(call) + call.arguments.size();
  }
  for (const std::string& text : record.texts) bytes += sizeof(std::string) + text.size();
  return bytes;
}

}  // namespace

TranscriptStore::TranscriptStore(Store* store, std::string model, std::size_t vocabulary,
                                 std::size_t memory,
                                 std::optional<std::chrono::milliseconds> max_age)
    : store_(store != nullptr && !store->status().empty() ? store : nullptr),
      has_durable_tier_(store != nullptr &&
                        std::ranges::any_of(store->status(), &TierStatus::durable)),
      model_(std::move(model)),
      vocabulary_(vocabulary),
      cache_(memory, max_age) {}

std::shared_ptr<const TranscriptNode> TranscriptStore::find(const Key& key, Loss& loss) {
  if (auto record = held(key); record || store_ == nullptr) return record;
  const Fetched fetched = store_->fetch(key).get();
  if (!fetched.payload) {
    if (fetched.loss.kind != Loss::Kind::unknown) loss = fetched.loss;
    return nullptr;
  }
  Reader reader{fetched.payload->bytes()};
  auto record = decode(reader, vocabulary_);
  if (!record || !reader.rest.empty()) {
    loss = {Loss::Kind::damaged, "the copy in the " + fetched.tier + " tier is damaged"};
    return nullptr;
  }
  cache_.hold(key, record, bytes_of(*record), false);
  return record;
}

std::vector<std::shared_ptr<const Snapshot>> TranscriptStore::find_snapshots(const Key& key) {
  std::vector<std::shared_ptr<const Snapshot>> snapshots;
  if (!has_durable_tier_) return snapshots;
  // Without a snapshot the records are looked for one by one, which tells of any fault.
  for (const Fetched& copy : store_->fetch_copies(key, kLikelySnapshotBytes)) {
    auto snapshot = copy.payload ? decode_snapshot({copy.payload->bytes()}, vocabulary_) : nullptr;
    if (snapshot) snapshots.insert(snapshots.begin(), std::move(snapshot));
  }
  return snapshots;
}

void TranscriptStore::hold(const FiledNode& filed) {
  cache_.hold(filed.key, filed.record, bytes_of(*filed.record), true);
}

void TranscriptStore::put(const FiledNode& filed, const std::string& owner) {
  hold(filed);
  if (store_ != nullptr) write(filed, owner);
}

void TranscriptStore::put_snapshot(const Key& key, std::span<const FiledNode> records,
                                   const std::string& owner) {
  if (!has_durable_tier_) return;
  Writer writer;
  for (const FiledNode& filed : records) {
    writer.value(filed.key);
    encode(*filed.record, writer);
  }
  store_->put({.key = key, .kind = BlobInfo::Kind::record, .model = model_, .owner = owner},
              writer.payload());
}

void TranscriptStore::touch(std::span<const FiledNode> used) {
  if (store_ == nullptr || used.empty()) return;
  std::vector<Key> keys(used.size());
  std::ranges::transform(used, keys.begin(), &FiledNode::key);
  store_->touch(keys);
}

void TranscriptStore::restore(std::span<const FiledNode> used, const std::string& owner) {
  if (store_ == nullptr) return;
  std::size_t rewrites = 0;
  for (const FiledNode& filed : used) {
    if (!store_->is_listed(filed.key) && rewrites++ < kMaxRewrites) write(filed, owner);
  }
}

void TranscriptStore::await_writes() const {
  if (store_ != nullptr) store_->await(store_->mark());
}

void TranscriptStore::write(const FiledNode& filed, const std::string& owner) {
  BlobInfo info{.key = filed.key,
                .kind = BlobInfo::Kind::record,
                .parent = filed.parent,
                .model = model_,
                .owner = owner};
  for (const Segment& turn : filed.record->turns) info.tokens += turn.tokens.size();
  Writer writer;
  encode(*filed.record, writer);
  // A tier that fails also fails the reply's pages, and those are reported.
  store_->put(std::move(info), writer.payload());
}

}  // namespace reprise::transcript
