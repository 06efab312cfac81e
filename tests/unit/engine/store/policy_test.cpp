// What the store tells a policy, and how far it obeys.
#include <deque>
#include <map>
#include <random>
#include <reprise/item_queue.hpp>
#include <set>

#include "core/engine/store/index.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/memory_tier.hpp"
#include "tests/unit/engine/store/samples.hpp"

namespace reprise::test {
namespace {

using Names = std::vector<std::string>;
using store::Index;
using store::IndexEntry;

std::uint64_t id(const std::string& name) { return store::short_key(key(name)); }

/// Evicts first in, first out, unless `choose_victim` is set. It serves one tier.
struct Watcher : sdk::Rules {
  struct Event {
    std::string what;
    reprise_cache_item item;
  };
  struct Ears : sdk::Evictor {
    explicit Ears(const Watcher& watcher) : it(watcher) {}
    void inserted(const reprise_cache_item& item) override {
      note("+", item, false);
      it.held.push(item.key, item.bytes);
    }
    void hit(const reprise_cache_item& item) override { note("hit ", item, true); }
    void evicted(const reprise_cache_item& item) override { drop("evicted ", item); }
    void removed(const reprise_cache_item& item) override { drop("removed ", item); }
    void ended(const reprise_turn_end& end) override { it.ends.push_back(end); }
    std::uint64_t victim(const reprise_shortage& shortage) override {
      return it.choose_victim ? it.choose_victim(shortage) : it.held.front();
    }
    void drop(const char* what, const reprise_cache_item& item) const {
      note(what, item, true);
      it.held.erase(item.key);
    }
    void note(const char* what, const reprise_cache_item& item, bool should_hold) const {
      it.was_misled = it.was_misled || it.held.contains(item.key) != should_hold;
      it.events.push_back({what, item});
    }
    const Watcher& it;
  };

  std::unique_ptr<sdk::Evictor> evictor(const reprise_policy_tier& /*tier*/) const override {
    while (!held.empty()) held.erase(held.front());
    return std::make_unique<Ears>(*this);
  }
  /// What it has heard since the last call, of items with these names.
  std::string news(const Names& names) {
    std::string all;
    for (const Event& event : std::exchange(events, {})) {
      const auto name = std::ranges::find(names, event.item.key, id);
      all += (all.empty() ? "" : ", ") + event.what + (name != names.end() ? *name : "?");
    }
    return all;
  }

  std::function<std::uint64_t(const reprise_shortage&)> choose_victim;
  mutable sdk::ItemQueue held;
  mutable std::vector<Event> events;
  mutable std::vector<reprise_turn_end> ends;
  mutable bool was_misled = false;
};

struct OneTier {
  OneTier(const sdk::Rules& rules, std::uint64_t pages)
      : policy(rules), disk(std::make_shared<MemoryTier>("disk", pages * kSample)) {
    log::set_level(log::Level::error);
    restart();
  }
  void restart() {
    store.reset();
    store = make_store({disk}, policy, {.clock = [this] { return now.load(); }});
    store->flush();
  }
  void fill(const Names& names) {
    for (const std::string& name : names) {
      now = now + 1;
      REQUIRE(put(*store, name).empty());
    }
  }
  Names left_of(Names names) const {
    std::erase_if(names, [&](const std::string& name) { return !has(*store, name); });
    return names;
  }

