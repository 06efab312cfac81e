// What the cache promises, by counting the tokens that the model is given.
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

/// Every promise holds for both kinds of model, wherever the conversation has to come from.
struct Anywhere : Site {
  enum class Home { resident, evicted, restarted };

  Anywhere() : Site(GENERATE(false, true)) {
    home = GENERATE(Home::resident, Home::evicted, Home::restarted);
    if (home == Home::evicted) options.resident_tokens = options.resident_state_bytes = 0;
    start();
  }
  void leave() {
    if (home == Home::restarted) restart();
  }
  std::string source() const { return home == Home::resident ? "resident" : "disk"; }

  Home home = Home::resident;
};

TEST_CASE("partitions share no tokens and no reasons, and each stays warm") {
  Anywhere site;
  const std::vector<Partition> partitions{Partition(), Partition("a"), Partition("b"),
                                          Partition("a", "salt"), Partition("default", "salt")};
  Conversation talk = opening(1);
  for (std::size_t turn = 0; turn < 3; ++turn) {
    std::string text;
    for (const Partition& partition : partitions) {
      Request request = chat(talk, 6);
      request.partition = partition;
      const Reply reply = site.run(request);
      CHECK(reply.miss() == (turn == 0 ? "new_conversation" : "none"));
      CHECK(reply.read() == (turn == 0 ? request.prompt.size() : last_message_tokens(talk) + 2));
      text = reply.text;
    }
    CHECK(site.rig->cache.status("b").recent_requests.size() ==
          (site.home == Anywhere::Home::restarted ? 1 : turn + 1));
    CHECK(site.rig->cache.status("c").recent_requests.empty());
    talk.messages.insert(talk.messages.end(), {{Role::assistant, text}, {Role::user, "More"}});
    site.leave();
  }
}

TEST_CASE("separate runs with one first question are new, and each goes on without a miss") {
  Anywhere site;
  std::vector<Conversation> runs(4, opening(1));
  runs[1].tools = {"a tool"};
  runs[2].messages[0].content = "Another system prompt";
  runs[3].template_variables = "{}";
  for (Conversation& run : runs) {
    CHECK(site.turn(run).miss() == "new_conversation");
    site.leave();
  }
  for (Conversation& run : runs) CHECK(site.append(run).miss() == "none");

  const ModelIdentity first = std::exchange(site.options.identity, {"other", {2}, "f16", "exact"});
  site.restart();
  Conversation other = opening(1);
  CHECK(site.turn(other).miss() == "new_conversation");
  for (int turn = 0; turn < 3; ++turn) CHECK(site.append(other).miss() == "none");
  site.options.identity = first;
  site.restart();
  for (Conversation& run : runs) CHECK(site.append(run).miss() == "none");
  CHECK(site.turn(other).miss() == "other_model");
}

TEST_CASE("a change of tools is named though the client spells every reply anew") {
  Anywhere site;
  Conversation talk = opening(1);
  const int turns = GENERATE(2, 5);
  for (int turn = 0; turn < turns; ++turn) {
    site.turn(talk);
    talk.messages.end()[-2].tool_calls = {{"", "read", R"({"a":1})"}};
  }
  site.leave();
  for (Message& message : talk.messages) {
    for (ToolCall& call : message.tool_calls) call.arguments = R"({"a": 1})";
  }
  talk.tools = {"a tool"};
  CHECK(site.turn(talk).miss() == "tools_changed");
}

TEST_CASE("what is unused for the longest age leaves memory, and is not written") {
  Site site(GENERATE(false, true));
  site.options.max_age = 30s;
  site.disk = nullptr;
  site.start();
  Conversation used = opening(1);
  Conversation unused = opening(2);
  site.turn(used);
  site.turn(unused);
  site.wait(20s);
  site.append(used);
  CHECK(site.rig->cache.seconds_until_due() <= 10);
  site.wait(20s);
  CHECK(site.rig->cache.status().sequences == 1);
  site.append(used);
  CHECK(site.turn(unused).miss() == "new_conversation");
  site.wait(40s);
  CHECK(site.rig->cache.status().tokens + site.rig->cache.status().states == 0);
}

