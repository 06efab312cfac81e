// Two replicas over one tier that misbehaves at random, against a trivial model: the tokens that
// anyone has read of each conversation.
#include <array>
#include <map>

#include "core/engine/cache/prompt.hpp"
#include "tests/unit/chat/replicas/replica.hpp"

namespace reprise::test {
namespace {

using Fault = MemoryTier::Fault;
using Tally = std::map<std::string, int>;

struct Client {
  Conversation talk;
  Tokens answered;                      ///< What the server had read when it gave the last reply.
  std::vector<std::size_t> hung_up_at;  ///< The places of the replies that it has broken off.
  std::string story;                    ///< For a failure's message.
  int calm_turns = 0;                   ///< Answered since the last fault.
};

class Simulation {
 public:
  Simulation(bool hybrid, unsigned seed, Tally& tally)
      : random_(seed), replicas_{Replica(tier_, hybrid), Replica(tier_, hybrid)}, tally_(tally) {
    const auto persist_every = seed % 4 == 0 ? 60s : 0s;
    for (Replica& replica : replicas_) {
      replica.options.persist_every = persist_every;
      if (seed % 3 == 0) replica.local = std::make_shared<MemoryTier>("ram", 1 << 24, false);
      if (seed % 5 == 0) replica.options.resident_tokens = 600;
      replica.start();
    }
  }

