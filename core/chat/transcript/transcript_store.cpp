#include "core/chat/transcript/transcript_store.hpp"

#include <algorithm>

#include "core/lib/base/binary.hpp"

namespace reprise::transcript {
namespace {

// The payload is the version and then the node, field by field. A snapshot's is any number of
// keys, each followed by such a node.
static_assert(sizeof(Token) == 4);

constexpr std::size_t kEntryOverhead = 256;
/// It holds for each reply, so that a tier that takes nothing is not offered a whole history every
/// time.
constexpr std::size_t kMaxRewrites = 16;
constexpr std::size_t kLikelySnapshotBytes = 4 << 20;

/// Returns the content, the reasoning, and then each call's name and arguments; or nothing.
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
  static void fields(auto& io, binary::Is<TranscriptNode> auto& node) {
    std::uint32_t version = kRecordVersion;
    io(version);
    io.require(version == kRecordVersion);
    io(node.segments, node.texts);
  }

  template <binary::Is<Segment> T>
  static void fields(auto& io, T& segment) {
    std::vector<std::string> said = flatten(segment.said);
    io(segment.messages, segment.context, segment.tokens, segment.starts, segment.spill,
       segment.replayed, segment.tools, said);
    io.require(!segment.starts.empty() && std::ranges::is_sorted(segment.starts) &&
               segment.starts.back() <= segment.tokens.size() &&
               segment.replayed <= segment.tokens.size());
    if constexpr (!std::is_const_v<T>) segment.said = unflatten(said);
  }
};

using NodeWriter = binary::Writer<NodeFormat>;
using NodeReader = binary::Reader<NodeFormat>;

std::shared_ptr<const TranscriptNode> read_node(NodeReader& reader, std::size_t vocabulary) {
  auto node = std::make_shared<const TranscriptNode>(reader.next<TranscriptNode>());
  const auto is_known = [=](Token token) { return static_cast<std::size_t>(token) < vocabulary; };
  for (const Segment& segment : node->segments)
    reader.require(std::ranges::all_of(segment.tokens, is_known));
  return node;
}

/// Returns null if the payload is damaged.
std::shared_ptr<const TranscriptNode> decode(const Payload& payload, std::size_t vocabulary) try {
  NodeReader reader(payload.bytes(), "a transcript");
  auto node = read_node(reader, vocabulary);
  return reader.is_done() ? node : nullptr;
} catch (const Error&) {
  return nullptr;
}

/// Returns null if the payload is damaged.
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

}  // namespace

std::size_t TranscriptNode::size_in_memory() const {
  std::size_t bytes = kEntryOverhead + segments.capacity() * sizeof(Segment);
  for (const Segment& segment : segments) {
    bytes += (segment.tokens.capacity() + segment.starts.capacity()) * sizeof(Token) +
             segment.spill.size();
    if (!segment.said) continue;
    bytes += segment.said->content.size() + segment.said->reasoning.size();
    for (const ToolCall& call : segment.said->tool_calls)
      bytes += sizeof(call) + call.arguments.size();
  }
  for (const std::string& text : texts) bytes += sizeof(std::string) + text.size();
  return bytes;
}

std::uint32_t TranscriptNode::token_count() const {
  std::uint32_t count = 0;
  for (const Segment& segment : segments) count += segment.tokens.size();
  return count;
}

Payload TranscriptNode::encode() const {
  std::vector<std::byte> bytes;
  NodeWriter writer(bytes);
  writer(*this);
  return Payload::of(std::move(bytes));
}

TranscriptStore::TranscriptStore(Store* store, std::string model, std::size_t vocabulary,
                                 std::size_t memory,
                                 std::optional<std::chrono::milliseconds> max_age)
    : nodes_(store, model, memory, max_age),
      has_durable_tier_(store != nullptr &&
                        std::ranges::any_of(store->status(), &TierStatus::durable)),
      model_(std::move(model)),
      vocabulary_(vocabulary) {}

std::shared_ptr<const TranscriptNode> TranscriptStore::find(const Key& key, Loss& loss) {
  if (auto node = nodes_.find_in_memory(key)) return node;
  return nodes_.fetch(key, loss,
                      [&](const Payload& payload) { return decode(payload, vocabulary_); });
}

std::vector<std::shared_ptr<const Snapshot>> TranscriptStore::find_snapshots(const Key& key) {
  std::vector<std::shared_ptr<const Snapshot>> snapshots;
  if (!has_durable_tier_) return snapshots;
  // Without a snapshot the nodes are looked for one by one, which tells of any fault.
  for (const Fetched& copy : nodes_.tiers()->fetch_copies(key, kLikelySnapshotBytes)) {
    auto snapshot = copy.payload ? decode_snapshot(*copy.payload, vocabulary_) : nullptr;
    if (snapshot) snapshots.insert(snapshots.begin(), std::move(snapshot));
  }
  return snapshots;
}

void TranscriptStore::put_snapshot(const Key& key, std::span<const KeyedNode> path,
                                   const std::string& owner) {
  if (!has_durable_tier_) return;
  std::vector<std::byte> bytes;
  NodeWriter writer(bytes);
  for (const KeyedNode& keyed : path) writer(keyed.key, *keyed.node);
  nodes_.tiers()->put({.key = key, .kind = BlobInfo::Kind::record, .model = model_, .owner = owner},
                      Payload::of(std::move(bytes)));
}

void TranscriptStore::touch(std::span<const KeyedNode> used) {
  std::vector<Key> keys(used.size());
  std::ranges::transform(used, keys.begin(), &KeyedNode::key);
  nodes_.touch(keys);
}

void TranscriptStore::restore(std::span<const KeyedNode> used, const std::string& owner) {
  std::size_t rewrites = 0;
  for (const auto& [key, parent, node] : used) {
    if (nodes_.restore(key, *node, owner, parent) && ++rewrites == kMaxRewrites) return;
  }
}

void TranscriptStore::await_writes() const {
  if (const Store* tiers = nodes_.tiers()) tiers->await(tiers->mark());
}

}  // namespace reprise::transcript
