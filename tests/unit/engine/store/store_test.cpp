// The store's logic, over tiers in memory.
#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "core/engine/store/index.hpp"
#include "core/engine/store/losses.hpp"
#include "core/engine/store/write_queue.hpp"
#include "core/lib/base/log.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/memory_tier.hpp"
#include "tests/unit/engine/store/samples.hpp"

namespace reprise::test {
namespace {

using Fault = MemoryTier::Fault;
using Names = std::vector<std::string>;

/// A disk, and a ram tier before it if that has a size. Time moves a little with each look.
struct Rig {
  explicit Rig(std::uint64_t disk_size, std::uint64_t ram_size = 0)
      : disk(std::make_shared<MemoryTier>("disk", disk_size)), ram_bytes(ram_size) {
    log::set_level(log::Level::error);
    options.clock = [this] { return static_cast<double>(++milliseconds) / 1000; };
    restart();
  }

  void restart() {
    store.reset();
    ram = std::make_shared<MemoryTier>("ram", ram_bytes, false);
    store = ram_bytes > 0 ? make_store({ram, disk}, policy, options)
                          : make_store({disk}, policy, options);
    store->flush();
  }

  void fill(const Names& names) const {
    for (const std::string& name : names) REQUIRE(put(*store, name).empty());
  }

  /// The order in which `names` go while one conversation grows.
  Names order_of_eviction(Names names) const {
    Names order;
    for (std::string page = "z"; put(*store, page).empty(); page += 'z') {
      std::erase_if(names, [&](const std::string& name) {
        if (!has(*store, name)) order.push_back(name);
        return !has(*store, name);
      });
    }
    return order;
  }