  void move() {
    while (clients_.size() < 2 || below(30) == 0) {
      // Some are separate runs with one first question.
      clients_.push_back(
          {{{{Role::system, prose(150, random_())}, {Role::user, prose(40, below(2))}}}});
    }
    Client& client = clients_[clients_.size() - 1 - below(2)];
    Replica& replica = replicas_.at(below(2));
    const std::size_t kind = below(24);
    CAPTURE(kind);
    if (kind < 16) return play(client, replica);
    if (kind < 18) return hang_up(client, replica);
    if (kind < 21 && !is_faulty_) return break_something(replica);
    mend();
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void break_something(Replica& replica) {
    const std::size_t kind = below(6);
    CAPTURE(kind);
    if (kind == 0) replica.link->delay_microseconds = 300;
    if (kind == 1) replica.link->is_cut = true;
    if (kind == 2) tier_->fail(Fault::everything);
    if (kind == 3) tier_->fail(Fault::full);
    if (kind == 4) tier_->restore({});
    if (kind == 5) {
      if (replica.local) replica.local = std::make_shared<MemoryTier>("ram", 1 << 24, false);
      replica.start();
    }
    is_faulty_ = true;
    for (Client& client : clients_) client.calm_turns = 0;
  }

  void mend() {
    tier_->fail(Fault::none);
    for (Replica& replica : replicas_) {
      replica.link->delay_microseconds = 0;
      replica.link->is_cut = false;
      replica.settle();
    }
    is_faulty_ = false;
  }

  /// The prompt is the template's, but for the block that sampled replies start with.
  static void check_prompt(const Replica& replica, const Conversation& talk, const Prompt& prompt) {
    const auto without_blocks = [](std::string text) {
      const std::string_view block = "<think>\n\n</think>\n\n";
      for (auto at = text.find(block); at != text.npos; at = text.find(block, at))
        text.erase(at, block.size());
      return text;
    };
    REQUIRE(without_blocks(transcript::detokenize(replica_tokenizer(), prompt.tokens)) ==
            without_blocks(replica.chat_template.render(talk).prompt.text));
  }

  void play(Client& client, Replica& replica) {
    const std::uint64_t counted = read_after_misses(replica);
    const Replica::Turn turn = replica.begin(client.talk);
    const Reply& reply = replica.finish(turn, is_faulty_ ? 20ms : 0ms);
    const Tokens& tokens = turn.prompt.tokens;
    CAPTURE(reply.miss(), reply.detail(), reply.reused(), tokens.size(), client.answered.size(),
            client.calm_turns, is_faulty_, reply.end.report.warnings);
    note(client, replica, reply);
    CAPTURE(client.story);
    check_prompt(replica, client.talk, turn.prompt);

    // The client only appends, so all has been read up to the last reply's last token. The two
    // tokens that close a message follow that.
    const bool is_warm =
        client.answered.empty() || reply.reused() + 3 >= turn.prompt.boundaries.end()[-2];
    // If a reply was broken off here, the rest of it may as well be the client's own words.
    const std::size_t last_reply = client.talk.messages.size() - 2;
    const bool may_be_new = std::ranges::count(client.hung_up_at, last_reply) > 0 &&
                            reply.reused() > turn.prompt.boundaries[last_reply];
    if (!is_warm && !may_be_new) {
      REQUIRE(reply.miss() != "none");
      REQUIRE(read_after_misses(replica) == counted + reply.read());
      ++tally_[reply.miss()];
    }
    REQUIRE((reply.miss() != "tools_changed" && reply.miss() != "other_model"));
    if (reply.miss() == "history_edited") {
      // To the server that gave a part of a reply, another's reply in its place is an edit.
      const auto names = [&](std::size_t index) {
        return reply.detail().starts_with(fmt::format("message {} (assistant) differs", index));
      };
      REQUIRE(std::ranges::any_of(client.hung_up_at, names));
    }
    if (client.calm_turns >= 2 && replica.options.persist_every == 0s) {
      REQUIRE((is_warm && begins_with(tokens, client.answered) && reply.miss() == "none"));
      ++tally_["converged"];
    }

    client.answered = tokens;
    client.answered.insert(client.answered.end(), reply.end.tokens.begin(),
                           reply.end.tokens.end() - 1);
    client.talk.messages.push_back({Role::assistant, reply.text});
    client.talk.messages.push_back({Role::user, prose(5 + below(200), random_())});
    if (is_faulty_) return;
    replica.settle();
    ++client.calm_turns;
    REQUIRE(replicas_[0].prompt_builder->render(client.talk).tokens ==
            replicas_[1].prompt_builder->render(client.talk).tokens);
  }

  void hang_up(Client& client, const Replica& replica) {
    client.hung_up_at.push_back(client.talk.messages.size());
    const Replica::Turn turn = replica.begin(client.talk);
    const std::size_t steps = replica.rig->runner.steps.size() + below(4);
    replica.rig->step();
    replica.rig->step_until([&] { return replica.rig->runner.steps.size() >= steps; });
    *turn.reply->cancel = true;
    note(client, replica, replica.finish(turn));
    if (!is_faulty_) replica.settle();
  }

  void note(Client& client, const Replica& replica, const Reply& reply) const {
    client.story += fmt::format("\nreplica {}: prompt {}, reused {}, read {}, wrote {}, miss {}{}",
                                &replica - replicas_.data(), reply.end.prompt_tokens,
                                reply.reused(), reply.read(), reply.text.size(), reply.miss(),
                                is_faulty_ ? ", in a fault" : "");
  }

  static std::uint64_t read_after_misses(const Replica& replica) {
    std::uint64_t read = 0;
    for (const auto& [reason, total] : replica.rig->cache.status().misses) read += total.read;
    return read;
  }

  std::mt19937 random_;
  std::shared_ptr<MemoryTier> tier_ = new_shared_tier();
  std::array<Replica, 2> replicas_;
  std::deque<Client> clients_;
  bool is_faulty_ = false;
  Tally& tally_;
};

TEST_CASE("replicas over a faulty tier give right tokens, explain each re-read, and converge") {
  const bool hybrid = GENERATE(false, true);
  Tally tally;
  for (unsigned seed = 0; seed < 20; ++seed) {
    Simulation simulation(hybrid, seed, tally);
    for (int move = 0; move < 100; ++move) {
      CAPTURE(hybrid, seed, move);
      simulation.move();
    }
  }
  for (const char* seen : {"converged", "served_elsewhere", "tier_failed", "evicted"}) {
    CAPTURE(seen);
    CHECK(tally[seen] >= 10);
  }
}

TEST_CASE("a replica takes over a long conversation in as few calls as a short one") {
  const bool hybrid = GENERATE(false, true);
  const auto calls_to_take_over = [&](std::size_t messages) {
    const auto tier = new_shared_tier();
    Replica first(tier, hybrid);
    Replica second(tier, hybrid);
    first.start();
    second.start();
    Conversation talk = opening(1);
    while (talk.messages.size() < messages) first.answer(talk);
    first.settle();
    second.link->calls = 0;
    const Reply& reply = second.answer(talk);
    second.settle();
    REQUIRE((reply.miss() == "none" && reply.read() < 80 && reply.end.report.source == "redis"));
    return second.link->calls.load();
  };
  const int few = calls_to_take_over(8);
  CAPTURE(few);
  CHECK(few < 70);
  CHECK(calls_to_take_over(400) < few + 15);
}

TEST_CASE("a hybrid model that has pages but no resume point finds that out in a few calls") {
  const auto tier = new_shared_tier();
  Replica replica(tier, true);
  replica.start();
  const Conversation talk = opening(1, 30000);
  replica.finish(replica.begin(talk));
  replica.settle();
  const std::size_t blobs = tier->snapshot().size();
  for (const auto& [key, blob] : tier->snapshot()) {
    constexpr std::size_t kKindAt = 104;
    if (blob.bytes[kKindAt] == std::byte{1}) tier->remove(key);
  }
  REQUIRE(tier->snapshot().size() < blobs);

  replica.start();
  replica.link->calls = 0;
  const Replica::Turn turn = replica.begin(talk);
  replica.rig->step_until([&] { return !replica.rig->runner.steps.empty(); });
  CHECK(replica.link->calls < 40);
  const Reply& reply = replica.finish(turn);
  CHECK((reply.miss() == "evicted" && reply.reused() == 0 && reply.read() > 20000));
}

}  // namespace
}  // namespace reprise::test
