// When something goes wrong, the answer stays right and the reply says what happened.
#include <future>

#include "core/engine/cache/conversations.hpp"
#include "core/engine/store/blob.hpp"
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

std::string explained(const Reply& reply) { return reply.miss() + ": " + reply.detail(); }

std::string warning(const Reply& reply) {
  REQUIRE(reply.end.report.warnings.size() == 1);
  return reply.end.report.warnings[0];
}

Payload payload_of(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return {{owner, owner->data()}, owner->size()};
}

TEST_CASE("after a restart every miss still has its reason") {
  Site site(GENERATE(false, true));
  site.start();
  Conversation talk = opening(1);
  talk.tools = {"ls", "cat"};
  for (int count = 0; count < 3; ++count) site.turn(talk, 200);
  const auto outcome = [&] {
    site.restart();
    return explained(site.turn(talk));
  };
  SECTION("none") { CHECK(outcome() == "none: "); }
  SECTION("another conversation") {
    talk = opening(2);
    CHECK_THAT(outcome(), ContainsSubstring("new_conversation"));
  }
  SECTION("an edit") {
    talk.messages[3].content[150] ^= 1;
    CHECK(outcome() ==
          "history_edited: message 3 (user) differs at byte 128, or up to 63 bytes later");
  }
  SECTION("an addition to the opening") {
    talk.messages[1].content += "!";
    CHECK(outcome() == "history_edited: message 1 (user) differs at byte 300");
  }
  SECTION("tools") {
    talk.tools.pop_back();
    CHECK_THAT(outcome(), ContainsSubstring("tools_changed: the list went from 2 to 1 tools"));
  }
  SECTION("other weights under the same name, and the old ones back") {
    const Conversation before = talk;
    site.options.identity.weights = {2};
    CHECK_THAT(outcome(), ContainsSubstring("other_model") &&
                              ContainsSubstring("the weights of \"tiny\" have changed"));
    CHECK(site.append(talk).miss() == "none");
    site.options.identity.weights = {1};
    site.restart();
    CHECK(site.run(chat(before)).read() == last_message_tokens(before) + 2);
  }
  SECTION("another KV layout") {
    site.options.identity.kv_layout = "q8";
    CHECK_THAT(outcome(), ContainsSubstring("(use.kv) was \"f16\" and is \"q8\""));
  }
  SECTION("other numerics") {
    site.options.identity.numerics = "fast";
    CHECK_THAT(outcome(), ContainsSubstring("numerics were \"exact\" and are \"fast\""));
  }
  SECTION("a pruned page") {
    site.restart();
    site.disk->remove(site.page_of(talk, 3));
    CHECK_THAT(outcome(), ContainsSubstring("evicted") && ContainsSubstring("plugin.disk.size"));
  }
  SECTION("a tier that fails") {
    site.restart();
    site.disk->fail(MemoryTier::Fault::everything);
    CHECK_THAT(outcome(), ContainsSubstring("tier_failed") && ContainsSubstring("Input/output"));
  }
}

TEST_CASE("a stored print that overstates its size claims no more than the other text has") {
  for (std::size_t length = 1; length < 200; ++length) {
    const std::string text(length, 'a');
    Fingerprint print = Fingerprint::of(text);
    print.text.reset();
    print.size = print.blocks.size() * Fingerprint::kBlock;
    CHECK(print.overlap(text).common <= length);
  }
}

TEST_CASE("a damaged blob costs what depends on it, once") {
  const bool hybrid = GENERATE(false, true);
  Site site(hybrid);
  site.start();
  Conversation talk = opening(1, 1000);
  const std::uint32_t input_end = site.turn(talk).end.prompt_tokens - 1;
  site.restart();
  const Key page = site.page_of(talk, 5);
  std::size_t reused = hybrid ? 202 : 640;
  SECTION("a page") { site.disk->flip_bit(page, 4321); }
  SECTION("a page that is whole but of the wrong size") {
    site.store->remove(page);
    site.store->put({page}, payload_of(std::vector<std::byte>(GENERATE(1, kPageBytes + 1))));
  }
  SECTION("the newest resume point") {
    site.disk->flip_bit(site.chain_of(chat(talk).prompt).point(input_end + 6), 999);
    reused = input_end;
  }
  SECTION("everything") {
    for (const auto& [key, blob] : site.disk->snapshot())
      site.disk->flip_bit(key, 8 * blob.bytes.size() - 1);
    reused = 0;
  }
  const Reply reply = site.turn(talk);
  CHECK(reply.reused() == reused);
  CHECK(reply.miss() == "damaged");
  CHECK_THAT(reply.detail(), ContainsSubstring("disk"));
  site.restart();
  CHECK(site.append(talk).miss() == "none");
}

