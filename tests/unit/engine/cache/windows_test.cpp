// What is particular to a model with window pages. model_test.cpp holds it to the usual promises.
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

constexpr std::uint32_t kWindow = 300;
constexpr std::size_t kWindowPageBytes = 24 * cache::kPageTokens;
/// A window starts within a page.
constexpr std::size_t kMostFetched = kWindow + cache::kPageTokens;

/// Returns a conversation of about 5,000 tokens whose last turn has been answered.
Conversation long_talk(Site& site, unsigned seed = 1) {
  Conversation talk = opening(seed, 1000);
  site.turn(talk, 1000);
  for (int turn = 0; turn < 4; ++turn) site.append(talk, turn < 3 ? 1000 : 20);
  return talk;
}

/// Changes the middle of the second question, and returns how many tokens stay the same.
std::size_t edit_early(Conversation& talk) {
  const std::vector<Token> before = chat(talk).prompt;
  talk.messages[3].content[700] = '~';
  return common_prefix(before, chat(talk).prompt);
}

TEST_CASE("a sequence holds its window and its places, however long it grows") {
  Site site(false, kWindow);
  site.spare_window_tokens = 16384;
  if (GENERATE(false, true)) site.disk = nullptr;
  site.start();
  std::size_t most = 0;
  site.rig->runner.before_step = [&] { most = std::max(most, site.rig->runner.window_tokens()); };
  site.run(raw(prose(12000, 1), 600));
  // Its own window, and that of the input's end.
  CHECK(most <= 2 * cache::window_room(kWindow, 16) + site.capacity.step_tokens);
  CHECK(site.rig->cache.status().window_bytes >= 24 * kWindow);
  CHECK(site.rig->cache.status().window_bytes <= 24 * most);
}

TEST_CASE("appends fetch nothing, and a restart or an early edit fetches one window") {
  Site site(false, kWindow);
  site.start();
  Conversation talk = long_talk(site);
  CHECK(site.rig->runner.window_tokens_imported == 0);

  site.restart();
  CHECK(site.append(talk).end.report.source == "disk");
  const FakeRunner& runner = site.rig->runner;
  CHECK(runner.tokens_imported > 5000);
  CHECK(runner.window_tokens_imported >= kWindow - 1);
  CHECK(runner.window_tokens_imported < kMostFetched);

  const std::size_t pages = runner.tokens_imported;
  const std::size_t windows = runner.window_tokens_imported;
  const std::size_t common = edit_early(talk);
  const Reply reply = site.turn(talk);
  CHECK(reply.reused() == common);
  CHECK(reply.miss() == "history_edited");
  CHECK(runner.tokens_imported == pages);
  CHECK(runner.window_tokens_imported - windows >= kWindow - 1);
  CHECK(runner.window_tokens_imported - windows < kMostFetched + cache::kPageTokens);
}

TEST_CASE("without a tier, the likely places resume as on a dense model") {
  Site site(false, kWindow);
  site.disk = nullptr;
  site.spare_window_tokens = 4000;
  site.start();
  Conversation talk = opening(1, 2000);
  talk.messages[0].content = prose(1000, 7);
  site.turn(talk, 900);
  const Request long_reply = chat(talk, 800);
  const Reply first = site.run(long_reply);
  const std::vector<std::uint32_t>& starts = long_reply.boundaries;

  SECTION("a small step back") {
    std::vector<Token> tokens = long_reply.prompt;
    tokens.insert(tokens.end(), first.end.tokens.begin(), first.end.tokens.end() - 100);
    Request request = raw("");
    (request.prompt = tokens).push_back(kEnd);
    CHECK(site.run(request).read() == 1);
  }
  SECTION("a history that leaves the reply's start out") {
    talk.messages.push_back({Role::assistant, "~" + first.text.substr(700)});
    talk.messages.push_back({Role::user, "and?"});
    CHECK(site.run(chat(talk)).reused() == long_reply.prompt.size());
  }
  SECTION("another last question") {
    talk.messages.back().content = "~";
    CHECK(site.run(chat(talk)).reused() == starts[3] + 1);
  }
  SECTION("another conversation with the same preamble") {
    talk.messages.resize(2);
    talk.messages[1].content = "~";
    CHECK(site.run(chat(talk)).reused() == starts[1] + 1);
  }
  SECTION("anywhere else goes back to a place, says why, and is a place the next time") {
    talk.messages[1].content[1500] = '~';
    const Reply reply = site.run(chat(talk));
    CHECK(reply.reused() >= starts[1]);
    CHECK(reply.reused() < starts[1] + 2 * cache::kPageTokens);
    CHECK_THAT(reply.detail(), ContainsSubstring("window") && ContainsSubstring("use.tiers"));
    talk.messages[1].content[1500] = '^';
    CHECK(site.run(chat(talk)).reused() == starts[1] + 1501);
  }
}

TEST_CASE("a reply that is cut back by more than a window still has the one at its end") {
  Site site(false, kWindow);
  site.disk = nullptr;
  site.start();
  Request request = raw(prose(500, 1), 2000);
  const std::string text = cold_reply(request);
  request.stop = {text.substr(900, 1000)};
  REQUIRE(site.rig->run(request).text == text.substr(0, 900));
  CHECK(site.run(raw(prose(500, 1) + text.substr(0, 900) + "~")).read() == 1);
}

