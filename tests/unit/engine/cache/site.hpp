// A server that can be restarted over its tiers, and a client that talks to it.
#pragma once

#include <memory>
#include <optional>
#include <random>

#include "tests/support/memory_tier.hpp"
#include "tests/unit/engine/scheduler/rig.hpp"

namespace reprise::test {

using namespace std::chrono_literals;

inline constexpr std::size_t kStateBytes = 2000;
inline constexpr std::size_t kPageBytes = 8 * cache::kPageTokens;

inline std::string prose(std::size_t length, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string text(length, ' ');
  for (char& letter : text) letter = static_cast<char>('a' + random() % 26);
  return text;
}

inline Conversation opening(unsigned seed, std::size_t length = 300) {
  return {{{Role::system, prose(200, 0)}, {Role::user, prose(length, seed * 1000)}}};
}

/// The tokens of a conversation's last message, with its marks and the reply's header.
inline std::size_t last_message_tokens(const Conversation& talk) {
  return talk.messages.back().content.size() + 3;
}

/// Change the public fields, then `start` or `restart`.
struct Site {
  explicit Site(bool hybrid, std::uint32_t model_window = 0) : window(model_window) {
    capacity.context = 16384;
    capacity.pool_tokens = 65536;
    capacity.step_tokens = 256;
    capacity.state_bytes = hybrid ? kStateBytes : 0;
    capacity.state_slots = hybrid ? 3 : 0;
    log::set_level(log::Level::error);
  }

  void start() {
    std::vector<std::shared_ptr<Tier>> tiers;
    if (ram_bytes > 0) tiers.push_back(ram = std::make_shared<MemoryTier>("ram", ram_bytes, false));
    if (disk) tiers.push_back(disk);
    store = make_store(tiers, *policy, store_options);
    options.store = store.get();
    options.policy = policy;
    rig = std::make_unique<Rig>(with_window(capacity, window, slots, spare_window_tokens), layout,
                                slots, options);
  }

  void restart() {
    rig->drain();
    rig->cache.close();
    stop();
    start();
  }

  /// The engine gets no chance to write anything more.
  void crash() {
    stop();
    start();
  }

  void stop() {
    rig.reset();
    store.reset();
  }

  void wait(std::chrono::milliseconds time) {
    rig->now += time;
    rig->step();
    rig->drain();
  }

  /// Checks the reply against a cold run, and the report against the tokens that the model was
  /// given.
  Reply run(const Request& request) {
    const std::size_t before = rig->runner.tokens_fed;
    Reply reply = rig->run(request);
    REQUIRE(reply.failure.empty());
    REQUIRE(cold_reply(request).starts_with(reply.text));
    REQUIRE(reply.end.reply_tokens > 0);
    REQUIRE(rig->runner.tokens_fed - before == reply.read() + reply.end.reply_tokens - 1);
    REQUIRE(reply.reused() + reply.read() == request.prompt.size());
    return reply;
  }

  /// Runs a turn, and adds its reply and another question to the conversation.
  Reply turn(Conversation& talk, std::size_t next_length = 20) {
    Reply reply = run(chat(talk, 6));
    talk.messages.push_back({Role::assistant, reply.text});
    talk.messages.push_back({Role::user, prose(next_length, ++questions)});
    return reply;
  }

  /// An appended turn, which must read only its new message, and the reply's last token and end.
  Reply append(Conversation& talk, std::size_t next_length = 20) {
    const std::size_t allowed = last_message_tokens(talk) + 2;
    Reply reply = turn(talk, next_length);
    CAPTURE(reply.miss(), reply.detail(), talk.messages.size());
    REQUIRE(reply.read() <= allowed);
    return reply;
  }

  Key page_of(const Conversation& talk, std::size_t index) const {
    return chain_of(chat(talk).prompt).pages()[index];
  }
  cache::PageChain chain_of(std::span<const Token> tokens) const {
    return cache::PageChain(cache::root_key(options.identity), tokens);
  }
  /// How many resume points along the conversation the disk has.
  std::size_t points_on_disk(const Conversation& talk) {
    store->flush();
    const cache::PageChain chain = chain_of(chat(talk).prompt);
    std::vector<Key> keys;
    for (std::uint32_t at = 1; at <= chain.length(); ++at) keys.push_back(chain.point(at));
    const std::vector<bool> found = disk->contains(keys);
    return std::count(found.begin(), found.end(), true);
  }

  Capacity capacity = kRoomy;
  std::uint32_t window;
  std::uint64_t spare_window_tokens = 0;
  std::uint32_t slots = 3;
  Layout layout = Layout::shared_pages;
  CacheOptions options{.identity = {"tiny", {1}, "f16", "exact"}};
  StoreOptions store_options;
  std::uint64_t ram_bytes = 0;
  std::shared_ptr<MemoryTier> disk = std::make_shared<MemoryTier>("disk", 1 << 30);
  const sdk::Rules* policy = &lru;

  static inline const LruPolicy lru;
  std::shared_ptr<MemoryTier> ram;
  std::unique_ptr<Store> store;
  std::unique_ptr<Rig> rig;
  unsigned questions = 0;
};

}  // namespace reprise::test
