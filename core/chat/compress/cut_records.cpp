#include "core/chat/compress/cut_records.hpp"

#include <nlohmann/json.hpp>

#include "core/chat/compress/fields.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"

namespace reprise::compress {
namespace {

/// Roughly what an allocation and its place in a container take.
constexpr std::size_t kNodeBytes = 96;

std::size_t bytes_of(const Cuts& cuts) {
  std::size_t bytes = (4 + cuts.gaps.size() + 2 * cuts.reasonings.size()) * kNodeBytes;
  for (const auto& [index, fields] : cuts.messages) {
    for (const auto& [field, list] : fields) {
      bytes += 2 * kNodeBytes;
      for (const sdk::Cut& cut : list) bytes += sizeof cut + cut.mark.size();
    }
  }
  return bytes;
}

Payload encode(const Cuts& cuts) {
  Json list = Json::array();
  for (const auto& [index, fields] : cuts.messages) {
    for (const auto& [field, each] : fields) {
      for (const sdk::Cut& cut : each) list.push_back({index, field, cut.begin, cut.end, cut.mark});
    }
  }
  const auto text = std::make_shared<const std::string>(dump_json({{"version", kCutsVersion},
                                                                   {"settled", cuts.settled},
                                                                   {"removed", cuts.removed},
                                                                   {"rewrite", cuts.rewrite},
                                                                   {"dropped", cuts.gaps},
                                                                   {"reasonings", cuts.reasonings},
                                                                   {"cuts", std::move(list)}}));
  return {{text, reinterpret_cast<const std::byte*>(text->data())}, text->size()};
}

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

}  // namespace

std::vector<Step> steps_of(const Key& root, std::span<const Message> messages) {
  std::vector<Step> steps;
  KeyBuilder key("reprise cuts");
  key.number(kCutsVersion).key(root);
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (opens_reply(messages, index)) steps.push_back({index, key.finish()});
    const Message& message = messages[index];
    key.text(role_name(message.role));
    if (message.role == Role::system) continue;
    const std::vector<Field> fields = fields_of(message);
    key.number(fields.size()).number(message.tool_calls.size());
    for (const Field& field : fields) {
      if (field.kind != REPRISE_FIELD_REASONING) key.number(field.call).text(field.text);
    }
    for (const ToolCall& call : message.tool_calls) key.text(call.name);
    key.number(message.pictures.size());
    for (const MessagePicture& each : message.pictures)
      key.number(each.at).number(each.picture->tokens());
  }
  steps.push_back({messages.size(), key.finish()});
  return steps;
}

CutRecords::CutRecords(Store* store, std::string model, std::size_t memory,
                       std::optional<std::chrono::milliseconds> max_age)
    : store_(store != nullptr && !store->status().empty() ? store : nullptr),
      model_(std::move(model)),
      cache_(memory - memory / 16, max_age),
      answered_(memory / 16, max_age) {}

FiledCuts CutRecords::latest(std::span<const Step> steps, std::span<const Message> messages,
                             std::string& loss) {
  FiledCuts known;
  std::vector<Key> later;  // The latest first.
  for (auto step = steps.rbegin(); step != steps.rend() && !known.cuts; ++step) {
    known = {step->key, cache_.find(step->key)};
    if (!known.cuts) later.push_back(step->key);
  }
  if (store_ == nullptr || later.empty()) return known;
  for (const Step& step : steps.last(std::min<std::size_t>(steps.size(), 2))) {
    const auto cuts = answered_.find(step.key);
    if (cuts && *cuts == (known.cuts ? known.key : Key{})) return known;
  }

  // Another server may have taken the conversation further.
  const std::vector<bool> present = store_->contains(later);
  for (std::size_t index = 0; index < later.size(); ++index) {
    if (!present[index]) continue;
    FiledCuts stored{later[index], fetch(steps[steps.size() - 1 - index], messages, loss)};
    if (!stored.cuts) continue;
    cache_.hold(stored.key, stored.cuts, bytes_of(*stored.cuts), false);
    return stored;
  }
  return known;
}

void CutRecords::keep(const FiledCuts& filed, const std::string& owner) {
  const bool is_new = cache_.find(filed.key) == nullptr;
  if (is_new) cache_.hold(filed.key, filed.cuts, bytes_of(*filed.cuts), false);
  if (store_ == nullptr) return;
  if (!is_new && store_->is_listed(filed.key)) return store_->touch({&filed.key, 1});
  // A tier that fails also fails the reply's pages, and those are reported.
  store_->put({.key = filed.key,
               .kind = BlobInfo::Kind::record,
               .model = model_,
               .tokens = filed.cuts->settled,
               .owner = owner},
              encode(*filed.cuts));
}

std::shared_ptr<const Cuts> CutRecords::fetch(const Step& step, std::span<const Message> messages,
                                              std::string& loss) {
  const Fetched fetched = store_->fetch(step.key).get();
  if (!fetched.payload) {
    loss = fetched.loss.detail;
    return nullptr;
  }
  try {
    Cuts cuts = decode(*fetched.payload);
    cuts.step = step.count;
    auto record = std::make_shared<const Cuts>(std::move(cuts));
    check_all(messages.first(step.count), *fitted(record, messages));
    return record;
  } catch (const std::exception&) {
    loss = "the copy in the " + fetched.tier + " tier is damaged";
    return nullptr;
  }
}

void CutRecords::note_answered(const Key& step, const Key& cuts) {
  answered_.hold(step, std::make_shared<const Key>(cuts), 3 * kNodeBytes, true);
}

}  // namespace reprise::compress
