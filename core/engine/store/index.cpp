#include "core/engine/store/index.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::store {
namespace {

using Kind = BlobInfo::Kind;
static_assert(static_cast<int>(Kind::resume_point) == REPRISE_ITEM_RESUME_POINT &&
              static_cast<int>(Kind::record) == REPRISE_ITEM_RECORD);

reprise_policy_tier plain(const TierStatus& tier, std::uint64_t capacity, std::uint64_t held) {
  return {
      sizeof(reprise_policy_tier), tier.name.c_str(), capacity, held, tier.durable, tier.in_memory};
}

}  // namespace

std::uint64_t short_key(const Key& key) {
  std::uint64_t start = 0;
  std::memcpy(&start, key.data(), sizeof start);
  return start;
}

reprise_cache_item IndexEntry::item() const {
  std::uint64_t flags = was_found ? REPRISE_ITEM_FOUND : 0;
  if (info.is_window_page) flags |= REPRISE_ITEM_WINDOW;
  if (info.kind == Kind::resume_point && !info.newest) flags |= REPRISE_ITEM_OPTIONAL;
  return {sizeof(reprise_cache_item),
          static_cast<std::int32_t>(info.kind),
          info.tokens,
          info.end,
          uses,
          bytes,
          last_used,
          short_key(info.key),
          short_key(info.parent.value_or(Key{})),
          info.turn.conversation,
          info.turn.number,
          info.owner.c_str(),
          flags};
}

/// What the incoming blob, if any, keeps from going.
struct Index::Shortage {
  bool spares(const BlobInfo& other) const {
    return blob != nullptr &&
           (other.key == blob->info.parent || other.key == blob->info.key ||
            (other.is_window_page && std::ranges::find(window, other.parent) != window.end()));
  }

  const Index& index;
  const IndexEntry* blob;
  std::vector<Key> window;
};

Index::Index(const sdk::Rules& policy, const TierStatus& tier)
    : policy_(policy), tier_(tier), evictor_(policy.evictor(plain(tier, tier.capacity, 0))) {}

template <class Call>
void Index::tell(Call call) {
  try {
    if (evictor_) call(*evictor_);
  } catch (const std::exception& failure) {
    fault_ = printable(failure.what());
    log::warning(
        fmt::format("use.policy failed, so the {} tier now evicts by rank alone: {}; try the "
                    "policy with `reprise check`",
                    tier_.name, fault_));
    evictor_.reset();
    held_.clear();
  }
}

const IndexEntry* Index::find(const Key& key) const {
  const auto found = nodes_.find(key);
  return found == nodes_.end() ? nullptr : &found->second.entry;
}

Index::Node* Index::node_of(const Key& key) {
  const auto found = nodes_.find(key);
  return found == nodes_.end() ? nullptr : &found->second;
}

bool Index::admits(const IndexEntry& blob, std::uint64_t capacity) const {
  return policy_.admits(plain(tier_, capacity, bytes_), blob.item());
}

/// The evictor never hears of a blob whose short key is taken, which therefore goes first.
void Index::hold(Node& node) {
  const bool is_new = !evictor_ || held_.emplace(short_key(node.entry.info.key), &node).second;
  node.group = is_new ? kHeld : kEvicted;
  if (is_new) tell([&](sdk::Evictor& it) { it.inserted(node.entry.item()); });
}

void Index::give_up(Node& node, void (sdk::Evictor::*event)(const reprise_cache_item&)) {
  delist(node);
  if (node.group != kHeld) return;
  node.group = kEvicted;
  held_.erase(short_key(node.entry.info.key));
  tell([&](sdk::Evictor& it) { (it.*event)(node.entry.item()); });
}

void Index::enlist(Node& node) {
  if (node.rank || !is_leaf(node.entry.info.key)) return;
  node.rank = node.group == kEvicted ? node.entry.last_used : policy_.rank(node.entry.item());
  leaves_[node.group].emplace(*node.rank, node.entry.info.key);
}

void Index::delist(Node& node) {
  if (node.rank) leaves_[node.group].erase({*node.rank, node.entry.info.key});
  node.rank.reset();
}