  const sdk::Rules& policy;
  std::atomic<double> now = 100;
  std::shared_ptr<MemoryTier> disk;
  std::unique_ptr<Store> store;
};

TEST_CASE("ranks decide across conversations, also once one has lost its last page") {
  struct DeepestFirst : sdk::Rules {
    double rank(const reprise_cache_item& item) const noexcept override { return -1.0 * item.end; }
  } policy;
  OneTier tier(policy, 6);
  const Names all = {"a", "aa", "aaa", "b", "bb", "bbb", "c", "cc"};
  tier.fill(all);
  CHECK(tier.left_of(all) == Names{"a", "aa", "b", "bb", "c", "cc"});
}

TEST_CASE("an evictor hears of items with their turn, and of the turn's end, but of no record") {
  Watcher policy;
  OneTier tier(policy, 10);
  tier.fill({"a"});
  BlobInfo point = info("aP", Kind::resume_point);
  point.turn = {7, 3};
  tier.store->put(point, content(point.key)).wait();
  put(*tier.store, "r", Kind::record);
  tier.now = 200;
  tier.store->touch(std::array{key("a"), key("r")}, {8, 4});
  tier.store->end_turn({{8, 4}, "ann", key("a"), 300, REPRISE_ENDED_TOOL_CALL});
  tier.store->remove(point.key);
  tier.store->flush();

  const std::vector events = policy.events;
  REQUIRE(policy.news({"a", "aP"}) == "+a, +aP, hit a, removed aP");
  const reprise_cache_item& added = events[1].item;
  CHECK((added.parent == id("a") && added.conversation == 7 && added.turn == 3));
  CHECK((added.flags == REPRISE_ITEM_OPTIONAL && added.bytes == kSample && added.last_used == 101));
  const reprise_cache_item& used = events[2].item;
  CHECK((used.parent == 0 && used.conversation == 8 && used.uses == 1 && used.last_used == 200));
  REQUIRE(policy.ends.size() == 1);
  const reprise_turn_end& end = policy.ends[0];
  CHECK((end.conversation == 8 && end.turn == 4 && end.last_page == id("a") && end.time == 200));
  CHECK((end.tokens == 300 && end.ending == REPRISE_ENDED_TOOL_CALL));
}

TEST_CASE("a victim that something depends on stays until nothing does") {
  Watcher policy;
  OneTier tier(policy, 4);
  const Names all = {"a", "aa", "aaa", "b", "c", "d", "e"};
  tier.fill({"a", "aa", "aaa", "b"});
  policy.events.clear();
  tier.fill({"c"});
  CHECK(policy.news(all) == "evicted a, evicted aa, evicted aaa, +c");
  CHECK(tier.left_of(all) == Names{"a", "aa", "b", "c"});

  SECTION("and then goes without a question") {
    tier.fill({"d", "e"});
    CHECK(policy.news(all) == "+d, +e");
    CHECK(tier.left_of(all) == Names{"b", "c", "d", "e"});
  }
  SECTION("or is inserted anew by a use") {
    touch(*tier.store, "a");
    tier.fill({"d", "e"});
    CHECK(policy.news(all) == "+a, +d, evicted b, +e");
    CHECK(tier.left_of(all) == Names{"a", "c", "d", "e"});
  }
}

TEST_CASE("an evictor may decline an item in view of its victim") {
  Watcher policy;
  policy.choose_victim = [](const reprise_shortage& shortage) {
    return shortage.incoming->key == id("c") ? id("c") : id("b");
  };
  OneTier tier(policy, 2);
  tier.fill({"a", "b"});
  for (const char* name : {"c", "cc"}) {
    CHECK_THAT(put(*tier.store, name),
               ContainsSubstring("use.policy") && ContainsSubstring("; raise plugin."));
  }
  tier.fill({"d"});
  CHECK(tier.left_of({"a", "b", "c", "cc", "d"}) == Names{"a", "d"});
}

TEST_CASE("a tier that has shut a conversation out tries again once a turn, not once a page") {
  struct Doorman : sdk::Rules {
    bool admits(const reprise_policy_tier& tier,
                const reprise_cache_item& item) const noexcept override {
      refused += tier.in_memory != 0 && item.turn == 1 ? 1 : 0;
      return tier.durable != 0 || item.turn > 1;
    }
    mutable std::atomic<int> refused = 0;
  } policy;
  const auto ram = std::make_shared<MemoryTier>("ram", 20 * kSample, false);
  const auto store = make_store({ram, std::make_shared<MemoryTier>("disk", 20 * kSample)}, policy);
  for (std::string name = "a"; name.size() <= 10; name += 'a') {
    BlobInfo page = info(name);
    page.turn = {1, name.size() < 10 ? 1U : 2U};
    REQUIRE(!store->put(page, content(page.key)).get());
  }
  CHECK(policy.refused == 2);
  CHECK(ram->snapshot().size() == 10);
}

TEST_CASE("ranks decide if an evictor names nothing, and for good once it has failed") {
  const int answer = GENERATE(0, 1, 2);
  Watcher policy;
  int asked = 0;
  policy.choose_victim = [&](const reprise_shortage& /*shortage*/) -> std::uint64_t {
    ++asked;
    if (answer == 2) throw Error("no idea");
    return answer;
  };
  OneTier tier(policy, 2);
  tier.fill({"a", "b", "a", "c", "d"});
  CHECK(tier.left_of({"a", "b", "c", "d"}) == Names{"c", "d"});
  CHECK(asked == (answer == 0 ? 2 : 1));
  CHECK(policy.news({"a", "b", "c", "d"}) ==
        (answer == 0 ? "+a, +b, hit a, evicted b, +c, evicted a, +d" : "+a, +b, hit a"));
}

TEST_CASE("after a restart an evictor is shown what is there, in order of last use") {
  Watcher policy;
  OneTier tier(policy, 10);
  const Names all = {"e", "c", "a", "d", "b"};
  tier.fill(all);
  policy.events.clear();
  tier.restart();
  const reprise_cache_item first = policy.events.at(0).item;
  CHECK((first.flags == REPRISE_ITEM_FOUND && first.last_used == 101 && first.conversation == 0));
  CHECK(policy.news(all) == "+e, +c, +a, +d, +b");
}

/// Random items in an index whose evictor names any at all, beside a plain list of what is there.
class Forest {
 public:
  explicit Forest(unsigned seed) : random_(seed) {
    policy_.choose_victim = [this](const reprise_shortage& shortage) -> std::uint64_t {
      std::vector<std::uint64_t> held;
      for (const auto& [name, blob] : there_) {
        if (!policy_.held.contains(id(name))) continue;
        held.push_back(id(name));
        is_free_wrong_ |= (shortage.is_free(&shortage, id(name)) != 0) == is_needed(name);
      }
      return random_() % 8 == 0 ? 0 : held.at(random_() % held.size());
    };
  }