  LruPolicy policy;
  std::atomic<std::int64_t> milliseconds = 0;
  StoreOptions options;
  std::shared_ptr<MemoryTier> disk;
  std::shared_ptr<MemoryTier> ram;
  std::uint64_t ram_bytes;
  std::unique_ptr<Store> store;
};

TEST_CASE("every flipped bit and every cut is damage, and the copy is removed") {
  Rig rig(100 * kSample);
  REQUIRE(put(*rig.store, "a", Kind::page, false, 9).empty());
  const MemoryTier::Blobs sound = rig.disk->snapshot();
  const std::size_t size = sound.at(key("a")).bytes.size();
  for (std::size_t trial = 0; trial < size * 9 + 2; ++trial) {
    CAPTURE(trial);
    rig.disk->restore(sound);
    if (trial < size * 8) {
      rig.disk->flip_bit(key("a"), trial);
    } else if (trial != size * 9) {
      rig.disk->edit([&](auto& blobs) { blobs[key("a")].bytes.resize(trial - size * 8); });
    } else {
      REQUIRE(fetch(*rig.store, "a").payload);
      continue;
    }
    const Fetched fetched = fetch(*rig.store, "a");
    REQUIRE((!fetched.payload && fetched.loss.kind == Loss::Kind::damaged));
    REQUIRE(rig.disk->snapshot().empty());
  }
}

TEST_CASE("a slower tier covers for a faster one, and the fault is told") {
  Rig rig(10 * kSample, 10 * kSample);
  rig.fill({"a", "b"});
  CHECK(fetch(*rig.store, "a").tier == "ram");
  rig.ram->flip_bit(key("a"), 5000);
  const Fetched fetched = fetch(*rig.store, "a");
  CHECK(equal(fetched.payload, content(key("a"))));
  CHECK((fetched.tier == "disk" && fetched.level == 1 && fetched.loss.kind == Loss::Kind::damaged));

  rig.ram->fail(Fault::everything);
  CHECK(has(*rig.store, "b"));
  CHECK(fetch(*rig.store, "b").loss.kind == Loss::Kind::tier_failed);
  CHECK_THAT(put(*rig.store, "c"), ContainsSubstring("the ram tier failed: Input/output"));
  CHECK(gives(*rig.store, "c"));
}

TEST_CASE("leaves go first, then newest points, and records last") {
  Rig rig(8 * kSample);
  put(*rig.store, "r", Kind::record);
  rig.fill({"a", "aa"});
  put(*rig.store, "aaN", Kind::resume_point, true);
  put(*rig.store, "aP", Kind::resume_point);
  rig.fill({"b"});
  put(*rig.store, "bN", Kind::resume_point, true);
  put(*rig.store, "bP", Kind::resume_point, true);
  const Names all = {"r", "a", "aa", "aaN", "aP", "b", "bN", "bP"};

  SECTION("by the policy's rank") {
    CHECK(rig.order_of_eviction(all) == Names{"aP", "aaN", "aa", "a", "bN", "bP", "b"});
    const Loss loss = rig.store->loss(key("aa"));
    CHECK(loss.kind == Loss::Kind::evicted);
    CHECK_THAT(loss.detail,
               ContainsSubstring("disk tier") && ContainsSubstring("plugin.disk.size"));
  }
  SECTION("a second put changes the flag and writes nothing") {
    put(*rig.store, "bP", Kind::resume_point, false);
    CHECK(rig.store->status()[0].bytes_written == 8 * kSample);
    CHECK(rig.order_of_eviction(all) == Names{"aP", "bP", "aaN", "aa", "a", "bN", "b"});
  }
  SECTION("a use counts, also after a restart") {
    touch(*rig.store, "aaN");
    rig.restart();
    CHECK(rig.order_of_eviction(all) == Names{"aP", "bN", "bP", "b", "aaN", "aa", "a"});
  }
  SECTION("an idle conversation gives way to the optional points of one in use") {
    rig.milliseconds += 3'600'000;
    touch(*rig.store, "aP");
    touch(*rig.store, "aaN");
    CHECK(rig.order_of_eviction(all) == Names{"bN", "bP", "b", "aP", "aaN", "aa", "a"});
  }
}

TEST_CASE("two reads in progress do not evict each other from a full tier") {
  Rig rig(8 * kSample);
  for (const std::string old : {"c", "d", "e", "f"}) {
    rig.fill({old});
    put(*rig.store, old + "N", Kind::resume_point, true);
  }
  const Names pages = {"a", "b", "aa", "bb", "aaa", "bbb", "aaaa", "bbbb"};
  rig.fill(pages);
  for (const std::string& page : pages) CHECK(has(*rig.store, page));
}

TEST_CASE("records are replaced, and cannot keep pages out") {
  Rig rig(8 * kSample, 2 * kSample);
  put(*rig.store, "r", Kind::record);
  // The new one is too large for ram, where the old one must not stay.
  const Payload longer = content(key("r"), 3 * kSample, 1);
  CHECK(!rig.store->put(info("r", Kind::record), longer).get());
  CHECK(equal(fetch(*rig.store, "r").payload, longer));

  for (int i = 0; i < 20; ++i)
    CHECK(put(*rig.store, "r" + std::to_string(i), Kind::record).empty());
  rig.fill({"a", "aa", "aaa", "aaaa", "aaaaa", "aaaaaa"});
  CHECK((has(*rig.store, "r18") && has(*rig.store, "r19")));
}

TEST_CASE("the counts of records and of remembered losses are bounded") {
  const auto numbered = [](std::uint64_t number) {
    Key made{};
    std::memcpy(made.data(), &number, sizeof number);
    return made;
  };
  const LruPolicy policy;
  store::Index index(policy, {});
  store::Losses losses;
  for (std::uint64_t i = 0; i <= store::Index::kMostRecords; ++i) {
    if (i == store::Index::kMostRecords) CHECK(!index.next_victim(UINT64_MAX, 0));
    index.insert({{numbered(i), Kind::record}, 1, static_cast<double>(i)});
    losses.note(numbered(i), {Loss::Kind::evicted, "for room"});
  }
  CHECK(index.next_victim(UINT64_MAX, 0) == numbered(0));
  const auto before_last = [&](std::uint64_t count) {
    return losses.find(numbered(store::Index::kMostRecords - count)).kind;
  };
  CHECK(before_last(store::Losses::kRemembered - 1) == Loss::Kind::evicted);
  CHECK(before_last(2 * store::Losses::kRemembered) == Loss::Kind::unknown);
}

TEST_CASE("what cannot fit says so, and evicts nothing") {
  Rig rig(3 * kSample);
  rig.fill({"a", "aa", "b"});
  CHECK_THAT(put(*rig.store, "aaa", Kind::page, false, kSample),
             ContainsSubstring("too large") && ContainsSubstring("plugin.disk.size"));
  CHECK_THAT(put(*rig.store, "aaaa"), ContainsSubstring("plugin.disk.size"));
  CHECK_THAT(put(*rig.store, "cc"), ContainsSubstring("lacks the pages before it"));
  CHECK(rig.store->loss(key("aaaa")).kind == Loss::Kind::evicted);
  CHECK(rig.store->status()[0].blobs == 3);
  CHECK_THAT(put(*make_store({}, rig.policy), "a"), ContainsSubstring("use.tiers"));
}

TEST_CASE("each tier works on its own, and is filled from the others") {
  Rig rig(10 * kSample, 3 * kSample);
  rig.fill({"a", "aa", "aaa", "aaaa", "aaaaa", "b", "bb"});
  CHECK(rig.disk->snapshot().size() == 7);

  rig.restart();
  rig.fill({"aaaaaa"});
  CHECK(rig.ram->snapshot().empty());
  rig.fill({"bbb"});
  CHECK(fetch(*rig.store, "b").tier == "ram");

  rig.disk->restore({});
  rig.fill({"bbb", "bbbb"});
  rig.restart();
  for (const char* name : {"b", "bb", "bbb", "bbbb"}) CHECK(gives(*rig.store, name));
}

TEST_CASE("a tier that the policy closes is passed over") {
  struct DiskOnly : LruPolicy {
    bool admits(const reprise_policy_tier& tier,
                const reprise_cache_item& item) const noexcept override {
      return tier.durable && item.kind == REPRISE_ITEM_PAGE;
    }
  } policy;
  const Rig rig(10 * kSample, 10 * kSample);
  const auto store = make_store({rig.ram, rig.disk}, policy);
  CHECK(put(*store, "a").empty());
  CHECK(rig.ram->snapshot().empty());
  CHECK_THAT(put(*store, "aP", Kind::resume_point), ContainsSubstring("use.policy"));
}

TEST_CASE("the write budget holds for any hour, and only for durable tiers") {
  Rig rig(100 * kSample, 100 * kSample);
  rig.options.write_budget = 2 * kSample;
  rig.restart();
  rig.fill({"a"});
  rig.milliseconds += 1'800'000;
  rig.fill({"aa"});
  CHECK_THAT(put(*rig.store, "aaa"), ContainsSubstring("cache.write_budget"));
  CHECK_THAT(put(*rig.store, "aaaa"), ContainsSubstring("cache.write_budget"));
  CHECK(fetch(*rig.store, "aaaa").tier == "ram");
  rig.milliseconds += 1'900'000;
  rig.fill({"b"});
  CHECK_THAT(put(*rig.store, "c"), ContainsSubstring("cache.write_budget"));
  CHECK(rig.store->status()[1].bytes_written == 3 * kSample);
}

TEST_CASE("on a disk that something else has filled, new blobs take the place of old ones") {
  struct Crowded : MemoryTier {
    using MemoryTier::MemoryTier;
    void put(const Key& key, std::span<const std::byte> head, std::span<const std::byte> body,
             double now) override {
      fail(snapshot().size() < 2 ? Fault::none : Fault::full);
      MemoryTier::put(key, head, body, now);
    }
  };
  const LruPolicy policy;
  const auto store = make_store({std::make_shared<Crowded>("disk", 100 * kSample)}, policy);
  for (const char* name : {"a", "b", "bb"}) CHECK(put(*store, name).empty());
  CHECK_THAT(store->loss(key("a")).detail, ContainsSubstring("No space"));
  CHECK_THAT(put(*store, "bbb"), ContainsSubstring("No space"));
  CHECK(gives(*store, "bb"));
}

TEST_CASE("a slow tier holds up neither reads nor the caller, and payloads are let go") {
  Rig rig(100 * kSample);
  rig.options.queue_bytes = 2 * kSamplePayload;
  rig.restart();
  rig.fill({"a", "b"});
  CHECK(rig.store->has_room(1 << 30));
  rig.disk->hold_writes(true);
  const Payload payload = content(key("c"));
  const auto written = rig.store->put(info("c"), payload);
  CHECK((rig.store->has_room(kSamplePayload) && !rig.store->has_room(kSamplePayload + 1)));
  rig.store->remove(key("b"));
  CHECK((gives(*rig.store, "a") && has(*rig.store, "c") && gives(*rig.store, "c")));
  CHECK((!has(*rig.store, "b") && !fetch(*rig.store, "b").payload));
  rig.store->put(info("b"), content(key("b")));
  rig.disk->hold_writes(false);
  CHECK(!written.get());
  CHECK(payload.data.use_count() == 1);
  rig.restart();
  CHECK(gives(*rig.store, "b"));
}

TEST_CASE("memory keeps what a slower tier still lacks, however small it is") {
  Rig rig(100 * kSample, 2 * kSample);
  rig.options.queue_bytes = 2 * kSamplePayload;
  rig.restart();
  rig.disk->hold_writes(true);
  Names given;
  for (char name = 'a'; name <= 'z' && rig.store->has_room(kSamplePayload); ++name) {
    rig.store->put(info(given.emplace_back(1, name)), content(key({name})));
    while (!rig.ram->snapshot().contains(key({name}))) std::this_thread::yield();
  }
  CHECK(given.size() < 10);
  rig.disk->hold_writes(false);
  rig.restart();
  for (const std::string& name : given) CHECK(gives(*rig.store, name));
}

TEST_CASE("a tier that never answers is passed over in the end, and a record never waits") {
  Rig rig(1 << 30, 1 << 30);
  rig.disk->hold_writes(true);
  rig.store->put(info("a"), content(key("a")));
  const Key used = key("a");
  for (std::size_t i = 0; i < store::WriteQueue::kMostChanges; ++i) {
    rig.store->touch({&used, 1});
    if (i % 4096 == 0) rig.store->await(rig.store->mark());
  }
  CHECK_THAT(put(*rig.store, "b"), ContainsSubstring("the disk tier is too far behind"));
  CHECK(fetch(*rig.store, "b").tier == "ram");
  rig.disk->hold_writes(false);

  Rig alone(1 << 30);
  alone.options.queue_bytes = 1;
  alone.restart();
  alone.disk->hold_writes(true);
  alone.store->put(info("a"), content(key("a")));
  CHECK_THAT(put(*alone.store, "r", Kind::record, false, kRecordSlack),
             ContainsSubstring("too far behind"));
  alone.disk->hold_writes(false);
}

TEST_CASE("what is unused for the longest age goes, unless something in use needs it") {
  Rig rig(100 * kSample, 100 * kSample);
  rig.options.max_age = std::chrono::hours(1);
  rig.restart();
  rig.fill({"a", "aa", "ab", "b", "bb", "c"});
  put(*rig.store, "r", Kind::record);
  rig.milliseconds += 3'000'000;
  touch(*rig.store, "aa");
  touch(*make_store({rig.disk}, rig.policy, rig.options), "c");
  rig.milliseconds += 1'000'000;
  rig.store->flush();
  for (const char* name : {"a", "aa", "c"}) CHECK(has(*rig.store, name));
  for (const char* name : {"ab", "b", "bb", "r"}) CHECK(!has(*rig.store, name));
  CHECK_THAT(rig.store->loss(key("bb")).detail, ContainsSubstring("cache.max_age"));
}

/// Runs random operations beside a model that knows only what was put.
class Trial {
 public:
  Trial(unsigned seed, bool roomy, bool faulty)
      : random_(seed),
        roomy_(roomy),
        faulty_(faulty),
        rig_(roomy ? 1 << 30 : (5 + pick(40)) * kSample, pick(2) * (2 + pick(8)) * kSample) {}