void Index::insert(IndexEntry entry) {
  const Key key = entry.info.key;
  erase(key);
  Node& node = nodes_.emplace(key, Node{std::move(entry), kRecord}).first->second;
  const BlobInfo& info = node.entry.info;
  bytes_ += node.entry.bytes;
  // A listing may bring a page after the blobs that hang off it.
  if (!is_leaf(key)) ++era_;
  if (info.parent && ++children_[*info.parent] == 1) {
    if (Node* parent = node_of(*info.parent)) delist(*parent);
  }
  if (info.kind == Kind::record) {
    record_bytes_ += node.entry.bytes;
    ++records_;
  } else {
    hold(node);
  }
  if (info.kind == Kind::resume_point) set_window(node, window_of(info));
  enlist(node);
}

IndexEntry* Index::use(const Key& key, double now, Turn turn, std::optional<bool> newest) {
  Node* const node = node_of(key);
  if (node == nullptr) return nullptr;
  delist(*node);
  IndexEntry& entry = node->entry;
  entry.last_used = now;
  ++entry.uses;
  entry.info.turn = turn;
  entry.info.newest = newest.value_or(entry.info.newest);
  if (node->group == kHeld) tell([&](sdk::Evictor& it) { it.hit(entry.item()); });
  if (node->group == kEvicted) hold(*node);
  enlist(*node);
  return &entry;
}

void Index::end_turn(const TurnEnd& end, double now) {
  tell([&](sdk::Evictor& it) {
    it.ended({sizeof(reprise_turn_end), end.turn.conversation, end.turn.number, end.owner.c_str(),
              short_key(end.last_page), now, end.tokens, end.ending});
  });
}

void Index::erase(const Key& key) {
  const auto gone = nodes_.extract(key);
  if (!gone) return;
  give_up(gone.mapped(), &sdk::Evictor::removed);
  set_window(gone.mapped(), {});
  const IndexEntry& entry = gone.mapped().entry;
  bytes_ -= entry.bytes;
  if (!is_leaf(gone.key())) ++era_;
  if (entry.info.kind == Kind::record) {
    record_bytes_ -= entry.bytes;
    --records_;
  }
  if (!entry.info.parent || --children_[*entry.info.parent] > 0) return;
  children_.erase(*entry.info.parent);
  if (Node* parent = node_of(*entry.info.parent)) enlist(*parent);
}

void Index::for_each(const std::function<void(const IndexEntry&)>& visit) const {
  for (const auto& [key, node] : nodes_) visit(node.entry);
}

bool Index::could_fit(Kind kind, std::uint64_t bytes, const std::optional<Key>& parent,
                      std::uint64_t capacity) {
  if (bytes_ + bytes <= capacity) return true;
  if (kind != Kind::record) bytes += std::min(record_bytes_, capacity / kRecordShareDivisor);
  Node* const first = parent ? node_of(*parent) : nullptr;
  std::uint64_t path = 0;
  // Every entry has a header's bytes, so this ends even if parents form a circle.
  for (const Node* node = first; node != nullptr && path <= bytes_;) {
    const bool is_known = node->path_era == era_;
    path += is_known ? node->path_bytes : node->entry.bytes;
    node = !is_known && node->entry.info.parent ? node_of(*node->entry.info.parent) : nullptr;
  }
  if (first != nullptr) std::tie(first->path_bytes, first->path_era) = std::pair(path, era_);
  return bytes + path <= capacity;
}

/// Returns the blob's ancestors that the token after it would see.
std::vector<Key> Index::window_of(const BlobInfo& blob) const {
  std::vector<Key> pages;
  // Each must end before the last, so this ends even if parents form a circle.
  std::uint64_t before = blob.end + std::uint64_t{1};
  for (const BlobInfo* child = &blob; blob.window > 0 && child->parent;) {
    const IndexEntry* page = find(*child->parent);
    if (page == nullptr || page->info.end >= before) break;
    before = page->info.end;
    if (before + blob.window <= blob.end + std::uint64_t{1}) break;
    child = &page->info;
    pages.push_back(child->key);
  }
  return pages;
}

void Index::set_window(Node& point, std::vector<Key> pages) {
  for (const Key& page : pages) ++in_windows_[page].points;
  for (const Key& page : std::exchange(point.window, std::move(pages))) {
    if (--in_windows_[page].points > 0) continue;
    if (Node* freed = node_of(in_windows_.extract(page).mapped().set_aside)) enlist(*freed);
  }
}

bool Index::is_in_a_window(const BlobInfo& blob) const {
  return blob.is_window_page && blob.parent && in_windows_.contains(*blob.parent);
}

