// What a tier returns: a blob, or in one, the cache's or the history's records, or a snapshot.
#include "core/engine/store/blob.hpp"

#include <xxhash.h>

#include "core/chat/miss/outline.hpp"
#include "core/chat/transcript/transcript_store.hpp"
#include "core/engine/cache/conversations.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/memory_tier.hpp"

namespace reprise::test {
namespace {

enum Form : std::uint8_t { kBlob, kResealedBlob, kCacheRecords, kHistoryRecord, kSnapshot, kForms };

constexpr Key kKey{1};
constexpr std::size_t kVocabulary = 300;

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Payload payload_of(std::string_view text) {
  const std::shared_ptr<std::byte[]> bytes(new std::byte[text.size()]);
  std::ranges::copy(std::as_bytes(std::span(text)), bytes.get());
  return {bytes, text.size()};
}

/// The real store over one tier, which the input is put into behind its back.
struct Site {
  std::shared_ptr<MemoryTier> tier = std::make_shared<MemoryTier>("disk", 1 << 24);
  LruPolicy policy;
  std::unique_ptr<Store> store = make_store({tier}, policy);
};

/// With `reseal` the header gets its checksum, so that the checks behind that one are reached.
void read_as_blob(std::string bytes, bool reseal) {
  constexpr std::size_t kSealed = store::kBlobHeaderBytes - sizeof(XXH64_hash_t);
  if (reseal && bytes.size() >= store::kBlobHeaderBytes) {
    const XXH64_hash_t seal = XXH3_64bits(bytes.data(), kSealed);
    std::memcpy(&bytes[kSealed], &seal, sizeof seal);
  }
  MemoryTier tier("disk", 1 << 24);
  tier.put(kKey, std::as_bytes(std::span(bytes)), {}, 0);
  const store::Reading reading = store::read_blob(tier, kKey);
  if (reading.state != store::Reading::State::sound) throw Error("the blob is not sound");
  expect(bytes.substr(store::kBlobHeaderBytes) == text_of(reading.blob.payload.bytes()),
         "a sound blob gives its payload");
}

void read_as_cache_records(std::string_view input) {
  const std::vector<Token> tokens(40, 7);
  const miss::ChatPromptOutline outline({}, {});
  std::vector<std::byte> again;
  for (const cache::ConversationSummary& record :
       cache::parse_summaries(std::as_bytes(std::span(input)), &outline)) {
    expect(record.common(tokens) <= tokens.size(), "no more is common than there is");
    cache::append_summary(again, record);
  }
  expect(again.size() == input.size(), "records are written as they were read");
}

void expect_known_ids(const transcript::TranscriptNode& record) {
  for (const transcript::Segment& turn : record.segments) {
    for (const Token token : turn.tokens) expect(std::size_t(token) < kVocabulary, "ids are known");
  }
}

void read_as_history_record(std::string_view input) {
  static const Site site;
  store::write_blob(*site.tier, {{kKey, BlobInfo::Kind::record}, payload_of(input)}, 0);
  Loss loss;
  const auto record =
      transcript::TranscriptStore(site.store.get(), "m", kVocabulary, 1 << 20).find(kKey, loss);
  expect(record != nullptr || !loss.detail.empty(), "a damaged record is a reported loss");
  if (!record) throw Error(loss.detail);
  expect_known_ids(*record);
}

void read_as_snapshot(std::string_view input) {
  static const Site site;
  store::write_blob(*site.tier, {{kKey, BlobInfo::Kind::record}, payload_of(input)}, 0);
  const auto found =
      transcript::TranscriptStore(site.store.get(), "m", kVocabulary, 1 << 20).find_snapshots(kKey);
  if (found.empty()) throw Error("the snapshot is damaged");
  for (const auto& [key, record] : *found.front()) expect_known_ids(*record);
}

std::string cache_seed() {
  const std::vector<Token> tokens(40, 7);
  const Conversation conversation{{{Role::user, "Hi"}}, {"{}"}};
  const std::vector<std::uint32_t> boundaries{0, 30};
  const auto outline = std::make_shared<miss::ChatPromptOutline>(conversation, boundaries);
  cache::ConversationSummary record = cache::ConversationSummary::of(
      {"m"}, {tokens, outline->keys, outline, boundaries}, tokens, "Yes");
  record.resume_points = {{30, kKey}};
  std::vector<std::byte> bytes;
  cache::append_summary(bytes, record);
  return text_of(bytes);
}

}  // namespace

std::vector<std::string> seeds() {
  const Site site;
  transcript::Segment turn{.tokens = {1, 2, 3}, .starts = {0}, .spill = "\n"};
  turn.said = Message{Role::assistant, "Yes", "Hm", {{"", "read", "{}"}}};
  transcript::TranscriptStore(site.store.get(), "m", kVocabulary, 1 << 20)
      .put({kKey,
            {},
            std::make_shared<const transcript::TranscriptNode>(
                transcript::TranscriptNode{{turn}, {"text"}})},
           "owner");
  site.store->flush();
  const std::string blob = text_of(site.tier->snapshot().at(kKey).bytes);
  const std::string record = blob.substr(store::kBlobHeaderBytes);
  return {with_choice(kBlob, blob), with_choice(kResealedBlob, blob),
          with_choice(kCacheRecords, cache_seed()), with_choice(kHistoryRecord, record),
          with_choice(kSnapshot, std::string(sizeof(Key), 'k') + record)};
}

void fuzz(std::string_view input) {
  const std::size_t form = take_choice(input, kForms);
  if (form == kCacheRecords) return read_as_cache_records(input);
  if (form == kHistoryRecord) return read_as_history_record(input);
  if (form == kSnapshot) return read_as_snapshot(input);
  read_as_blob(std::string(input), form == kResealedBlob);
}

}  // namespace reprise::test