  void step() {
    std::string name =
        there_.empty() ? "" : std::next(there_.begin(), random_() % there_.size())->first;
    if (const unsigned action = random_() % 20; name.empty() || action < 15) {
      if (random_() % 12 == 0) name.clear();
      if (!name.empty() && std::isupper(name.back()) != 0) name.pop_back();
      add(name + (name.empty() ? "ab"[random_() % 2] : "aaabWWP"[random_() % 7]));
    } else if (action < 19) {
      index_->use(key(name), ++now_, {});
    } else {
      restart();
    }
    REQUIRE((index_->count() == there_.size() && index_->bytes() <= kCapacity));
    REQUIRE((index_->fault().empty() && !policy_.was_misled && !is_free_wrong_));
  }

 private:
  static constexpr std::uint64_t kCapacity = 24 * kSample;
  static constexpr std::size_t kWindowPages = 2;

  static bool sees(const std::string& viewer, const std::string& window_page) {
    const std::string page = window_page.substr(0, window_page.size() - 1);
    // Points and window pages end where their parent does.
    const std::size_t depth = viewer.size() - (std::isupper(viewer.back()) != 0 ? 1 : 0);
    return viewer != page && viewer.starts_with(page) && depth - page.size() < kWindowPages;
  }
  bool is_needed(const std::string& name) const {
    const auto needs = [&](const std::string& other, bool has_window) {
      return (other.size() == name.size() + 1 && other.starts_with(name)) ||
             (has_window && name.back() == 'W' && sees(other, name));
    };
    return needs(incoming_, true) || std::ranges::any_of(there_, [&](const auto& other) {
             return needs(other.first, other.first.back() == 'P');
           });
  }