TEST_CASE("a damaged copy in a faster tier costs nothing but a warning") {
  Site site(GENERATE(false, true));
  site.options.resident_tokens = 0;
  site.ram_bytes = 1 << 20;
  site.start();
  Conversation talk = opening(1);
  site.turn(talk);
  site.ram->flip_bit(site.page_of(talk, 1), 4321);
  CHECK_THAT(warning(site.append(talk)), ContainsSubstring("the disk tier had a sound copy"));
}

TEST_CASE("the reply that cannot be kept warns, and the next says why it missed") {
  const bool hybrid = GENERATE(false, true);
  Site site(hybrid);
  site.options.resident_tokens = 1000;
  std::string cause;
  std::string reason = "evicted";
  SECTION("no tier") {
    site.disk = nullptr;
    cause = "use.tiers";
  }
  SECTION("too large for the tier") {
    site.disk = std::make_shared<MemoryTier>("disk", 10 * kPageBytes);
    cause = "plugin.disk.size";
  }
  SECTION("a full or read-only disk") {
    const bool full = GENERATE(false, true);
    site.disk->fail(full ? MemoryTier::Fault::full : MemoryTier::Fault::writes);
    cause = full ? "No space left" : "Read-only";
    reason = "tier_failed";
  }
  site.start();
  Conversation talk = opening(1, 2000);
  CHECK_THAT(warning(site.turn(talk)), ContainsSubstring(cause));
  const Reply next = site.turn(talk);
  CHECK(next.miss() == reason);
  CHECK_THAT(next.detail(), ContainsSubstring(cause));
  CHECK(site.rig->cache.status().recent_misses.at(0).detail == next.detail());
}

TEST_CASE("without room for a recurrent state or a tier, a hybrid model's reply warns") {
  Site site(true);
  site.disk = nullptr;
  const bool fits = GENERATE(false, true);
  site.options.resident_state_bytes = fits ? kStateBytes + kPageBytes : 0;
  site.start();
  Conversation talk = opening(1);
  CHECK(site.turn(talk).end.report.warnings.size() == (fits ? 0 : 1));
  CHECK(site.turn(talk).miss() == (fits ? "none" : "evicted"));
}

TEST_CASE("what a tier lost or refused is written again while it is resident") {
  Site site(GENERATE(false, true));
  site.start();
  Conversation talk = opening(1);
  const bool deleted = GENERATE(false, true);
  if (!deleted) site.disk->fail(MemoryTier::Fault::writes);
  site.turn(talk);
  site.disk->fail(MemoryTier::Fault::none);
  site.disk->restore({});
  CHECK(site.append(talk).end.report.warnings.size() == (deleted ? 1 : 0));
  site.restart();
  CHECK(site.append(talk).miss() == "none");
}

TEST_CASE("resume points are removed only after their successors are written") {
  Site site(GENERATE(false, true));
  site.options.persist_every = 0s;
  site.start();
  Conversation talk = opening(1);
  const std::size_t saved = site.turn(talk).end.prompt_tokens + 5;
  site.disk->fail(MemoryTier::Fault::writes);
  for (int count = 0; count < 12; ++count) site.append(talk);
  site.disk->fail(MemoryTier::Fault::none);
  site.crash();
  CHECK(site.turn(talk).reused() == saved);
}

TEST_CASE("a tier that hangs holds up no decoding, and a reply's end for a bounded time") {
  Site site(GENERATE(false, true));
  site.store_options.queue_bytes = kPageBytes;
  site.options.resident_tokens = 0;
  site.start();
  site.disk->hold_writes(true);
  Rig& rig = *site.rig;
  const Request request = raw(prose(900, 1), 300);
  const Reply& reply = rig.add(request);
  rig.step_until([&] { return reply.text.size() == 300; });
  rig.step(10);
  CHECK_FALSE(reply.over);
  rig.now += 2s;
  rig.step();
  CHECK(reply.over);
  CHECK(rig.runner.sequences() == 1);
  site.disk->hold_writes(false);
  rig.drain();
  CHECK(rig.runner.sequences() == 0);
  CHECK(site.run(raw(prose(900, 1) + reply.text + "?")).read() == 2);
}

/// Its reads wait for the test.
struct SlowTier : MemoryTier {
  using MemoryTier::MemoryTier;
  std::optional<Prefix> get(const Key& key, std::uint64_t limit) override {
    if (key == slow_key && limit > store::kBlobHeaderBytes) gate.wait();
    return MemoryTier::get(key, limit);
  }
  Key slow_key{};
  std::promise<void> open;
  std::shared_future<void> gate = open.get_future().share();
};

