#include "tests/unit/engine/scheduler/rig.hpp"

namespace reprise::test {
namespace {

Capacity pool_of(std::uint32_t tokens) {
  Capacity capacity = kRoomy;
  capacity.pool_tokens = capacity.context = tokens;
  return capacity;
}

/// Runs a turn, and adds its reply and the next question to the conversation.
const Reply& turn(Rig& rig, Conversation& conversation, std::string_view next = "and then?") {
  const Reply& reply = rig.run(chat(conversation));
  conversation.messages.push_back({Role::assistant, reply.text});
  conversation.messages.push_back({Role::user, std::string(next)});
  return reply;
}

Conversation opening(const std::string& question = "first question") {
  return {.messages = {{Role::system, "be brief"}, {Role::user, question}}, .tools = {"ls", "cat"}};
}

TEST_CASE("an appended turn reads only what is new, and takes its sequence over") {
  Rig rig(kRoomy, GENERATE(Layout::shared_pages, Layout::extents));
  Conversation conversation = opening();
  CHECK(turn(rig, conversation).miss() == "new_conversation");
  CHECK(rig.replies.back().end.report.source == "none");
  for (int count = 0; count < 20; ++count) {
    const Reply& reply = turn(rig, conversation);
    // The reply's last token, its end, the question between its marks, and the next header.
    CHECK(reply.end.report.read == 1 + 1 + 11 + 1);
    CHECK(reply.end.report.source == "resident");
    CHECK(reply.miss() == "none");
  }
  CHECK(rig.runner.forks == 0);
  CHECK(rig.runner.sequences() == 1);
}

TEST_CASE("a repeat or a regeneration reads one token, and either reply can be continued") {
  Rig rig;
  Conversation conversation = opening();
  Request request = chat(conversation);
  const Reply& first = rig.run(request);
  CHECK(rig.run(request).text == first.text);
  CHECK(rig.runner.sequences() == 1);
  request.sampling.seed = 1;
  const Reply& second = rig.run(request);
  REQUIRE(second.text != first.text);
  CHECK(second.end.report.read == 1);
  CHECK(second.miss() == "none");
  for (const Reply* reply : {&first, &second}) {
    conversation.messages.resize(2);
    conversation.messages.push_back({Role::assistant, reply->text});
    CHECK(turn(rig, conversation).end.report.read == 3);
    CHECK(rig.replies.back().miss() == "none");
  }
}

TEST_CASE("going on from a regenerated turn is no edit of the branch that was left") {
  Rig rig;
  Conversation conversation = opening();
  turn(rig, conversation);
  turn(rig, conversation);
  conversation = opening();
  turn(rig, conversation, "another question");
  CHECK(turn(rig, conversation).miss() == "none");
}

TEST_CASE("a shared system prompt is reused, and the conversation is new") {
  Rig rig;
  Conversation first = opening();
  turn(rig, first);
  const Reply& other = rig.run(chat(opening("other")));
  CHECK(other.end.report.reused == 5 + 10 + 1);
  CHECK(other.miss() == "new_conversation");
  CHECK(turn(rig, first).miss() == "none");
}

TEST_CASE("each kind of change is named") {
  Rig rig;
  Conversation talk = opening();
  turn(rig, talk, "second question");
  turn(rig, talk, "third question");
  turn(rig, talk);
  const auto explained = [&] {
    const Reply& reply = rig.run(chat(talk));
    return reply.miss() + ": " + reply.detail();
  };
  SECTION("a message") {
    talk.messages[3].content = "second thoughts";
    CHECK(explained() == "history_edited: message 3 (user) differs at byte 7");
    CHECK(rig.replies.back().end.report.reused == 5 + 10 + 16 + 6 + 1 + 7);
  }
  SECTION("the system prompt") {
    talk.messages[0].content = "be long";
    CHECK(explained() == "history_edited: message 0 (system) differs at byte 3");
  }
  SECTION("the opening") {
    talk.messages[1].content = "1st question";
    CHECK(explained() == "history_edited: message 1 (user) differs at byte 0");
  }
  SECTION("old turns trimmed away") {
    talk.messages.erase(talk.messages.begin() + 1, talk.messages.begin() + 3);
    CHECK(explained() == "history_edited: message 1 (user) differs at byte 0");
  }
  SECTION("the last reply") {
    talk.messages[6].content[1] ^= 1;
    CHECK(explained() == "history_edited: message 6 (assistant) differs at byte 1");
  }
  SECTION("a role") {
    talk.messages[3].role = Role::tool;
    CHECK(explained() == "history_edited: message 3 (tool) had the role user");
  }
  SECTION("reasoning, though an id that the template ignores changed before it") {
    talk.messages[1].tool_call_id = "new";
    talk.messages[2].reasoning = "hm";
    CHECK(explained() ==
          "history_edited: message 2 (assistant) differs at byte 0 of its reasoning");
  }
  SECTION("a tool call") {
    talk.messages[4].tool_calls = {{"id", "ls", "{}"}};
    CHECK(explained() == "history_edited: message 4 (assistant) differs in its tool calls");
  }
  SECTION("the number of tools") {
    talk.tools.insert(talk.tools.begin() + 1, "rm");
    CHECK(explained().starts_with(
        "tools_changed: the list went from 2 to 3 tools, and differs at tool 1; the tools stand"));
  }
  SECTION("a tool") {
    talk.tools[1] = "cut";
    CHECK(explained() == "tools_changed: tool 1 differs at byte 1");
  }
}

TEST_CASE("equal messages with other tokens are not blamed on the client") {
  Rig rig;
  Conversation conversation = opening();
  const std::size_t length = chat(conversation).prompt.size();
  SECTION("the template rewrote a turn") {
    turn(rig, conversation);
    Request request = chat(conversation);
    request.prompt.erase(request.prompt.begin() + 20);
    CHECK(rig.run(request).detail() ==
          "the messages are the same, but the template rewrote them from token 20");
  }
  SECTION("the reply tokenizes differently") {
    rig.script(length, {'b', kDoubleA, 'c', kEnd});
    turn(rig, conversation);
    CHECK_THAT(turn(rig, conversation).detail(),
               ContainsSubstring("message 2 (assistant) is the reply as it was sent"));
  }
  SECTION("a stop string, which the client never saw, is no miss") {
    rig.script(length, encode("ok<end>"));
    Request request = chat(conversation, 9);
    request.stop = {"<end>"};
    conversation.messages.push_back({Role::assistant, rig.run(request).text});
    CHECK(turn(rig, conversation).miss() == "none");
  }
}

TEST_CASE("raw completions are explained by their tokens") {
  Rig rig;
  const std::string prompt = repeated(40, 'a');
  const std::string longer = prompt + rig.run(raw(prompt)).text + "more";
  CHECK(rig.run(raw(longer)).miss() == "none");
  CHECK(rig.run(raw(longer + "~~~~")).detail() == "token 48 differs from the earlier reply");
  CHECK(rig.run(raw(repeated(30, 'a') + "bb")).detail() ==
        "token 30 differs from the earlier prompt");
  CHECK(rig.run(raw("aaa" + repeated(40, 'c'))).miss() == "new_conversation");
}

TEST_CASE("the least recently used conversation goes first, and is told so") {
  const bool by_count = GENERATE(false, true);
  Rig rig(by_count ? kRoomy : pool_of(288), GENERATE(Layout::shared_pages, Layout::extents), 1,
          {.resident_sequences = by_count ? 2U : 100U});
  Conversation a{{{Role::user, repeated(90, 'a')}}};
  Conversation b{{{Role::user, repeated(90, 'b')}}};
  Conversation c{{{Role::user, repeated(90, 'c')}}};
  for (Conversation* conversation : {&a, &b, &a, &c}) turn(rig, *conversation);
  CHECK(turn(rig, a).miss() == "none");
  CHECK(turn(rig, b).miss() == "evicted");
  CHECK_THAT(rig.replies.back().detail(), ContainsSubstring("memory.limit"));
  CHECK(turn(rig, b).miss() == "none");
}

TEST_CASE("a fork that finds no room takes its source over") {
  Rig rig(pool_of(256), Layout::extents);
  rig.run(raw(repeated(200, 'a')));
  CHECK(rig.run(raw(repeated(150, 'a') + "edit")).end.report.reused == 150);
  CHECK(rig.runner.forks == 0);
  CHECK(rig.runner.sequences() == 1);
}

TEST_CASE("the memory of conversations is bounded, and forgets the oldest") {
  constexpr std::size_t kLimit = 50000;
  cache::ConversationIndex history({}, kLimit);
  const auto tokens = [](Token first) { return std::vector<Token>(1000, first); };
  for (Token first = 0; first < 50; ++first) {
    const std::vector<Token> turn = tokens(first);
    history.remember(std::make_shared<cache::ConversationSummary>(
                         cache::ConversationSummary::of({}, {turn}, turn, "")),
                     turn, nullptr);
    CHECK(history.bytes() <= kLimit);
  }
  CHECK(history.closest({tokens(49)}).common == 1000);
  CHECK_FALSE(history.closest({tokens(43)}).summary);
}

}  // namespace
}  // namespace reprise::test
