// The real tiers and policies, and `reprise cache`.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "core/cli/cache_command.hpp"
#include "core/engine/config/sources.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/unit/engine/store/samples.hpp"

namespace reprise::test {
namespace {
namespace fs = std::filesystem;
using Action = CacheCommand::Action;
using Options = std::map<std::string, std::string>;

const fs::path& cache_home() {
  static const ScratchFolder folder;
  return folder.path();
}

PluginRegistry plugins_with(const Options& options) {
  setenv("XDG_CACHE_HOME", cache_home().c_str(), 1);
  log::set_level(log::Level::error);
  std::vector<Assignment> assignments;
  for (const auto& [name, value] : options) {
    assignments.push_back(parse_assignment("plugin." + name, value, "the test"));
  }
  return {{install_folder() / "lib/reprise/plugins"}, assignments};
}

std::string bytes_in(const fs::path& file) { return read_text_file(file, 1 << 20); }

struct Disk {
  explicit Disk(const std::string& size = "auto")
      : plugins(plugins_with({{"disk.path", folder.string()}, {"disk.size", size}})) {}

  std::unique_ptr<Store> open(const StoreOptions& options = {}) {
    auto store = open_store(plugins, {"disk"}, *policy, options);
    store->flush();
    return store;
  }
  void fill(const std::vector<std::string>& names, const StoreOptions& options = {}) {
    const auto store = open(options);
    for (const std::string& name : names) REQUIRE(put(*store, name).empty());
  }
  fs::path file(const std::string& name) const { return folder / (to_hex(key(name)) + ".blob"); }
  void overwrite(const std::string& name, std::size_t at, const std::string& bytes) const {
    scratch.write(file(name), bytes_in(file(name)).replace(at, bytes.size(), bytes));
  }
  void make_newer(const std::string& name) const {
    overwrite(name, 8, {"\x02\0\0\0\xfd\xff\xff\xff", 8});
  }
  std::ptrdiff_t files() const { return std::distance(fs::directory_iterator(folder), {}); }

  /// The exit status, and what was printed.
  std::pair<int, std::string> run(const CacheCommand& command) {
    const fs::path output = scratch.path() / "output";
    std::fflush(stdout);
    const int console = dup(STDOUT_FILENO);
    const int capture = creat(output.c_str(), 0600);
    dup2(capture, STDOUT_FILENO);
    close(capture);
    std::shared_ptr<void> restore(nullptr, [&](void*) {
      std::fflush(stdout);
      dup2(console, STDOUT_FILENO);
      close(console);
    });
    const int status = run_cache_command(plugins, {"ram", "disk"}, "lru", command);
    restore.reset();
    return {status, bytes_in(output)};
  }
  Json report(CacheCommand command) {
    command.json = true;
    return parse_json(run(command).second, "the report").at("tiers").at(0);
  }

