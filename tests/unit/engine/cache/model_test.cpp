// Random use, against a trivial model of what the cache must still have.
#include <set>

#include "core/engine/cache/prompt.hpp"
#include "tests/unit/engine/cache/default_policy.hpp"
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {
namespace {

/// A branch of a conversation. The model is one set for each: the positions along `fed` from which
/// the cache must be able to resume.
struct Branch {
  Conversation talk;
  std::vector<Token> fed;
  std::set<std::uint32_t> promised;
  std::uint32_t durable = 0;  ///< A crash leaves a point here, or a later one in its place.
};

class Game {
 public:
  Game(bool hybrid, bool has_window, unsigned seed)
      : site_(hybrid), hybrid_(hybrid), harsh_(seed % 2 == 0), random_(seed) {
    site_.layout = below(2) == 0 ? Layout::shared_pages : Layout::extents;
    site_.capacity.context = 6144;
    site_.capacity.pool_tokens = 6144 << below(3);
    site_.capacity.step_tokens = 100 + below(400);
    site_.options.resident_tokens = pick({0, 700, 3000, CacheOptions::kUnlimited});
    site_.options.resident_state_bytes = pick({0, 3 * kStateBytes, CacheOptions::kUnlimited});
    site_.options.persist_every = below(3) == 0 ? 0s : 60s;
    site_.store_options.queue_bytes = pick({1, 8 * kPageBytes, 1 << 20});
    site_.ram_bytes = pick({0, 20 * kPageBytes});
    if (has_window) {
      site_.window = pick({1, 100, 128, 300, 700});
      site_.spare_window_tokens = pick({0, 4000});
    }
    if (seed % 4 >= 2) site_.policy = density_.rules.get();
    site_.start();
  }

  void move() {
    if (branches_.empty() || below(25) == 0) branches_.push_back({opening(random_(), below(2500))});
    Branch& branch = branches_[branches_.size() - 1 - below(std::min<int>(branches_.size(), 3))];
    const std::uint32_t kind = branch.fed.empty() ? 0 : below(20);
    CAPTURE(kind);
    if (kind < 8 && branch.fed.size() < 5000) return play(branch);
    if (kind < 11) return edit(below(2) == 0 ? branch : branches_.emplace_back(branch));
    if (kind < 13) return hang_up_and_retry(branch);
    if (kind < 14) return side_request(branch);
    if (kind < 15) return static_cast<void>(site_.rig->add(raw(prose(3000, random_()), 40)));
    if (kind < 16) return harsh_ ? damage(branch) : side_request(branch);
    if (kind < 18) {
      kind < 17 ? site_.wait(60s) : site_.restart();
      for (Branch& each : branches_) {
        if (each.promised.contains(each.fed.size())) each.durable = each.fed.size();
      }
    } else {
      crash();
    }
  }

  std::size_t promised_tokens = 0;
  std::size_t damage_reports = 0;

 private:
  std::uint32_t below(std::size_t bound) { return random_() % bound; }
  std::uint64_t pick(std::initializer_list<std::uint64_t> values) {
    return values.begin()[below(values.size())];
  }

  bool is_damaged(const Key& key) {
    const auto found = damaged_.find(key);
    if (found == damaged_.end()) return false;
    const auto now = site_.disk->get(key, UINT64_MAX);
    return !now || std::ranges::equal(now->bytes.bytes(), found->second);
  }

  /// The furthest that any branch promises along the prompt, short of a blob that is damaged.
  std::uint32_t promise(std::span<const Token> prompt) {
    const cache::PageChain chain = site_.chain_of(prompt);
    const auto pages = chain.pages();
    const std::size_t sound =
        std::ranges::find_if(pages, [&](const Key& key) { return is_damaged(key); }) -
        pages.begin();
    const auto has_window = [&](std::uint32_t position) {
      for (std::uint32_t at = position - std::min(position, site_.window - 1);
           site_.window > 0 && at < cache::page_start(position);
           at = cache::page_start(at) + cache::kPageTokens) {
        if (is_damaged(cache::window_key(pages[at / cache::kPageTokens]))) return false;
      }
      return true;
    };
    std::uint32_t best = 0;
    for (const Branch& branch : branches_) {
      const std::uint32_t common = std::min({common_prefix(branch.fed, prompt), prompt.size() - 1,
                                             (sound + 1) * cache::kPageTokens - 1});
      for (std::uint32_t at = cache::page_start(common); !hybrid_ && at > best;
           at -= cache::kPageTokens) {
        if (has_window(at)) best = at;
      }
      for (const std::uint32_t position : branch.promised) {
        if (position <= common && !is_damaged(chain.point(position)) && has_window(position))
          best = std::max(best, position);
      }
    }
    return best;
  }

  const Reply& ask(const Request& request, std::uint32_t at_least = 0) {
    const std::uint32_t promised = std::max(at_least, promise(request.prompt));
    const Reply& reply = site_.rig->run(request);
    CAPTURE(reply.miss(), reply.detail(), request.boundaries);
    REQUIRE(reply.text == cold_reply(request));
    REQUIRE(reply.reused() + reply.read() == request.prompt.size());
    REQUIRE(reply.read() <= request.prompt.size() - promised);
    promised_tokens += promised;
    damage_reports += reply.miss() == "damaged" ? 1 : 0;
    return reply;
  }

  /// `read_from` is where an earlier try began to read.
  void play(Branch& branch, std::uint32_t read_from = UINT32_MAX, std::uint32_t at_least = 0) {
    const Request request = chat(branch.talk, 1 + below(30));
    const std::uint32_t common = common_prefix(branch.fed, request.prompt);
    if (common == branch.fed.size() && damaged_.empty())
      at_least = std::max(at_least, branch.durable);
    const Reply& reply = ask(request, at_least);
    read_from = std::min(read_from, reply.reused());
    branch.fed = request.prompt;
    branch.fed.insert(branch.fed.end(), reply.end.tokens.begin(), reply.end.tokens.end() - 1);

    const std::vector<std::uint32_t>& starts = request.boundaries;
    std::set<std::uint32_t> wanted{starts[1], starts.back(),
                                   static_cast<std::uint32_t>(branch.fed.size())};
    if (hybrid_) {
      wanted.insert(starts.end() - std::min<int>(starts.size(), 8), starts.end());
      for (std::uint32_t at = 2048; at < starts.back(); at += 2048) wanted.insert(at);
    }
    // State that was passed over is there only if it was before.
    std::erase_if(wanted, [&](std::uint32_t at) {
      return at <= read_from && !(at <= common && branch.promised.contains(at));
    });
    branch.promised = wanted;
    if (common < branch.durable) branch.durable = 0;
    if (site_.options.persist_every == 0s) branch.durable = branch.fed.size();
    branch.talk.messages.push_back({Role::assistant, reply.text});
    branch.talk.messages.push_back({Role::user, prose(8 + below(500), random_())});
  }

  void edit(Branch& branch) {
    std::vector<Message>& messages = branch.talk.messages;
    messages.resize(2 + 2 * below(messages.size() / 2 - 1));
    std::string& content = messages.back().content;
    content = content.substr(0, below(content.size() + 1)) + "~" + prose(20, random_());
    play(branch);
  }

  void side_request(const Branch& branch) {
    Conversation side = branch.talk;
    side.messages.back().content = "?" + prose(30, random_());
    ask(chat(side));
  }

  void hang_up_and_retry(Branch& branch) {
    if (branch.fed.size() > 5000) return;
    Rig& rig = *site_.rig;
    rig.drain();
    const Reply& reply = rig.add(chat(branch.talk, 30));
    const std::size_t steps = rig.runner.steps.size() + below(4);
    rig.step();
    rig.step_until([&] { return rig.runner.steps.size() >= steps; });
    *reply.cancel = true;
    rig.drain();
    if (reply.read() == 0) return play(branch);
    const std::uint32_t start = reply.reused();
    const std::uint32_t reached = std::min(start + reply.read(), reply.end.prompt_tokens - 1);
    if (below(2) == 0) site_.restart();
    play(branch, start, damaged_.empty() ? reached : 0);
  }

  void damage(const Branch& branch) {
    site_.rig->drain();
    site_.store->flush();
    const cache::PageChain chain = site_.chain_of(branch.fed);
    Key key =
        below(2) == 0 ? chain.pages()[below(chain.pages().size())] : chain.point(chain.length());
    if (site_.window > 0 && below(2) == 0) {
      const std::size_t back = below(std::min<std::size_t>(chain.pages().size(), 6));
      key = cache::window_key(chain.pages().rbegin()[back]);
    }
    if (!site_.disk->contains({&key, 1})[0]) return;
    site_.disk->flip_bit(key, random_());
    site_.disk->edit([&](MemoryTier::Blobs& blobs) { damaged_[key] = blobs.at(key).bytes; });
  }

  void crash() {
    site_.crash();
    for (Branch& branch : branches_) {
      branch.promised.clear();
      if (branch.durable == branch.fed.size()) branch.promised.insert(branch.durable);
    }
  }

  DefaultPolicy density_;
  Site site_;
  bool hybrid_;
  bool harsh_;  ///< Blobs get damaged, which voids the promises that name no one blob.
  std::mt19937 random_;
  std::deque<Branch> branches_;
  std::map<Key, std::vector<std::byte>> damaged_;
};

TEST_CASE(
    "random appends, edits, forks, cancels, evictions, restarts and damage keep to the model") {
  const bool hybrid = GENERATE(false, true);
  const bool has_window = GENERATE(false, true);
  std::size_t promised = 0;
  std::size_t damage = 0;
  for (unsigned seed = 0; seed < (has_window ? 10 : 16); ++seed) {
    Game game(hybrid, has_window, seed);
    for (int move = 0; move < 100; ++move) {
      CAPTURE(hybrid, has_window, seed, move);
      game.move();
    }
    promised += game.promised_tokens;
    damage += game.damage_reports;
  }
  CHECK(promised > (has_window ? 600000 : 1000000));
  CHECK(damage > 3);
}

TEST_CASE(
    "requests that overlap, over tiers that are small and fail, get the replies of cold runs") {
  const bool hybrid = GENERATE(false, true);
  const std::uint32_t window = GENERATE(0, 40);
  const DefaultPolicy density;
  const bool is_default = GENERATE(false, true);
  std::size_t imported = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(hybrid, window, is_default, seed);
    std::mt19937 random(seed);
    Site site(hybrid, window);
    site.layout = seed % 2 == 0 ? Layout::shared_pages : Layout::extents;
    site.capacity.context = 1024;
    site.capacity.pool_tokens = 1024 << (seed % 3);
    site.options.resident_tokens = 500 * (random() % 4);
    site.options.resident_state_bytes = 3 * kStateBytes * (random() % 3);
    site.options.persist_every = 1s * (random() % 3);
    site.store_options.queue_bytes = kPageBytes << (random() % 8);
    site.disk = std::make_shared<MemoryTier>("disk", 40 * kPageBytes << (random() % 3));
    if (is_default) site.policy = density.rules.get();
    site.start();
    Rig& rig = *site.rig;
    std::vector<Request> sent{raw("")};
    for (int count = 0; count < 80; ++count) {
      Request request = sent[sent.size() - 1 - random() % std::min<std::size_t>(sent.size(), 5)];
      if (request.prompt.size() > 700 || random() % 4 == 0) {
        request.prompt.resize(random() % (request.prompt.size() / 2 + 1));
      }
      for (const char letter : prose(1 + random() % 250, random()))
        request.prompt.push_back(letter);
      request.cacheable = random() % 8 > 0;
      const Reply& reply = rig.add(sent.emplace_back(request));
      const std::size_t steps = rig.runner.steps.size() + random() % 12;
      rig.step_until([&] { return reply.over || rig.runner.steps.size() >= steps; });
      if (random() % 5 == 0) *reply.cancel = true;
      rig.now += 100ms;
      site.disk->fail(static_cast<MemoryTier::Fault>(random() % 8 > 0 ? 0 : random() % 4));
    }
    rig.drain();
    for (std::size_t index = 0; index < rig.replies.size(); ++index) {
      const Reply& reply = rig.replies[index];
      REQUIRE(reply.failure.empty());
      REQUIRE(cold_reply(sent[index + 1]).starts_with(reply.text));
      REQUIRE((*reply.cancel || reply.text.size() == 4));
    }
    imported += rig.runner.tokens_imported;
    site.restart();
  }
  CHECK(imported > 10000);
}

}  // namespace
}  // namespace reprise::test