TEST_CASE("a window page that is lost costs only the places that see it") {
  Site site(false, kWindow);
  site.start();
  Conversation talk = long_talk(site);
  site.restart();
  const std::size_t last = chat(talk).prompt.size() / cache::kPageTokens - 2;
  const bool is_early = GENERATE(false, true);
  const bool is_damaged = GENERATE(false, true);
  const Key key = cache::window_key(site.page_of(talk, is_early ? 5 : last));
  if (is_damaged) {
    site.disk->flip_bit(key, 5000);
  } else {
    site.disk->remove(key);
  }
  if (!is_early) {
    const Reply reply = site.turn(talk);
    CHECK(reply.reused() == last * cache::kPageTokens);
    CHECK(reply.miss() == (is_damaged ? "damaged" : "evicted"));
    CHECK_THAT(reply.detail(), ContainsSubstring("window page"));
    site.restart();
  }
  site.append(talk);
}

TEST_CASE("a full tier drops early window pages, and keeps those of resume points") {
  Site site(false, kWindow);
  // All the pages of three conversations, but not even the window pages of one.
  site.disk =
      std::make_shared<MemoryTier>("disk", 130 * (kPageBytes + 320) + 38 * kWindowPageBytes);
  site.options.persist_every = 0s;
  site.start();
  std::vector<Conversation> talks;
  for (unsigned seed = 1; seed <= 3; ++seed) {
    talks.push_back(opening(seed, 5000));
    CHECK(site.turn(talks.back()).end.report.warnings.empty());
    site.restart();
  }
  const Key early = cache::window_key(site.page_of(talks[2], 8));
  CHECK_FALSE(site.disk->contains({&early, 1})[0]);
  for (Conversation& talk : talks) site.append(talk);
}

TEST_CASE("a tier that has room for the pages but not for their window keeps its size, and warns") {
  Site site(false, kWindow);
  const std::size_t size = 16 * (kPageBytes + 320) + kWindowPageBytes;
  site.disk = std::make_shared<MemoryTier>("disk", size);
  site.start();
  Conversation talk = opening(1, 1850);
  const std::vector<std::string> warnings = site.turn(talk).end.report.warnings;
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], ContainsSubstring("plugin.disk.size"));
  site.store->flush();
  CHECK(site.store->status()[0].bytes <= size);
}

TEST_CASE("a queue that is short holds a prefill up, and loses no window page") {
  Site site(false, kWindow);
  site.slots = 1;
  site.store_options.queue_bytes = 1;
  site.start();
  const Conversation talk = opening(1, 8000);
  site.run(chat(talk));
  site.store->flush();
  const cache::PageChain chain = site.chain_of(chat(talk).prompt);
  for (const Key& page : chain.pages()) CHECK(site.store->is_listed(cache::window_key(page)));
}

TEST_CASE("a tier that hangs stops no request, and gets the last window afterwards") {
  Site site(false, kWindow);
  site.slots = 1;
  site.store_options.queue_bytes = 1;
  site.start();
  Conversation talk = opening(1, 8000);
  site.disk->hold_writes(true);
  const Reply& reply = site.rig->add(chat(talk, 6));
  site.rig->step_until([&] { return reply.text.size() == 6 || reply.over; });
  site.disk->hold_writes(false);
  site.restart();
  talk.messages.push_back({Role::assistant, cold_reply(chat(talk, 6))});
  talk.messages.push_back({Role::user, "and?"});
  site.append(talk);
}

TEST_CASE("requests that share a long prefix at one time prefill it once") {
  Site site(false, kWindow);
  site.disk = nullptr;
  site.spare_window_tokens = 1000;
  site.start();
  std::vector<Request> requests;
  for (unsigned seed = 0; seed < 3; ++seed) {
    requests.push_back(raw(prose(3000, 9) + std::to_string(seed) + prose(2000, seed)));
    site.rig->add(requests.back());
  }
  site.rig->drain();
  for (std::size_t index = 0; index < requests.size(); ++index) {
    CHECK(site.rig->replies[index].text == cold_reply(requests[index]));
    CHECK(site.rig->replies[index].reused() == (index == 0 ? 0 : 3000));
  }
}

TEST_CASE("a request that was preempted goes on from a tier, and reads nothing again") {
  Site site(false, kWindow);
  site.capacity.pool_tokens = site.capacity.context = 4096;
  site.start();
  const std::array requests{raw(prose(1500, 1), 2000), raw(prose(1500, 2), 2000)};
  for (const Request& request : requests) site.rig->add(request);
  site.rig->drain();
  CHECK(site.rig->scheduler.status().preemptions > 0);
  CHECK(site.rig->runner.tokens_fed == std::size_t{2} * (1500 + 1999));
  CHECK(site.rig->runner.window_tokens_imported > 0);
  CHECK(site.rig->runner.window_tokens_imported < kMostFetched);
  CHECK(site.rig->replies[1].text == cold_reply(requests[1]));
}

}  // namespace
}  // namespace reprise::test
