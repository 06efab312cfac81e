#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

TEST_CASE("replies that outgrow the pool go to a tier and back, and no token is read twice") {
  Site site(GENERATE(false, true));
  site.layout = GENERATE(Layout::shared_pages, Layout::extents);
  site.capacity.context = site.capacity.pool_tokens = 1024;
  site.options.resident_state_bytes = GENERATE(0, 1 << 20);
  site.start();
  Rig& rig = *site.rig;
  std::vector<Conversation> talks;
  std::size_t tokens = 0;
  for (unsigned seed = 1; seed <= 5; ++seed) {
    talks.push_back({{{Role::user, prose(40 * seed, seed)}}});
    const Request request = seed % 2 == 0 ? raw(prose(70, seed), 700) : chat(talks.back(), 700);
    tokens += request.prompt.size() + 699;
    rig.add(request);
  }
  rig.drain();

  CHECK(rig.scheduler.status().preemptions >= 3);
  CHECK(rig.runner.tokens_imported > 0);
  for (const Reply& reply : rig.replies) {
    CHECK(reply.reused() + reply.read() == reply.end.prompt_tokens);
    CAPTURE(reply.end.report.warnings);
    CHECK(reply.end.report.warnings.empty());
    tokens -= reply.reused();
  }
  CHECK(rig.runner.tokens_fed == tokens);
  for (const std::size_t index : {0, 2, 4}) {
    Conversation& talk = talks[index];
    CHECK(rig.replies[index].text == cold_reply(chat(talk, 700)));
    talk.messages.push_back({Role::assistant, rig.replies[index].text});
    talk.messages.push_back({Role::user, "and then?"});
    CHECK(site.append(talk).miss() == "none");
  }
}

TEST_CASE("a document that simultaneous requests share is read once, whatever they wait for") {
  Site site(GENERATE(false, true));
  const bool seen_before = GENERATE(false, true);
  const bool one_at_a_time = GENERATE(false, true);
  if (one_at_a_time) site.capacity.context = site.capacity.pool_tokens = 1024;
  site.start();
  const auto question = [](char letter) {
    return chat({{{Role::user, prose(900, 1) + repeated(20, letter)}}});
  };
  if (seen_before) site.run(question('A'));
  for (const char letter : {'B', 'C', 'D', 'E', 'F'}) site.rig->add(question(letter));
  site.rig->drain();
  const auto& replies = site.rig->replies;
  CHECK(std::count_if(replies.end() - 5, replies.end(),
                      [](const Reply& reply) { return reply.read() > 22; }) <= 1);
}

}  // namespace
}  // namespace reprise::test
