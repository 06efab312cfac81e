// Each blob is one string, which expires a fixed time after its last use. So its time to live is
// also the record of that use, and there is no index that could disagree with the blobs.
#include <charconv>
#include <csignal>
#include <deque>
#include <numeric>
#include <reprise/tier.hpp>

#include "client.hpp"
#include "manifest.hpp"

namespace reprise::redis {
namespace {
using namespace sdk;

constexpr double kLifetimeSeconds = 30 * 86400;

double wall_clock() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// In milliseconds from now, so that the server's clock plays no part.
std::string time_to_live(double last_used) {
  return std::to_string(
      static_cast<std::int64_t>(1000 * std::max(1.0, last_used + kLifetimeSeconds - wall_clock())));
}

const redisReply& part(const redisReply& list, std::size_t index) {
  if (index >= list.elements) throw Failure("its server does not answer as Redis does");
  return *list.element[index];
}

std::uint64_t limit_of(BlobSink sink) { return std::min<std::uint64_t>(sink.limit(), INT64_MAX); }

/// The replies are a blob's length, its start, and its length again. False if it changed meanwhile.
bool take(std::span<const Reply> replies, BlobSink sink) {
  const redisReply& start = *replies[1];
  if (start.len == 0) return true;
  const bool is_whole = start.len <= limit_of(sink);
  const std::uint64_t whole = is_whole ? start.len : replies[0]->integer;
  if (!is_whole && (whole < start.len || replies[2]->integer != replies[0]->integer)) return false;
  const std::span<std::byte> room = sink.reserve(whole);
  std::copy_n(reinterpret_cast<const std::byte*>(start.str), room.size(), room.begin());
  return true;
}

class RedisBlobs : public Blobs {
 public:
  RedisBlobs(Host host, Address address)
      : client_(std::move(address), std::chrono::milliseconds(host.integer_option("timeout_ms"))),
        prefix_(host.option("prefix")),
        capacity_(host.integer_option("size")) {
    try {
      client_.run({{"PING"}});
    } catch (const Failure& failure) {
      fault_ = failure.what();
    }
  }

  TierTraits traits() override {
    return {.capacity = capacity_,
            .durable = true,
            .shared = true,
            .place = client_.address().shown(),
            .fault = fault_};
  }

  void put(const BlobKey& key, Bytes head, Bytes body, double now) override {
    std::string blob;
    blob.reserve(head.size() + body.size());
    for (const Bytes bytes : {head, body}) {
      if (!bytes.empty()) blob.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    client_.run({{"SET", name_of(key), blob, "PX", time_to_live(now)}});
  }

  void get(const BlobKey& key, BlobSink sink) override { get_each({&key, 1}, {&sink, 1}); }

  /// With no transaction, which a server that is full would refuse.
  void get_each(std::span<const BlobKey> keys, std::span<const BlobSink> sinks) override {
    std::vector<std::size_t> open(keys.size());
    std::iota(open.begin(), open.end(), 0);
    for (int attempt = 0; !open.empty(); ++attempt) {
      if (attempt == 100) throw Failure("a blob kept changing while it was read");
      std::deque<std::string> words;
      std::vector<Command> commands;
      for (const std::size_t i : open) {
        const std::string& name = words.emplace_back(name_of(keys[i]));
        const std::string& one_more = words.emplace_back(std::to_string(limit_of(sinks[i])));
        commands.insert(commands.end(),
                        {{"STRLEN", name}, {"GETRANGE", name, "0", one_more}, {"STRLEN", name}});
      }
      const std::vector<Reply> replies = client_.run(commands);
      std::vector<std::size_t> changed;
      for (std::size_t at = 0; at < open.size(); ++at) {
        if (!take(std::span(replies).subspan(3 * at, 3), sinks[open[at]]))
          changed.push_back(open[at]);
      }
      open = std::move(changed);
    }
  }

  bool contains(const BlobKey& key) override {
    return for_each({&key, 1}, "EXISTS")[0]->integer > 0;
  }
  void contains_each(std::span<const BlobKey> keys, std::uint8_t* found) override {
    for (const Reply& reply : for_each(keys, "EXISTS")) *found++ = reply->integer > 0 ? 1 : 0;
  }
  void touch(std::span<const BlobKey> keys, double now) override {
    for_each(keys, "PEXPIRE", time_to_live(now));
  }
  void remove(const BlobKey& key) override { for_each({&key, 1}, "DEL"); }

  void list(BlobVisitor visit) override {
    std::string pattern;
    for (const char letter : prefix_) pattern.append({'\\', letter});
    pattern += '*';
    std::string cursor = "0";
    do {
      const auto page = client_.run({{"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"}});
      cursor.assign(part(*page[0], 0).str, part(*page[0], 0).len);
      std::vector<BlobKey> keys;
      const redisReply& names = part(*page[0], 1);
      for (const redisReply* name : std::span(names.element, names.elements)) {
        if (const auto key = key_of({name->str, name->len})) keys.push_back(*key);
      }
      const auto lengths = for_each(keys, "STRLEN");
      const auto lives = for_each(keys, "PTTL");
      const double oldest = wall_clock() - kLifetimeSeconds;
      constexpr int kGone = -2;
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (lives[i]->integer == kGone) continue;
        visit(keys[i], lengths[i]->integer, oldest + static_cast<double>(lives[i]->integer) / 1000);
      }
    } while (cursor != "0");
  }

 private:
  std::string name_of(const BlobKey& key) const {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string name = prefix_;
    for (const std::uint8_t byte : key) name.append({kDigits[byte >> 4], kDigits[byte & 15]});
    return name;
  }

  /// Empty for a key that is not ours.
  std::optional<BlobKey> key_of(std::string_view name) const {
    BlobKey key{};
    if (name.size() != prefix_.size() + 2 * key.size()) return {};
    for (std::size_t i = 0; i < key.size(); ++i) {
      const char* digits = name.data() + prefix_.size() + 2 * i;
      std::from_chars(digits, digits + 2, key[i], 16);
    }
    return name_of(key) == name ? std::optional(key) : std::nullopt;
  }

  std::vector<Reply> for_each(std::span<const BlobKey> keys, const char* verb,
                              const std::string& argument = {}) {
    std::vector<std::string> names(keys.size());
    std::vector<Command> commands;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      commands.push_back({verb, names[i] = name_of(keys[i])});
      if (!argument.empty()) commands.back().push_back(argument);
    }
    return client_.run(commands);
  }

  Client client_;
  const std::string prefix_;
  const std::uint64_t capacity_;
  std::string fault_;
};

class Redis : public CacheTier {
  Manifest manifest() const override { return redis::manifest(); }

  std::unique_ptr<Blobs> open(Host host, const reprise_tier_needs& /*needs*/) const override {
    Address address = parse_url(host.option("url"));
    if (const std::string password = host.option("password"); !password.empty()) {
      if (!address.password.empty()) {
        throw Failure("both plugin.redis.url and plugin.redis.password give a password; keep one");
      }
      address.password = password;
    }
    // hiredis writes to its sockets plainly, and one that has been closed would end the process.
    if (const auto before = std::signal(SIGPIPE, SIG_IGN); before != SIG_DFL)
      std::signal(SIGPIPE, before);
    return std::make_unique<RedisBlobs>(host, std::move(address));
  }
};

}  // namespace
}  // namespace reprise::redis

REPRISE_PLUGIN(reprise::redis::Redis)
