#include "core/chat/compress/cut_store.hpp"

#include <nlohmann/json.hpp>

#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"

namespace reprise::compress {
namespace {

/// Roughly what an allocation and its place in a container take.
constexpr std::size_t kNodeBytes = 96;

/// Throws Error or a Json::exception.
Cuts decode(const Payload& payload) {
  const Json json =
      parse_json({reinterpret_cast<const char*>(payload.data.get()), payload.size}, "the record");
  if (json.at("version") != kCutsVersion) throw Error("it has another version");
  Cuts cuts;
  json.at("settled").get_to(cuts.settled);
  json.at("removed").get_to(cuts.removed);
  json.at("rewrite").get_to(cuts.rewrite);
  json.at("reasonings").get_to(cuts.reasonings);
  for (const Json& gap : json.at("dropped")) {
    const auto [first, end] = gap.get<std::pair<std::size_t, std::size_t>>();
    if (first >= end) throw Error("a gap is empty");
    cuts.drop(first, end);
  }
  for (const Json& cut : json.at("cuts")) {
    const auto number = [&](std::size_t index) { return cut.at(index).get<std::size_t>(); };
    cuts.messages[number(0)][number(1)].push_back(
        {number(2), number(3), cut.at(4).get<std::string>()});
  }
  return cuts;
}

/// Returns null unless the payload has cuts that fit these messages.
std::shared_ptr<const Cuts> decode_for(std::span<const Message> messages, const Payload& payload) {
  try {
    Cuts cuts = decode(payload);
    cuts.message_count = messages.size();
    auto record = std::make_shared<const Cuts>(std::move(cuts));
    check_all(messages, *without_stale_cuts(record, messages));
    return record;
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

std::size_t Cuts::size_in_memory() const {
  std::size_t bytes = (4 + gaps.size() + 2 * reasonings.size()) * kNodeBytes;
  for (const auto& [index, fields] : messages) {
    for (const auto& [field, list] : fields) {
      bytes += 2 * kNodeBytes;
      for (const sdk::Cut& cut : list) bytes += sizeof cut + cut.mark.size();
    }
  }
  return bytes;
}

Payload Cuts::encode() const {
  Json list = Json::array();
  for (const auto& [index, fields] : messages) {
    for (const auto& [field, each] : fields) {
      for (const sdk::Cut& cut : each) list.push_back({index, field, cut.begin, cut.end, cut.mark});
    }
  }
  const auto text = std::make_shared<const std::string>(dump_json({{"version", kCutsVersion},
                                                                   {"settled", settled},
                                                                   {"removed", removed},
                                                                   {"rewrite", rewrite},
                                                                   {"dropped", gaps},
                                                                   {"reasonings", reasonings},
                                                                   {"cuts", std::move(list)}}));
  return {{text, reinterpret_cast<const std::byte*>(text->data())}, text->size()};
}

std::vector<TurnBoundary> turn_boundaries(const Key& root, std::span<const Message> messages) {
  std::vector<TurnBoundary> boundaries;
  KeyBuilder key("reprise cuts");
  key.number(kCutsVersion).key(root);
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (opens_reply(messages, index)) boundaries.push_back({index, key.finish()});
    const Message& message = messages[index];
    key.text(role_name(message.role));
    if (message.role == Role::system) continue;
    const std::vector<MessageField> fields = fields_of(message);
    key.number(fields.size()).number(message.tool_calls.size());
    for (const MessageField& field : fields) {
      if (field.kind != REPRISE_FIELD_REASONING) key.number(field.call).text(field.text);
    }
    for (const ToolCall& call : message.tool_calls) key.text(call.name);
    key.number(message.pictures.size());
    for (const MessagePicture& each : message.pictures)
      key.number(each.at).number(each.picture->tokens());
  }
  boundaries.push_back({messages.size(), key.finish()});
  return boundaries;
}

CutStore::CutStore(Store* store, std::string model, std::size_t memory,
                   std::optional<std::chrono::milliseconds> max_age)
    : records_(store, std::move(model), memory - memory / 16, max_age),
      answered_(memory / 16, max_age) {}

KeyedCuts CutStore::latest(std::span<const TurnBoundary> boundaries,
                           std::span<const Message> messages, std::string& loss) {
  KeyedCuts known;
  std::vector<Key> later;  // The latest first.
  for (auto boundary = boundaries.rbegin(); boundary != boundaries.rend() && !known.cuts;
       ++boundary) {
    known = {boundary->key, records_.find_in_memory(boundary->key)};
    if (!known.cuts) later.push_back(boundary->key);
  }
  if (records_.tiers() == nullptr || later.empty()) return known;
  for (const TurnBoundary& boundary :
       boundaries.last(std::min<std::size_t>(boundaries.size(), 2))) {
    const auto cuts = answered_.find(boundary.key);
    if (cuts && *cuts == (known.cuts ? known.key : Key{})) return known;
  }

  // Another server may have taken the conversation further.
  const std::vector<bool> present = records_.tiers()->contains(later);
  for (std::size_t index = 0; index < later.size(); ++index) {
    if (!present[index]) continue;
    const auto seen = messages.first(boundaries[boundaries.size() - 1 - index].count);
    Loss lost;
    auto cuts = records_.fetch(later[index], lost,
                               [&](const Payload& payload) { return decode_for(seen, payload); });
    if (cuts) return {later[index], std::move(cuts)};
    loss = lost.detail;
  }
  return known;
}

void CutStore::keep(const KeyedCuts& keyed, const std::string& owner) {
  if (!records_.find_in_memory(keyed.key)) {
    records_.put(keyed.key, keyed.cuts, owner);
  } else if (!records_.restore(keyed.key, *keyed.cuts, owner)) {
    records_.touch({&keyed.key, 1});
  }
}

void CutStore::note_answered(const Key& boundary, const Key& cuts) {
  answered_.hold(boundary, std::make_shared<const Key>(cuts), 3 * kNodeBytes, true);
}

}  // namespace reprise::compress