TEST_CASE("200 fast turns read only what is new, and leave few resume points behind") {
  const bool hybrid = GENERATE(false, true);
  Site site(hybrid);
  site.options.persist_every = GENERATE(0s, 60s);
  site.start();
  Conversation talk = opening(1);
  site.turn(talk);
  for (int count = 0; count < 200; ++count) {
    const Reply reply = site.append(talk);
    REQUIRE(reply.miss() == "none");
    REQUIRE(reply.end.report.source == "resident");
    REQUIRE(reply.end.report.warnings.empty());
  }
  if (site.options.persist_every > 0s) CHECK(site.points_on_disk(talk) == 0);
  // The system prompt, nine messages, three on the grid of 2,048 tokens, and the newest two.
  CHECK(site.rig->cache.status().states == (hybrid ? 15 : 0));
  CHECK(site.rig->cache.status().sequences == 1);
  site.restart();
  CHECK(site.points_on_disk(talk) <= (hybrid ? 16 : 5));
  CHECK(site.append(talk).end.report.source == "disk");
}

TEST_CASE("side requests and other conversations between turns cost nothing") {
  Anywhere site;
  Conversation talk = opening(1);
  Conversation other = opening(2);
  site.turn(talk);
  site.turn(other);
  for (unsigned count = 0; count < 12; ++count) {
    Conversation side = talk;
    side.messages.back().content = "give this conversation a title";
    site.turn(side);
    site.run(raw(prose(150, count)));
    CHECK(site.append(other).miss() == "none");
    site.leave();
    CHECK(site.append(talk, 90).end.report.source == site.source());
  }
}

TEST_CASE("a raw completion goes on from its reply, also after a side request") {
  Anywhere site;
  std::string text = prose(500, 1);
  for (int count = 0; count < 4; ++count) {
    const Reply reply = site.run(raw(text));
    CHECK(reply.read() <= (count == 0 ? 500 : 6));
    text += reply.text;
    if (count % 2 == 1) site.run(raw(text + "aside"));
    text += "more ";
    site.leave();
  }
}

TEST_CASE("conversations larger than memory.cache and the ram tier still reach the disk") {
  Site site(GENERATE(false, true));
  site.layout = GENERATE(Layout::shared_pages, Layout::extents);
  site.options.resident_tokens = 600;
  site.options.resident_state_bytes = GENERATE(0, 3 * kStateBytes);
  site.ram_bytes = 8 * kPageBytes;
  site.capacity.pool_tokens = site.capacity.context = 3072;
  site.store_options.queue_bytes = 2 * kPageBytes;
  site.start();
  std::vector<Conversation> talks{opening(1, 2000), opening(2, 2000), opening(3, 2000)};
  for (Conversation& talk : talks) site.turn(talk);
  for (int count = 0; count < 12; ++count) {
    const Reply reply = site.append(talks[count / 2 % 3]);
    CHECK(reply.miss() == "none");
    CHECK(reply.end.report.source == "disk");
    CHECK(reply.end.report.warnings.empty());
    CHECK(site.rig->cache.status().tokens <= 600);
    CHECK(site.rig->cache.status().state_bytes <= site.options.resident_state_bytes);
  }
  // What fits stays, and only the rest is restored.
  const std::size_t before = site.rig->runner.tokens_imported;
  const std::size_t reused = site.append(talks[2]).reused();
  CHECK(reused - 512 == site.rig->runner.tokens_imported - before);
}

TEST_CASE("the source is the slowest place that was used") {
  Site site(GENERATE(false, true));
  site.options.resident_tokens = 0;
  site.ram_bytes = 1 << 20;
  site.start();
  Conversation talk = opening(1);
  site.turn(talk);
  CHECK(site.append(talk).end.report.source == "ram");
  site.ram->remove(site.page_of(talk, 1));
  CHECK(site.append(talk).end.report.source == "disk");
}

