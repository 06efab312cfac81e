#include "core/cli/check/policy_traffic.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/engine/cache/page_chain.hpp"
#include "core/engine/store/blob.hpp"
#include "core/lib/base/error.hpp"

namespace reprise::check {
namespace {

using cache::kPageTokens;

constexpr std::size_t kConversations = 12;
constexpr std::size_t kSystemPages = 4;
constexpr std::uint64_t kTierPages = 400;

Key window_of(Key page) {
  page[0] ^= 1;
  return page;
}

}  // namespace

PolicyTraffic::PolicyTraffic(const sdk::Rules& policy, const CacheShape& shape, bool durable,
                             unsigned seed)
    : shape_(shape),
      random_(seed),
      capacity_(kTierPages * kPageTokens * (shape.token_bytes + shape.window_token_bytes) +
                kConversations * shape.state_bytes),
      index_(policy, {durable ? "disk" : "ram", "", durable, !durable, capacity_}) {
  std::vector<Key> system(kSystemPages);
  std::ranges::generate(system, [this] { return new_key(); });
  for (std::size_t i = 0; i < kConversations; ++i) conversations_.push_back({random_(), system});
}

void PolicyTraffic::serve(unsigned turns) {
  for (unsigned turn = 0; turn < turns; ++turn) {
    Conversation& it =
        conversations_[std::min(random_() % kConversations, random_() % kConversations)];
    if (const std::uint64_t chance = random_() % 20; chance == 0) {
      it = {random_(), {it.pages.begin(), it.pages.begin() + kSystemPages}};
    } else if (chance < 3) {
      it.pages.resize(std::max<std::size_t>(kSystemPages, random_() % (it.pages.size() + 1)));
    }
    for (std::uint64_t more = random_() % 16; more > 0; --more) it.pages.push_back(new_key());
    now_ += static_cast<double>(random_() % 4 == 0 ? random_() % 900 : random_() % 3);
    serve_turn(it);
    require_sound();
  }
}

void PolicyTraffic::serve_turn(Conversation& conversation) {
  BlobInfo info{.tokens = kPageTokens,
                .owner = conversation.id % 3 == 0 ? "team" : std::string(kDefaultOwner),
                .window = shape_.window,
                .turn = {conversation.id, ++turns_}};
  asked_ += conversation.pages.size();
  for (const Key& page : conversation.pages) {
    info.key = page;
    info.end += kPageTokens;
    hits_ += index_.find(page) != nullptr ? 1 : 0;
    if (!put(info, kPageTokens * shape_.token_bytes)) break;
    info.parent = page;
    if (shape_.window == 0 || info.end + shape_.window <= conversation.pages.size() * kPageTokens)
      continue;
    BlobInfo window = info;
    window.key = window_of(page);
    window.is_window_page = true;
    put(window, kPageTokens * shape_.window_token_bytes);
  }
  const auto tail = static_cast<std::uint32_t>(random_() % kPageTokens);
  const auto ending = static_cast<std::int32_t>(random_() % (REPRISE_ENDED_FAILED + 1));
  index_.end_turn({info.turn, info.owner, conversation.pages.back(), info.end + tail, ending},
                  now_);
  info.key = new_key();
  info.kind = BlobInfo::Kind::resume_point;
  info.end += tail;
  info.tokens = shape_.state_bytes > 0 ? info.end : tail;
  info.newest = random_() % 4 != 0;
  put(info, shape_.state_bytes + tail * (shape_.token_bytes + shape_.window_token_bytes));
  index_.erase(std::exchange(conversation.point, info.key));
}

/// Returns whether the tier then has it.
bool PolicyTraffic::put(const BlobInfo& info, std::uint64_t payload_bytes) {
  if (index_.use(info.key, now_, info.turn) != nullptr) return true;
  const store::IndexEntry entry{info, store::kBlobHeaderBytes + payload_bytes, now_};
  if (!index_.admits(entry, capacity_) ||
      !index_.could_fit(info.kind, entry.bytes, info.parent, capacity_) || !make_room(&entry)) {
    return false;
  }
  index_.insert(entry);
  return true;
}

bool PolicyTraffic::make_room(const store::IndexEntry* blob) {
  while (const std::optional<Key> victim = index_.next_victim(capacity_, now_, blob)) {
    if (blob != nullptr && victim == blob->info.key) return false;
    index_.erase(*victim);
  }
  return true;
}

void PolicyTraffic::lose_some() {
  for (const Conversation& it : conversations_) index_.erase(it.pages[random_() % it.pages.size()]);
  require_sound();
}

void PolicyTraffic::find(const PolicyTraffic& earlier) {
  std::vector<store::IndexEntry> found;
  earlier.index_.for_each([&](const store::IndexEntry& entry) {
    found.push_back({entry.info, entry.bytes, entry.last_used, entry.last_used, 0, true});
    found.back().info.turn = {};
  });
  std::ranges::sort(found, {}, [](const auto& it) { return std::pair(it.last_used, it.info.key); });
  for (const store::IndexEntry& entry : found) index_.insert(entry);
  conversations_ = earlier.conversations_;
  now_ = earlier.now_;
  require_sound();
}

void PolicyTraffic::shrink() {
  capacity_ /= 2;
  make_room(nullptr);
  require_sound();
}

Key PolicyTraffic::new_key() {
  Key key{};
  const std::uint64_t start = random_();
  std::memcpy(key.data(), &start, sizeof start);
  return key;
}

void PolicyTraffic::require_sound() const {
  if (!index_.fault().empty()) throw Error(index_.fault());
}

}  // namespace reprise::check
