#include "core/chat/transcript/transcript_store.hpp"

#include <algorithm>

#include "core/lib/base/binary.hpp"

namespace reprise::transcript {
namespace {

// The payload is the version and then the record, field by field. A snapshot's is any number of
// keys, each followed by such a record.
static_assert(sizeof(Token) == 4);

constexpr std::size_t kEntryOverhead = 256;
/// For each reply, so that a tier that takes nothing is not offered a whole history every time.
constexpr std::size_t kMaxRewrites = 16;
constexpr std::size_t kLikelySnapshotBytes = 4 << 20;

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

struct NodeFormat {
  static void fields(auto& io, binary::Is<TranscriptNode> auto& record) {
    std::uint32_t version = kRecordVersion;
    io(version);
    io.require(version == kRecordVersion);
    io(record.turns, record.texts);
  }

  template <binary::Is<Segment> T>
  static void fields(auto& io, T& turn) {
    std::vector<std::string> said = flatten(turn.said);
    io(turn.messages, turn.context, turn.tokens, turn.starts, turn.spill, turn.replayed, turn.tools,
       said);
    io.require(!turn.starts.empty() && std::ranges::is_sorted(turn.starts) &&
               turn.starts.back() <= turn.tokens.size() && turn.replayed <= turn.tokens.size());
    if constexpr (!std::is_const_v<T>) turn.said = unflatten(said);
  }
};

using NodeWriter = binary::Writer<NodeFormat>;
using NodeReader = binary::Reader<NodeFormat>;

std::shared_ptr<const TranscriptNode> read_node(NodeReader& reader, std::size_t vocabulary) {
  auto record = std::make_shared<const TranscriptNode>(reader.next<TranscriptNode>());
  const auto is_known = [=](Token token) { return static_cast<std::size_t>(token) < vocabulary; };
  for (const Segment& turn : record->turns)
    reader.require(std::ranges::all_of(turn.tokens, is_known));
  return record;
}

/// Null if the payload is damaged.
std::shared_ptr<const TranscriptNode> decode(const Payload& payload, std::size_t vocabulary) try {
  NodeReader reader(payload.bytes(), "a transcript");
  auto record = read_node(reader, vocabulary);
  return reader.is_done() ? record : nullptr;
} catch (const Error&) {
  return nullptr;
}

/// Null if the payload is damaged.
std::shared_ptr<const Snapshot> decode_snapshot(const Payload& payload,
                                                std::size_t vocabulary) try {
  auto snapshot = std::make_shared<Snapshot>();
  for (NodeReader reader(payload.bytes(), "a transcript"); !reader.is_done();) {
    const auto key = reader.next<Key>();
    (*snapshot)[key] = read_node(reader, vocabulary);
  }
  return snapshot;
} catch (const Error&) {
  return nullptr;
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
  auto record = decode(*fetched.payload, vocabulary_);
  if (!record) {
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
    auto snapshot = copy.payload ? decode_snapshot(*copy.payload, vocabulary_) : nullptr;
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
  std::vector<std::byte> bytes;
  NodeWriter writer(bytes);
  for (const FiledNode& filed : records) writer(filed.key, *filed.record);
  store_->put({.key = key, .kind = BlobInfo::Kind::record, .model = model_, .owner = owner},
              Payload::of(std::move(bytes)));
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
  std::vector<std::byte> bytes;
  NodeWriter writer(bytes);
  writer(*filed.record);
  // A tier that fails also fails the reply's pages, and those are reported.
  store_->put(std::move(info), Payload::of(std::move(bytes)));
}

}  // namespace reprise::transcript