TEST_CASE("a crash loses at most cache.persist_every of work, and says so") {
  const bool hybrid = GENERATE(false, true);
  Site site(hybrid);
  site.start();
  Conversation talk = opening(1);
  site.turn(talk);
  SECTION("when the engine has been idle") {
    site.wait(59s);
    CHECK(site.rig->cache.seconds_until_due() == Approx(1));
    site.wait(1s);
    site.crash();
    CHECK(site.append(talk).miss() == "none");
  }
  SECTION("when every turn is written") {
    site.options.persist_every = 0s;
    site.restart();
    for (int count = 0; count < 3; ++count) {
      site.append(talk);
      site.crash();
    }
  }
  SECTION("amid turns") {
    std::vector<std::size_t> ends;
    for (int count = 0; count < 20; ++count) {
      ends.push_back(site.append(talk).end.prompt_tokens);
      if (count < 19) site.wait(10s);
    }
    site.crash();
    const Reply reply = site.turn(talk);
    CHECK(reply.reused() >= ends[19 - 6]);
    CHECK(reply.miss() == "evicted");
    CHECK_THAT(reply.detail(), ContainsSubstring("cache.persist_every"));
  }
  SECTION("when a side request has followed every turn") {
    for (int count = 0; count < 8; ++count) {
      site.append(talk);
      Conversation side = talk;
      side.messages.back().content = "a title, please";
      site.turn(side);
    }
    site.wait(60s);
    site.crash();
    site.append(talk);
  }
  SECTION("when a long side request has been written in the conversation's place") {
    site.wait(60s);
    const std::size_t saved = site.append(talk).reused();
    Conversation side = talk;
    side.messages.back().content = "a task, please";
    for (int count = 0; count < 8; ++count) site.turn(side);
    site.wait(60s);
    site.crash();
    CHECK(site.turn(talk).reused() >= saved);
  }
  SECTION("in a long read") {
    site.rig->runner.before_step = [&] { site.rig->now += 10s; };
    const Request request = raw(prose(8000, 5));
    site.rig->add(request);
    const std::size_t before = site.rig->runner.tokens_fed;
    site.rig->step_until([&] { return site.rig->runner.tokens_fed - before >= 20 * 256; });
    site.crash();
    CHECK(site.run(request).reused() >= (20 - 6) * 256);
  }
}

TEST_CASE("regenerating a reply reads at most its header, and both replies go on") {
  Anywhere site;
  Conversation talk = opening(1);
  site.turn(talk);
  Conversation again = talk;
  site.turn(talk);
  site.leave();
  Request request = chat(again, 6);
  request.sampling.seed = 1;
  const Reply reply = site.run(request);
  CHECK(reply.read() == 1);
  CHECK(reply.miss() == "none");
  again.messages.push_back({Role::assistant, reply.text});
  again.messages.push_back({Role::user, "and so?"});
  for (int count = 0; count < 12; ++count) site.append(again);
  site.leave();
  CHECK(site.append(talk).miss() == "none");
}

TEST_CASE("an edit resumes near the message that it changes") {
  Anywhere site;
  Conversation talk = opening(1, 2500);
  for (int count = 0; count < 14; ++count) site.turn(talk, 330);
  talk.messages.pop_back();
  const std::vector<std::uint32_t> starts = chat(talk).boundaries;
  const std::size_t count = talk.messages.size();
  for (std::size_t index = count; index-- > 0;) {
    if (index % 4 > 0 && index + 8 < count) continue;
    CAPTURE(index);
    Conversation edited = talk;
    std::string& content = edited.messages[index].content;
    const std::size_t difference = starts[index] + 1 + content.size() / 2;
    content[content.size() / 2] ^= 1;
    site.leave();
    const Reply reply = site.run(chat(edited));
    CHECK(reply.miss() == "history_edited");
    CHECK_THAT(reply.detail(), ContainsSubstring("message " + std::to_string(index) + " ("));
    if (site.capacity.state_bytes == 0) {
      CHECK(reply.reused() + 128 > difference);
    } else {
      CHECK(reply.reused() + (index + 8 < count ? 2048 : 0) >= starts[index]);
    }
  }
}