  void step() {
    const std::size_t action = pick(20);
    if (action < 11 || known_.empty()) {
      add();
    } else if (action < 15) {
      touch(*rig_.store, any());
    } else if (action < 16) {
      remove(any());
    } else if (action < 17) {
      rig_.restart();
      explained_.clear();
    } else if (faulty_) {
      do_harm();
    }
    rig_.store->flush();
    check_answers();
    check_tiers();
  }

 private:
  struct Known {
    BlobInfo info;
    Payload payload;
  };

  std::size_t pick(std::size_t count) { return random_() % count; }
  std::string any() { return std::next(known_.begin(), pick(known_.size()))->first; }

  void add() {
    const Kind kind = std::array{Kind::page, Kind::page, Kind::resume_point, Kind::record}[pick(4)];
    std::string name = known_.empty() || pick(8) == 0 ? "" : any();
    if (!name.empty() && known_[name].info.kind != Kind::page) name.pop_back();
    if (kind == Kind::record) name.clear();
    name += static_cast<char>("aA0"[static_cast<int>(kind)] + pick(3));
    const bool is_record = kind == Kind::record;
    const Known blob{
        info(name, kind, kind == Kind::resume_point && pick(2) == 0),
        content(key(name), is_record ? pick(300) : key(name)[0] * 7, is_record ? pick(100) : 0)};
    const WriteFault fault = rig_.store->put(blob.info, blob.payload).get();
    if (roomy_ && !faulty_) REQUIRE(!fault);
    if (!fault) REQUIRE(equal(fetch_or_harmed(name, blob.payload), blob.payload));
    if (fault) REQUIRE(!fault->empty());
    // A record that failed to be written may be the old one or the new.
    if (fault && is_record) unsure_.insert(name);
    if (!fault) unsure_.erase(name);
    known_[name] = blob;
    explained_.insert(name);
  }