  void add(const std::string& name) {
    BlobInfo blob = info(name, name.back() == 'P' ? Kind::resume_point : Kind::page);
    blob.is_window_page = name.back() == 'W';
    blob.window = kWindowPages * 256;
    if (std::isupper(name.back()) != 0) blob.end -= 256;
    const IndexEntry entry{blob, kSample, ++now_};
    REQUIRE(index_->could_fit(blob.kind, kCapacity - (name.size() - 1) * kSample, blob.parent,
                              kCapacity));
    REQUIRE(!index_->could_fit(blob.kind, kCapacity - (name.size() - 1) * kSample + 1, blob.parent,
                               kCapacity));
    if (there_.contains(name) || name.size() > 12) return;
    incoming_ = name;
    while (const std::optional<Key> victim = index_->next_victim(kCapacity, now_, &entry)) {
      const auto gone =
          std::ranges::find(there_, *victim, [](auto& it) { return it.second.info.key; });
      CAPTURE(name, gone->first);
      REQUIRE(!is_needed(gone->first));
      there_.erase(gone);
      index_->erase(*victim);
    }
    index_->insert(there_[name] = entry);
  }

  void restart() {
    std::vector<IndexEntry> found;
    found.reserve(there_.size());
    for (const auto& [name, entry] : there_) found.push_back(entry);
    std::ranges::shuffle(found, random_);
    index_ = std::make_unique<Index>(policy_, TierStatus{});
    for (const IndexEntry& entry : found) index_->insert(entry);
  }

  std::mt19937 random_;
  Watcher policy_;
  std::unique_ptr<Index> index_ = std::make_unique<Index>(policy_, TierStatus{});
  std::map<std::string, IndexEntry> there_;
  std::string incoming_;
  double now_ = 0;
  bool is_free_wrong_ = false;
};

TEST_CASE("whatever an evictor names, nothing goes that something depends on") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Forest forest(seed);
    for (int step = 0; step < 400; ++step) {
      CAPTURE(seed, step);
      forest.step();
    }
  }
}

/// S3-FIFO over items of one size, with a count beside each entry of a queue.
class PlainS3Fifo {
 public:
  explicit PlainS3Fifo(std::size_t size) : size_(size) {}

  /// Returns whether it was a hit.
  bool read(int item) {
    for (auto* queue : {&small_, &main_}) {
      if (const auto found = std::ranges::find(*queue, item, &Entry::item); found != queue->end()) {
        found->count = std::min(found->count + 1, 3);
        return true;
      }
    }
    while (small_.size() + main_.size() == size_) {
      if (ghosts_.size() > size_ * 9 / 10) ghosts_.pop_front();
      small_.size() >= size_ / 10 ? evict_small() : evict_main();
    }
    (std::erase(ghosts_, item) > 0 ? main_ : small_).push_back({item, 0});
    return false;
  }

 private:
  struct Entry {
    int item;
    int count;
  };

  void evict_small() {
    while (!small_.empty()) {
      const Entry oldest = small_.front();
      small_.pop_front();
      if (oldest.count <= 1) return ghosts_.push_back(oldest.item);
      main_.push_back({oldest.item, 0});
    }
  }
  void evict_main() {
    for (; main_.front().count > 0; main_.pop_front()) {
      main_.push_back({main_.front().item, main_.front().count - 1});
    }
    main_.pop_front();
  }

  std::size_t size_;
  std::deque<Entry> small_, main_;
  std::deque<int> ghosts_;
};

TEST_CASE("on flat items the example hits exactly where S3-FIFO does") {
  PluginRegistry plugins({install_folder() / "plugins/s3fifo"}, {});
  const auto policy = open_policy(plugins, "s3fifo");
  const std::size_t size = GENERATE(10, 50, 200);
  Index index(*policy, {});
  PlainS3Fifo plain(size);
  std::mt19937 random(size);
  int hits = 0;
  for (int step = 0; step < 10'000; ++step) {
    const auto item = static_cast<int>(random() % (1 + random() % (1 + random() % (12 * size))));
    const IndexEntry entry{{key(std::to_string(item))}, kSample, 1.0 * step};
    const bool is_hit = index.use(entry.info.key, step, {}) != nullptr;
    if (is_hit != plain.read(item)) FAIL("they part at step " << step);
    hits += is_hit ? 1 : 0;
    if (is_hit) continue;
    while (const auto victim = index.next_victim(size * kSample, step, &entry))
      index.erase(*victim);
    index.insert(entry);
  }
  CHECK((hits > 2000 && hits < 8000 && index.fault().empty()));
}

}  // namespace
}  // namespace reprise::test
