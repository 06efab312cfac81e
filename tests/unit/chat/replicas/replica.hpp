// A server from messages to replies, over a fake model and a tier that others may share.
#pragma once

#include "tests/support/tier_link.hpp"
#include "tests/unit/chat/transcript/rehearsal.hpp"
#include "tests/unit/engine/cache/site.hpp"

namespace reprise::test {

/// As Qwen3's does, it opens a reply with a block that it leaves out of earlier ones.
inline constexpr const char* kRewriting = R"(
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' + m.content + '<|out|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n<think>\n\n</think>\n\n' }}{% endif %})";

inline const Tokenizer& replica_tokenizer() {
  static const Tokenizer tokenizer = make_tokenizer(history_vocabulary({"<|in|>", "<|out|>"}));
  return tokenizer;
}

/// Change the public fields, then `start`.
struct Replica {
  Replica(std::shared_ptr<MemoryTier> shared_tier, bool hybrid) : shared(std::move(shared_tier)) {
    capacity.vocabulary = 300;
    capacity.context = 32768;
    capacity.pool_tokens = 65536;
    capacity.step_tokens = 256;
    capacity.state_bytes = hybrid ? kStateBytes : 0;
    capacity.state_slots = hybrid ? 2 : 0;
    log::set_level(log::Level::error);
  }

  /// Whatever the last start had not written by now is lost.
  void start() {
    if (link) link->is_cut = true;
    rig.reset();
    prompt_builder.reset();
    store.reset();
    std::vector<std::shared_ptr<Tier>> tiers{link = std::make_shared<TierLink>(shared)};
    if (local) tiers.insert(tiers.begin(), local);
    store = make_store(tiers, policy, store_options);
    store->flush();
    options.store = store.get();
    options.policy = &policy;
    prompt_builder = std::make_unique<PromptBuilder>(chat_template, replica_tokenizer(),
                                                     PromptBuilder::Options{.store = store.get()});
    rig = std::make_unique<Rig>(capacity, Layout::shared_pages, 2, options);
  }

  /// A request on its way. Its letters merge, so a reply is not tokenized as it was sampled.
  struct Turn {
    Prompt prompt;
    Request request;
    const Reply* reply = nullptr;
  };

  Turn begin(const Conversation& talk) const {
    Turn turn{prompt_builder->render(talk), raw("", 12)};
    for (const char letter : {'m', 'o', 'r'})
      turn.request.sampling.logit_bias.emplace_back(letter, 50);
    turn.request.prompt = turn.prompt.tokens;
    turn.request.boundaries = turn.prompt.boundaries;
    turn.request.outline = std::make_shared<miss::ChatPromptOutline>(
        turn.prompt.conversation, turn.prompt.boundaries, turn.prompt.recalled);
    turn.reply = &rig->add(turn.request);
    return turn;
  }

  /// Steps until the reply is over, checks it against a cold run, and remembers it.
  const Reply& finish(const Turn& turn, std::chrono::milliseconds per_step = {}) const {
    rig->step_until([&] {
      rig->now += per_step;
      return turn.reply->over;
    });
    const Reply& reply = *turn.reply;
    REQUIRE(rig->runner.violations.empty());
    REQUIRE(reply.failure.empty());
    REQUIRE((*reply.cancel ? cold_reply(turn.request).starts_with(reply.text)
                           : cold_reply(turn.request) == reply.text));
    prompt_builder->remember(*turn.prompt.turn, reply.text, reply.end.tokens);
    return reply;
  }

  /// Runs a turn, and adds its reply and another question to the conversation.
  const Reply& answer(Conversation& talk, std::chrono::milliseconds per_step = {}) const {
    const Reply& reply = finish(begin(talk), per_step);
    talk.messages.push_back({Role::assistant, reply.text});
    talk.messages.push_back({Role::user, prose(30, talk.messages.size())});
    return reply;
  }

  void settle() const {
    rig->drain();
    store->flush();
  }

  Capacity capacity = kRoomy;
  CacheOptions options{.identity = {"tiny", {1}, "f16", "exact"}, .persist_every = 0s};
  StoreOptions store_options;
  std::shared_ptr<MemoryTier> local;  ///< A faster tier of its own, if set.

  std::shared_ptr<MemoryTier> shared;
  ChatTemplate chat_template{kRewriting, "test", {}};
  LruPolicy policy;
  std::shared_ptr<TierLink> link;
  std::unique_ptr<Store> store;
  std::unique_ptr<PromptBuilder> prompt_builder;
  std::unique_ptr<Rig> rig;
};

inline std::shared_ptr<MemoryTier> new_shared_tier() {
  return std::make_shared<MemoryTier>("redis", 1 << 30);
}

}  // namespace reprise::test