TEST_CASE("a slow restore holds up no other request, and a cancel keeps its progress") {
  Site site(GENERATE(false, true));
  Conversation talk = opening(1, 2000);
  const auto tier = std::make_shared<SlowTier>("disk", 1 << 30);
  site.disk = tier;
  site.start();
  site.turn(talk);
  site.restart();
  site.store->flush();
  const Request request = chat(talk);
  const std::uint32_t end = request.boundaries.end()[-2] - 2;
  tier->slow_key = site.chain_of(request.prompt).point(end);
  Rig& rig = *site.rig;
  const Reply& slow = rig.add(request);
  rig.step_until([&] { return rig.runner.tokens_imported == cache::page_start(end); });
  const Reply& other = rig.add(raw("another", 50));
  rig.step_until([&] { return other.over; });
  *slow.cancel = true;
  rig.step();
  CHECK(slow.over);
  tier->open.set_value();
  const Reply retry = site.append(talk);
  CHECK(rig.runner.tokens_imported == retry.reused());
}

TEST_CASE("state that gave logits which are not finite is taken back from the tiers") {
  Site site(GENERATE(false, true));
  site.options.persist_every = 0s;
  site.start();
  site.rig->runner.edit_logits = [](auto history, auto logits) {
    if (history.size() > 505) logits[0] = std::numeric_limits<float>::quiet_NaN();
  };
  CHECK_FALSE(site.rig->run(chat(opening(1), 9)).failure.empty());
  site.restart();
  CHECK(site.disk->snapshot().empty());
}

TEST_CASE("a stored summary holds no text, and any bytes in its place are harmless") {
  Site site(false);
  site.start();
  Conversation talk = opening(1);
  talk.tools = {"a secret tool"};
  site.turn(talk);
  const Request request = chat(talk);
  const Key key = cache::summary_keys(request.prompt, request.outline.get(), {}).front();
  const Payload stored = site.store->fetch(key).get().payload.value_or(Payload{});
  const std::vector<std::byte> sound(stored.bytes().begin(), stored.bytes().end());
  REQUIRE(cache::parse_summaries(sound, request.outline.get()).size() == 1);
  for (const std::string& text : {talk.tools[0], talk.messages[1].content.substr(0, 8)}) {
    const auto spelling = std::as_bytes(std::span(text));
    CHECK(std::search(sound.begin(), sound.end(), spelling.begin(), spelling.end()) == sound.end());
  }

  std::mt19937 random(1);
  std::size_t refused = 0;
  for (int count = 0; count < 300; ++count) {
    std::vector<std::byte> bytes = sound;
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    if (count % 10 == 0) bytes.resize(1 + random() % bytes.size());
    site.store->put({key, BlobInfo::Kind::record}, payload_of(bytes));
    site.crash();
    refused += site.run(request).end.report.warnings.size();
  }
  CHECK(refused > 30);
}

// A cache folder of any release must stay warm, and keep its reasons.
TEST_CASE("summaries keep their keys and their stored form") {
  Conversation talk = opening(1);
  talk.tools = {"ls"};
  talk.template_variables = "{}";
  talk.messages.push_back({Role::assistant, "So", "Hm", {{"id", "ls", "{}"}}});
  talk.messages.push_back({Role::tool, "a b", "", {}, "id", "ls"});
  std::vector<std::byte> bytes;
  for (const Request& request : {chat(talk), raw(prose(100, 1))}) {
    const std::vector<Key> keys =
        cache::summary_keys(request.prompt, request.outline.get(), Partition("owner"));
    cache::ConversationSummary summary = cache::ConversationSummary::of(
        {"tiny", {1}, "f16", "exact"}, {request.prompt, keys, request.outline, request.boundaries},
        request.prompt, "Yes");
    summary.resume_points = {{30, {2}}};
    summary.branches = {7};
    summary.superseded = {{3}};
    summary.written = {{4}};
    cache::append_summary(bytes, summary);
  }
  CHECK(to_hex(KeyBuilder("test").bytes(bytes).finish()) ==
        "d34d5aa07a1ba12616cb80c24e706e9393566cd9be34f97edccfe56cb630bbe0");
}

TEST_CASE("the engine writes in idle time and when it stops") {
  Site site(GENERATE(false, true));
  const bool stops = GENERATE(false, true);
  site.options.persist_every = stops ? 1h : 20ms;
  site.start();
  Conversation talk = opening(1);
  FakeRunner runner(site.capacity);
  auto engine = std::make_unique<Engine>(runner, ascii_text(),
                                         Engine::Options{.cache = with_explainer(site.options)});
  const Pending pending;
  Request request = chat(talk);
  request.report.replayed = 7;
  engine->submit(request, pending.sink());
  const Reply& reply = pending.wait();
  CHECK(reply.end.tokens == encode(reply.text));
  CHECK(reply.end.report.replayed == 7);
  CHECK(engine->status().read == request.prompt.size());
  CHECK(engine->status().recent_misses.size() == 1);
  talk.messages.push_back({Role::assistant, reply.text});
  talk.messages.push_back({Role::user, "and?"});
  if (stops) engine.reset();
  for (int tries = 0; tries < 1000 && site.points_on_disk(talk) < 3; ++tries) {
    std::this_thread::sleep_for(10ms);
  }
  CHECK(site.append(talk).end.report.source == "disk");
}

}  // namespace
}  // namespace reprise::test