  std::optional<Payload> fetch_or_harmed(const std::string& name, const Payload& otherwise) {
    const Fetched fetched = fetch(*rig_.store, name);
    return faulty_ && fetched.loss.kind == Loss::Kind::damaged ? otherwise : fetched.payload;
  }

  void remove(const std::string& name) {
    if (known_[name].info.kind == Kind::page || faulty_) return;
    rig_.store->remove(key(name));
    REQUIRE(!has(*rig_.store, name));
    known_.erase(name);
  }

  void do_harm() {
    const Key victim = key(any());
    const Key other = key(any());
    rig_.disk->fail(pick(3) > 0 ? Fault::none : static_cast<Fault>(pick(4)));
    rig_.disk->edit([&, how = pick(20), where = random_()](MemoryTier::Blobs& blobs) {
      if (how == 0) blobs.clear();
      if (!blobs.contains(victim) || blobs[victim].bytes.empty()) return;
      std::vector<std::byte>& bytes = blobs[victim].bytes;
      if (how % 4 == 0) bytes[where % bytes.size()] ^= std::byte{4};
      if (how % 4 == 1) bytes.resize(where % bytes.size());
      if (how % 4 == 2 && blobs.contains(other)) std::swap(blobs[victim], blobs[other]);
      if (how % 4 == 3) blobs.erase(victim);
    });
  }