Index::Node* Index::lowest(Group group, const Shortage& shortage) {
  for (auto next = leaves_[group].begin(); next != leaves_[group].end();) {
    Node& node = nodes_.at(next++->second);
    const BlobInfo& info = node.entry.info;
    if (info.parent && is_in_a_window(info)) {
      in_windows_[*info.parent].set_aside = info.key;
      delist(node);
    } else if (!shortage.spares(info)) {
      return &node;
    }
  }
  return nullptr;
}

/// Returns a short key that is held or the incoming blob's, or 0.
std::uint64_t Index::ask_evictor(const Shortage& shortage, std::uint64_t capacity, double now) {
  const auto is_free = [](const reprise_shortage* asked, std::uint64_t key) -> std::int32_t {
    const Shortage& it = *static_cast<const Shortage*>(asked->context);
    const auto held = it.index.held_.find(key);
    if (held == it.index.held_.end()) return 0;
    const BlobInfo& info = held->second->entry.info;
    return it.index.is_leaf(info.key) && !it.index.is_in_a_window(info) && !it.spares(info);
  };
  if (held_.empty()) return 0;
  const bool is_shown = shortage.blob != nullptr && shortage.blob->info.kind != Kind::record;
  const reprise_cache_item incoming = is_shown ? shortage.blob->item() : reprise_cache_item{};
  std::uint64_t named = 0;
  tell([&](sdk::Evictor& it) {
    const std::uint64_t key = it.victim({sizeof(reprise_shortage), is_shown ? &incoming : nullptr,
                                         capacity, bytes_, now, is_free, &shortage});
    if (key != 0 && key != incoming.key && !held_.contains(key)) {
      throw Error("its victim is no item that it holds");
    }
    named = key;
  });
  return named;
}

std::optional<Key> Index::next_victim(std::uint64_t capacity, double now, const IndexEntry* blob) {
  const IndexEntry* replaced = blob != nullptr ? find(blob->info.key) : nullptr;
  const std::uint64_t staying = bytes_ - (replaced != nullptr ? replaced->bytes : 0);
  const bool has_room = staying + (blob != nullptr ? blob->bytes : 0) <= capacity;
  if (has_room && records_ <= kMostRecords) return {};
  if (std::exchange(windows_era_, era_) != era_) {
    for (auto& [key, node] : nodes_) {
      if (node.entry.info.kind == Kind::resume_point) set_window(node, window_of(node.entry.info));
    }
  }
  Shortage shortage{*this, blob, blob != nullptr ? window_of(blob->info) : std::vector<Key>()};
  Node* const record = lowest(kRecord, shortage);
  if (record != nullptr &&
      (records_ > kMostRecords || record_bytes_ > capacity / kRecordShareDivisor)) {
    return record->entry.info.key;
  }
  if (has_room) return {};

  Node* victim = nullptr;
  while ((victim = lowest(kEvicted, shortage)) == nullptr) {
    const std::uint64_t named = ask_evictor(shortage, capacity, now);
    if (named == 0) break;
    if (!held_.contains(named)) return blob->info.key;
    Node& node = *held_.at(named);
    give_up(node, &sdk::Evictor::evicted);
    enlist(node);
  }
  if (victim == nullptr) victim = lowest(kHeld, shortage);
  // The tier's size holds even if a window does not fit beside the pages before it.
  shortage.window.clear();
  for (const Group group : {kEvicted, kHeld, kRecord}) {
    if (victim == nullptr) victim = lowest(group, shortage);
  }
  if (victim == nullptr) return {};
  give_up(*victim, &sdk::Evictor::evicted);
  enlist(*victim);
  return victim->entry.info.key;
}

std::vector<Key> Index::unused_since(double time) const {
  std::vector<Key> unused;
  KeyMap<std::uint32_t> going;  // For each parent, how many of its children.
  for (const auto& [key, node] : nodes_) {
    for (const IndexEntry* entry = is_leaf(key) ? &node.entry : nullptr;
         entry != nullptr && entry->last_used < time;) {
      unused.push_back(entry->info.key);
      const std::optional<Key>& parent = entry->info.parent;
      entry = parent && ++going[*parent] == children_.at(*parent) ? find(*parent) : nullptr;
    }
  }
  return unused;
}

}  // namespace reprise::store