TEST_CASE("a shared system prompt is read once, and charged once") {
  Anywhere site;
  const auto talk = [](unsigned seed) {
    Conversation each = opening(seed, 20);
    each.messages[0].content = prose(1500, 0);
    return chat(each, 1);
  };
  for (unsigned seed = 1; seed <= 3; ++seed) site.rig->add(talk(seed));
  site.rig->drain();
  CHECK(site.rig->runner.tokens_fed <= 1502 + 3 * 23);
  CHECK(site.rig->cache.status().tokens <= 1408 + 3 * 128);
  site.leave();
  const Reply reply = site.run(talk(4));
  CHECK(reply.read() <= 23);
  CHECK(reply.miss() == "new_conversation");
}

TEST_CASE("raw prompts that share a start read it once if they come together, else twice") {
  Site site(true);
  site.start();
  for (const char* ending : {"one", "two", "six"}) site.rig->add(raw(prose(700, 1) + ending, 1));
  site.rig->drain();
  CHECK(site.rig->runner.tokens_fed == 700 + 9);
  for (const char* ending : {"one", "two"})
    CHECK(site.run(raw(prose(700, 2) + ending)).reused() == 0);
  CHECK(site.run(raw(prose(700, 2) + "six")).reused() == 700);
}

TEST_CASE("a client that keeps hanging up and retrying gets there, reading nothing twice") {
  Anywhere site;
  const Request request = chat(opening(1, 3000));
  std::size_t fed = 0;
  for (int tries = 0; tries < 5; ++tries) {
    Rig& rig = *site.rig;
    const std::size_t before = rig.runner.tokens_fed;
    const Reply& reply = rig.add(request);
    rig.step_until([&] { return rig.runner.tokens_fed > before + 300; });
    *reply.cancel = true;
    rig.drain();
    CHECK(reply.miss() == (tries == 0 ? "new_conversation" : "none"));
    fed += rig.runner.tokens_fed - before;
    site.leave();
  }
  CHECK(fed + site.run(request).read() == request.prompt.size());
}

TEST_CASE("a reply that comes back otherwise costs at most that reply") {
  Anywhere site;
  const bool stopped = GENERATE(false, true);
  Conversation talk = opening(1);
  for (int count = 0; count < 12; ++count) {
    Request request = chat(talk, 8);
    if (stopped) request.stop = {cold_reply(request).substr(4, 3)};
    const Reply reply = site.run(request);
    if (count > 0) CHECK(reply.read() <= last_message_tokens(talk) + 10);
    if (count > 0 && stopped) {
      CHECK(reply.miss() == (site.capacity.state_bytes > 0 ? "not_cached" : "none"));
    }
    talk.messages.push_back({Role::assistant, stopped ? reply.text : "respelt"});
    talk.messages.push_back({Role::user, prose(20, count)});
    site.leave();
  }
  CHECK(site.rig->cache.status().sequences <= 1);
  CHECK(site.points_on_disk(talk) <= 14);
}

TEST_CASE("a request that asks not to be cached reuses, but leaves no trace") {
  Anywhere site;
  Conversation talk = opening(1);
  site.turn(talk);
  site.wait(60s);
  site.leave();
  const std::uint64_t written = site.store->status()[0].bytes_written;
  const CacheStatus before = site.rig->cache.status();
  Conversation secret = talk;
  secret.messages.back().content = prose(500, 9);
  for (const bool known : {true, true, false}) {
    Request request = chat(known ? secret : opening(7));
    request.cacheable = false;
    const Reply reply = site.run(request);
    CHECK(reply.miss() == (known ? "none" : "not_cached"));
    if (known) CHECK(reply.read() == last_message_tokens(secret) + 2);
  }
  site.wait(60s);
  CHECK(site.store->status()[0].bytes_written == written);
  CHECK(site.rig->cache.status().tokens == before.tokens);
  CHECK(site.rig->cache.status().states == before.states);
  CHECK(site.append(talk).miss() == "none");
}

}  // namespace
}  // namespace reprise::test