  ScratchFolder scratch;
  fs::path folder = scratch.path() / "cache/pages";
  PluginRegistry plugins;
  std::unique_ptr<sdk::Rules> policy = open_policy(plugins, "lru");
};

TEST_CASE("ram holds what its size or the memory plan allows") {
  const std::string size = GENERATE("auto", "2000");
  PluginRegistry plugins = plugins_with({{"ram.size", size}});
  const auto policy = open_policy(plugins, "lru");
  const auto store = open_store(plugins, {"ram"}, *policy, {.memory_bytes = 3 * kSample});
  for (const char* name : {"a", "b", "c", "d"}) CHECK(put(*store, name).empty());
  CHECK((gives(*store, "d") && !has(*store, "a") && has(*store, "b") == (size == "auto")));
  CHECK((store->status()[0].in_memory && !store->status()[0].durable));
  CHECK_THROWS_WITH(open_store(plugins, {"ram", "ram"}, *policy, {}), ContainsSubstring("twice"));
  CHECK_THROWS_WITH(open_store(plugins, {"lru"}, *policy, {}), ContainsSubstring("disk, ram"));
  CHECK_THROWS_WITH(plugins_with({{"ram.size", "lots"}}), ContainsSubstring("plugin.ram.size"));
}

TEST_CASE("the disk's files are private, as documented, and outlive the store") {
  PluginRegistry defaults = plugins_with({});
  CHECK(inspect_tier(defaults, "disk")->traits().place == cache_home() / "reprise/pages");
  CHECK(fs::is_empty(cache_home()));

  Disk disk;
  const mode_t mask = umask(0);
  disk.fill({"a", "aa"});
  umask(mask);
  CHECK(fs::status(disk.folder).permissions() == fs::perms::owner_all);
  CHECK(fs::status(disk.folder.parent_path()).permissions() == fs::perms::owner_all);
  CHECK(fs::status(disk.file("a")).permissions() == static_cast<fs::perms>(0600));
  CHECK(disk.files() == 2);
  CHECK(gives(*disk.open(), "aa"));

  // Every later release must read format 1, so its bytes are pinned.
  const std::string bytes = bytes_in(disk.file("aa"));
  CHECK(to_hex(KeyBuilder("file").text(bytes).finish()) ==
        "2348f6e56f0735887092ae893de0bdc9d549e2018bc67aa012cd0df63be4922a");
}

TEST_CASE("a flipped bit, a cut and a swap are damage, found while serving or after a restart") {
  Disk disk;
  disk.fill({"a", "aa", "b"});
  auto store = disk.open();
  const int harm = GENERATE(range(0, 6));
  if (harm == 0) disk.overwrite("a", 8, "\x03");
  if (harm == 1) disk.overwrite("a", 100, "\x01");
  if (harm == 2) disk.overwrite("a", 900, {static_cast<char>(bytes_in(disk.file("a"))[900] ^ 1)});
  if (harm == 3) fs::resize_file(disk.file("a"), kSample - 1);
  if (harm == 4) fs::resize_file(disk.file("a"), 0);
  if (harm == 5)
    fs::copy_file(disk.file("b"), disk.file("a"), fs::copy_options::overwrite_existing);
  if (GENERATE(false, true)) store = disk.open();
  CAPTURE(harm);
  const Fetched fetched = fetch(*store, "a");
  CHECK((!fetched.payload && fetched.loss.kind == Loss::Kind::damaged));
  CHECK((!has(*store, "a") && store->status()[0].damaged == 1));
  CHECK(put(*store, "a").empty());
  CHECK((gives(*store, "a") && gives(*store, "aa")));
}

TEST_CASE("a disk that cannot be written is reported, and used once it can") {
  Disk disk;
  std::unique_ptr<Store> store;
  std::string fault;
  SECTION("no room for the file") {
    store = disk.open();
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit low{kSample / 2, limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &low);
    fault = put(*store, "a");
    setrlimit(RLIMIT_FSIZE, &limit);
    CHECK(disk.files() == 0);
  }
  SECTION("a file in the folder's place") {
    const fs::path obstacle = disk.scratch.write(GENERATE("cache", "cache/pages"), "mine");
    store = open_store(disk.plugins, {"disk"}, *disk.policy, {});
    CHECK(store->status()[0].failures > 0);
    fault = put(*store, "a");
    CHECK((!has(*store, "a") && fetch(*store, "a").loss.kind == Loss::Kind::tier_failed));
    CHECK(bytes_in(obstacle) == "mine");
    fs::remove(obstacle);
  }
  CHECK_THAT(fault,
             ContainsSubstring(disk.folder.string()) && ContainsSubstring("plugin.disk.path"));
  CHECK(store->loss(key("a")).kind == Loss::Kind::tier_failed);
  CHECK(put(*store, "a").empty());
  CHECK(gives(*store, "a"));
}

TEST_CASE("a folder that is deleted while serving is made again") {
  Disk disk;
  disk.fill({"a", "aa"});
  const auto store = disk.open();
  fs::remove_all(disk.folder.parent_path());
  CHECK(!has(*store, "aa"));
  CHECK_THAT(store->loss(key("aa")).detail, ContainsSubstring("deleted"));
  CHECK_THAT(put(*store, "aaa"), ContainsSubstring("deleted"));
  CHECK(put(*store, "a").empty());
  CHECK((gives(*store, "a") && store->status()[0].bytes == kSample));
}

TEST_CASE("only our own files are touched, and a newer format never") {
  Disk disk("2000");
  disk.fill({"a"});
  const auto store = disk.open();
  disk.make_newer("a");
  const std::string newer = bytes_in(disk.file("a"));
  const fs::path outside = disk.scratch.write("outside", "mine");
  for (const char* name : {"notes.txt", "short.blob", "inner/x.blob"}) {
    disk.scratch.write(disk.folder / name, "mine");
  }
  fs::create_symlink(outside, disk.file("l"));
  mkfifo(disk.file("p").c_str(), 0600);
  const fs::path abandoned = disk.scratch.write(disk.folder / ".reprise-draft-killed", "half");
  const fs::path busy = disk.scratch.write(disk.folder / ".reprise-draft-locked", "half");
  const int writer = open(busy.c_str(), O_RDONLY);
  flock(writer, LOCK_EX);

  for (const char* name : {"b", "c", "d"}) CHECK(put(*store, name).empty());
  CHECK((!fetch(*store, "a").payload && !has(*store, "a")));
  CHECK_THAT(put(*store, "a"), ContainsSubstring("newer release"));
  store->remove(key("a"));
  store->flush();
  CHECK_THAT(put(*disk.open(), "a", Kind::record), ContainsSubstring("newer release"));
  CHECK((!has(*store, "l") && !fetch(*store, "l").payload && !fetch(*store, "p").payload));
  CHECK(disk.report({Action::ls})["newer_format"]["blobs"] == 1);
  CHECK(disk.report({.action = Action::prune, .all = true})["selected"]["blobs"] == 2);
  CHECK((bytes_in(disk.file("a")) == newer && bytes_in(outside) == "mine"));
  CHECK((!fs::exists(abandoned) && disk.files() == 7));
  close(writer);
}

TEST_CASE("two servers share a folder's blobs and its size") {
  Disk disk("20000");
  const std::array stores = {disk.open(), disk.open()};
  for (int i = 0; i < 60; ++i) {
    const std::string root(1, static_cast<char>('A' + i));
    REQUIRE(put(*stores[i % 2], root).empty());
    REQUIRE(gives(*stores[1 - i % 2], root));
    REQUIRE(put(*stores[1 - i % 2], root + "x").empty());
    REQUIRE(disk.files() <= 21);
  }
  for (const auto& store : stores) store->flush();
  CHECK(disk.files() == 20);
  CHECK(disk.report({Action::ls})["orphaned"]["blobs"] == 0);
}

TEST_CASE("an automatic size is within the disk, and a small model does not shrink it") {
  Disk disk;
  const auto small = disk.open({.context_bytes = 1 << 20});
  const std::uint64_t before = small->status()[0].capacity;
  const std::uint64_t large = disk.open({.context_bytes = 300 << 20})->status()[0].capacity;
  if (fs::space(disk.folder).available > 2ULL << 30) {
    CHECK((before == 1 << 30 && large == 1200 << 20));
    CHECK(disk.open({.context_bytes = 1 << 20})->status()[0].capacity == large);
    put(*small, "a");
    small->flush();
    CHECK(small->status()[0].capacity == large);
  }
  CHECK(disk.open({.context_bytes = 1ULL << 56})->status()[0].capacity <
        fs::space(disk.folder).capacity);
}

TEST_CASE("reprise cache lists, verifies and prunes") {
  Disk disk;
  CHECK(disk.report({Action::ls})["models"].empty());
  disk.fill({"a", "aa", "b", "bb"}, {.clock = [] { return seconds_since_1970() - 3 * 86400; }});
  disk.fill({"ab", "c", "cc", "ccc"});
  const auto server = disk.open();
  put(*server, "abP", Kind::resume_point);
  const auto removed = [&](CacheCommand command) {
    command.action = Action::prune;
    return disk.report(command)["selected"]["blobs"].get<int>();
  };

  SECTION("ls") {
    Json models = disk.report({Action::ls})["models"];
    CHECK(models[1]["unused_seconds"] >= 3 * 86400);
    models[0].erase("unused_seconds");
    CHECK(
        models[0].dump() ==
        R"({"model":"model-a","owner":"default","pages":3,"resume_points":1,"records":0,"tokens":768,"bytes":4000})");
    CHECK_THAT(disk.run({Action::ls}).second, ContainsSubstring("3d  default  model-b"));
  }
  SECTION("damage and its orphans") {
    CHECK(disk.run({Action::verify}).first == 0);
    disk.overwrite("c", 500, "wrong");
    const auto [status, text] = disk.run({Action::verify});
    CHECK((status == 1 && disk.files() == 9));
    CHECK_THAT(text, ContainsSubstring(to_hex(key("c")) + ": its content fails its checksum"));
    Json pruned = disk.report({Action::prune});
    CHECK((pruned["damaged"]["blobs"] == 1 && pruned["orphaned"]["blobs"] == 2));
    CHECK((disk.run({Action::verify}).first == 0 && disk.files() == 6));
  }
  SECTION("by age") {
    CHECK(removed({.older_than = "4d"}) == 0);
    CHECK(removed({.older_than = "48h", .model = "model-b"}) == 2);
    CHECK(removed({.older_than = "2d"}) == 1);
    CHECK(gives(*server, "a"));
  }
  SECTION("by model and size") {
    CHECK(removed({.model = "model-x"}) == 0);
    CHECK(removed({.model = "model-c"}) == 3);
    CHECK(removed({.max_size = "3000"}) == 3);
    CHECK((gives(*server, "abP") && put(*server, "c").empty()));
  }
  SECTION("by owner, whose name leaves a long model's what room there is") {
    const std::string owner(kLongestOwner, 'o');
    for (const char* name : {"d", "dd"}) {
      BlobInfo theirs = info(name);
      theirs.model = std::string(300, 'm');
      theirs.owner = owner;
      CHECK(!server->put(theirs, content(theirs.key)).get());
    }
    const Json row = disk.report({Action::ls})["models"][0];
    CHECK((row["owner"] == owner && row["model"] == std::string(200 - kLongestOwner, 'm')));
    CHECK(removed({.owner = "nobody"}) == 0);
    CHECK(removed({.model = "model-a", .owner = owner}) == 0);
    CHECK(removed({.owner = owner}) == 2);
    CHECK(removed({.owner = "default"}) == 9);
  }
  SECTION("bad flags") {
    for (const char* age : {"", "7", "d", "soon", "-1d"}) {
      CHECK_THROWS_WITH(removed({.older_than = age}), ContainsSubstring("--older-than"));
    }
    CHECK_THROWS_WITH(removed({.max_size = "big"}), ContainsSubstring("--max-size"));
    CHECK_THROWS_WITH(removed({.all = true, .max_size = "1G"}), ContainsSubstring("--all"));
    CHECK(disk.files() == 9);
  }
}

/// The places of a conversation whose messages start at `starts`, the first being the system's.
std::vector<reprise_place> places_of(const std::vector<std::uint32_t>& starts,
                                     std::uint32_t last_user, std::uint32_t branch,
                                     std::uint32_t length) {
  std::map<std::uint32_t, std::int32_t> kinds;
  for (std::uint32_t at = 1024; at < length; at += 1024) kinds[at] = REPRISE_PLACE_WITHIN_MESSAGE;
  for (const std::uint32_t start : starts) kinds[start] = REPRISE_PLACE_MESSAGE_START;
  kinds[starts[1]] = REPRISE_PLACE_SYSTEM_END;
  kinds[last_user] = REPRISE_PLACE_LAST_USER_MESSAGE;
  kinds[branch] = REPRISE_PLACE_BRANCH;
  std::vector<reprise_place> places;
  for (const auto& [at, kind] : kinds) {
    const auto later = starts.end() - std::ranges::upper_bound(starts, at);
    if (at > 0)
      places.push_back({sizeof(reprise_place), kind, at, static_cast<std::uint32_t>(later)});
  }
  return places;
}

TEST_CASE("both policies bound what an edit reads, with points that they could still get") {
  PluginRegistry plugins = plugins_with({});
  const auto policy = open_policy(plugins, GENERATE("lru", "cost"));
  std::mt19937 random(GENERATE(range(0, 10)));
  const std::uint32_t branch = 1 + random() % 50;
  std::vector<std::uint32_t> starts = {0};
  std::set<std::uint32_t> kept;
  std::uint32_t length = 60 + random() % 5000;
  std::uint32_t last_user = length;
  for (std::uint32_t read = 0; starts.size() < 80; read = length) {
    for (std::size_t added = 1 + random() % 3; added > 0; --added) {
      if (random() % 10 == 0) last_user = length;
      starts.push_back(length);
      length += 1 + random() % (random() % 5 == 0 ? 6000 : 200);
    }
    const std::vector<reprise_place> places = places_of(starts, last_user, branch, length);
    std::vector<const reprise_place*> list(places.size());
    std::ranges::transform(places, list.begin(), [](const reprise_place& it) { return &it; });
    std::vector<std::uint8_t> wanted(places.size());
    policy->choose(list, wanted);
    std::set<std::uint32_t> now = {0};
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (wanted[i] != 0) now.insert(places[i].position);
    }
    REQUIRE(std::ranges::all_of(now, [&](auto at) { return at >= read || kept.contains(at); }));
    kept = now;
    REQUIRE((kept.contains(starts[1]) && kept.contains(last_user) && kept.contains(branch)));
    for (std::size_t k = 0; k < starts.size(); ++k) {
      const std::uint32_t back = starts[k] - *std::prev(kept.upper_bound(starts[k]));
      REQUIRE(back < (k + 8 >= starts.size() ? 1 : 2048));
    }
    REQUIRE(kept.size() <= 13 + length / 2048);
  }
}

TEST_CASE("cost weighs the reading saved against size and age, and lru only age") {
  PluginRegistry plugins = plugins_with({{"cost.half_life", "100"}});
  const auto cost = open_policy(plugins, "cost");
  const auto lru = open_policy(plugins, "lru");
  using CacheItem = reprise_cache_item;
  const CacheItem item{sizeof item, REPRISE_ITEM_PAGE, 256, 256, 0, 4000, 1.8e9};
  const auto with = [&](auto CacheItem::*field, double value) {
    CacheItem changed = item;
    changed.*field = value;
    return changed;
  };
  for (const CacheItem& better : {with(&CacheItem::bytes, 2000), with(&CacheItem::tokens, 512),
                                  with(&CacheItem::uses, 1), with(&CacheItem::end, 8704)}) {
    CHECK(cost->rank(better) - cost->rank(item) == Approx(1));
    CHECK(lru->rank(better) == lru->rank(item));
  }
  const CacheItem later = with(&CacheItem::last_used, item.last_used + 100);
  CHECK(cost->rank(later) - cost->rank(item) == Approx(1));
  CHECK(lru->rank(later) > lru->rank(item));
  CacheItem stored = with(&CacheItem::uses, 9);
  stored.key = 1;
  CHECK(cost->rank(stored) == cost->rank(item));
  CHECK(std::isfinite(cost->rank({sizeof item})));
}

}  // namespace
}  // namespace reprise::test