  /// A blob comes back as it was put, or this process can say why not.
  void check_answers() {
    for (int i = 0; i < 4 && !known_.empty(); ++i) {
      const std::string name = any();
      CAPTURE(name);
      const Fetched fetched = fetch(*rig_.store, name);
      if (fetched.payload) {
        REQUIRE((unsure_.contains(name) || equal(fetched.payload, known_[name].payload)));
        continue;
      }
      REQUIRE((faulty_ || !roomy_));
      if (!explained_.contains(name)) continue;
      REQUIRE(!fetched.loss.detail.empty());
      if (!faulty_) REQUIRE(fetched.loss.kind == Loss::Kind::evicted);
    }
  }

  void check_tiers() {
    for (const TierStatus& status : rig_.store->status()) {
      const MemoryTier::Blobs blobs = (status.durable ? rig_.disk : rig_.ram)->snapshot();
      std::uint64_t bytes = 0;
      for (const auto& [stored, blob] : blobs) bytes += blob.bytes.size();
      REQUIRE(bytes <= status.capacity);
      if (faulty_) continue;
      REQUIRE((status.bytes == bytes && status.blobs == blobs.size()));
      REQUIRE(std::ranges::none_of(known_, [&](const auto& known) {
        const BlobInfo& it = known.second.info;
        return blobs.contains(it.key) && it.parent && !blobs.contains(*it.parent);
      }));
    }
  }

  std::mt19937 random_;
  bool roomy_;
  bool faulty_;
  Rig rig_;
  std::map<std::string, Known> known_;
  std::set<std::string> explained_;
  std::set<std::string> unsure_;
};

TEST_CASE("random operations, restarts and faults keep the invariants") {
  for (unsigned seed = 0; seed < 48; ++seed) {
    Trial trial(seed, seed % 4 == 0, seed % 3 == 0);
    for (int step = 0; step < 250; ++step) {
      CAPTURE(seed, step);
      trial.step();
    }
  }
}

TEST_CASE("threads of two stores over one tier get right answers, and keep its size") {
  Rig rig(40 * kSample, 8 * kSample);
  rig.options.queue_bytes = 4 * kSample;
  const auto second = make_store({rig.disk}, rig.policy, rig.options);
  std::atomic<int> wrong = 0;
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) {
    threads.emplace_back([&, seed] {
      Store& store = seed % 2 == 0 ? *rig.store : *second;
      std::mt19937 random(seed);
      std::string name;
      for (int step = 0; step < 400; ++step) {
        if (name.size() > 5) name.clear();
        name += static_cast<char>('a' + random() % 3);
        if (const Fetched fetched = fetch(store, name); fetched.payload) {
          ++(equal(fetched.payload, content(key(name))) ? right : wrong);
          touch(store, name);
        }
        if (!has(store, name)) store.put(info(name), content(key(name)));
        if (random() % 40 == 0) store.remove(key(name));
        if (store.status().back().damaged + store.status().back().failures > 0) ++wrong;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  rig.store->flush();
  second->flush();
  CHECK((wrong == 0 && right > 0));
  CHECK(rig.disk->snapshot().size() <= 40);
}

}  // namespace
}  // namespace reprise::test
