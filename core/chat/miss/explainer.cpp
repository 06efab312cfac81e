#include "core/chat/miss/explainer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/chat/miss/difference.hpp"
#include "core/chat/miss/outline.hpp"
#include "core/chat/miss/reasons.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::miss {
namespace {

using cache::ConversationSummary;

/// A reply's last token and those that close it are prefilled by the next turn, for the first time.
/// They are at most so many.
constexpr std::uint32_t kClosingTokens = 8;

Miss lost(const Loss& loss, std::string detail) {
  const Reason reason = loss.kind == Loss::Kind::damaged       ? Reason::damaged
                        : loss.kind == Loss::Kind::tier_failed ? Reason::tier_failed
                                                               : Reason::evicted;
  return make_miss(reason, std::move(detail));
}

Miss other_model(const ModelIdentity& before, const ModelIdentity& now) {
  std::vector<std::string> changes;
  if (before.weights != now.weights) {
    changes.push_back(before.name == now.name
                          ? fmt::format("the weights of {} have changed", quote(now.name))
                          : fmt::format("the weights were those of {}", quote(before.name)));
  }
  if (before.kv_layout != now.kv_layout) {
    changes.push_back(fmt::format("the KV layout (use.kv) was {} and is {}",
                                  quote(before.kv_layout), quote(now.kv_layout)));
  }
  if (before.numerics != now.numerics) {
    changes.push_back(fmt::format("the backend's numerics were {} and are {}",
                                  quote(before.numerics), quote(now.numerics)));
  }
  return make_miss(Reason::other_model,
                   "its last turn was served otherwise: " + join(changes, "; "));
}

/// The search for the reason of one miss.
class Diagnosis {
 public:
  explicit Diagnosis(const cache::ReuseFacts& facts)
      : facts_(facts),
        prompt_(facts.prompt),
        match_(facts.match),
        chat_(ChatPromptOutline::of(prompt_)),
        turn_(match_.summary ? ChatTurnOutline::of(*match_.summary) : nullptr) {}

  std::optional<Miss> miss() const {
    if (prompt_.needs_all_logits) {
      return make_miss(Reason::not_cached, "a prompt that is scored is read from its start");
    }
    std::optional<Miss> miss = cause();
    const bool is_rewritten = miss && (miss->reason == name_of(Reason::history_edited) ||
                                       miss->reason == name_of(Reason::tools_changed));
    if (is_rewritten && chat_ != nullptr && !chat_->compression().empty()) {
      miss = make_miss(Reason::compressed, chat_->compression());
    }
    if (!miss || prompt_.cacheable) return miss;
    return make_miss(Reason::not_cached, "the request asked not to be cached; " + miss->detail);
  }

 private:
  std::optional<Miss> cause() const {
    if (facts_.reused > 0 && facts_.reused == prompt_.limit()) return std::nullopt;
    if (const Loss& fault = facts_.unusable; fault.kind != Loss::Kind::unknown) {
      return lost(fault, fault.detail);
    }
    std::optional<Miss> miss = outran_the_summary() ? std::nullopt : by_summary();
    if (miss) return miss;
    return chat_ != nullptr ? beyond_the_summary() : for_want_of_an_answer();
  }

  std::optional<Miss> by_summary() const {
    if (match_.foreign) return by_foreign_summary();
    if (!match_.summary) return without_summary();

    const ConversationSummary& summary = *match_.summary;
    const std::uint32_t reused = facts_.reused;
    const std::uint32_t evicted = std::max(facts_.expected, reused) - reused;
    const std::uint32_t edited = match_.continued ? 0 : summary.length() - match_.common;
    if (edited > evicted) {
      Miss miss = difference();
      if (evicted > 0 && facts_.lacks_window)
        miss.detail += "; before that, " + loss_of(evicted).detail;
      return miss;
    }
    if (evicted > 0) return loss_of(evicted);
    if (reused >= std::min(match_.common, prompt_.input_end())) return std::nullopt;
    if (match_.common < summary.length()) return difference();
    return make_miss(
        Reason::not_cached,
        "the previous reply ended in text that was held back, such as a stop string, and "
        "recurrent state cannot be wound back; that reply was read again");
  }

  /// Without a reply it starts a run of its own, however like an earlier one it opens.
  bool is_first_turn() const { return chat_ != nullptr && !chat_->has_replies; }

  bool has_later_replies() const {
    return turn_ != nullptr && chat_->has_later_replies(*match_.summary);
  }

  /// Explains messages that are as they were, with tokens that are not.
  std::optional<Miss> by_lost_transcript() const {
    const ConversationSummary& summary = *match_.summary;
    if (chat_ == nullptr || turn_ == nullptr || !chat_->repeats_input(*turn_)) return {};
    if (has_later_replies()) {
      if (std::optional<Miss> miss = beyond_the_summary()) return miss;
    }
    if (!chat_->recalled()) return {};
    const auto& [has_all_replies, loss] = *chat_->recalled();
    const std::string record = "the record of an earlier reply's tokens ";
    if (!has_all_replies && loss.kind != Loss::Kind::unknown) {
      return lost(loss, record + "is lost: " + loss.detail);
    }
    if (!is_in_unchanged_reply(match_.common) &&
        !is_in_unchanged_reply(match_.common + summary.blur())) {
      return {};
    }
    if (!has_all_replies) {
      return make_miss(Reason::evicted, record + "is neither in memory nor in a tier");
    }
    if (summary.was_served_here() && match_.common >= summary.input_end) return {};
    return make_miss(
        Reason::served_elsewhere,
        "two servers have given one of its replies different tokens, as one of them had no "
        "record of it");
  }

  /// A reply that was edited is not in the transcript either, though nothing was lost.
  bool is_in_unchanged_reply(std::uint32_t position) const {
    const std::vector<MessagePrint>& messages = chat_->input().messages;
    const auto after = std::ranges::upper_bound(prompt_.boundaries, position);
    const std::size_t index = after - prompt_.boundaries.begin() - 1;
    if (index >= messages.size() || messages[index].role != Role::assistant) return false;
    const MessagePrint& echo = messages[index];
    if (index >= turn_->parts()) {
      return turn_->reply().content.equals(text_of(echo.content)) && echo.reasoning.size == 0 &&
             echo.calls == 0;
    }
    const MessagePrint& before = turn_->input().messages[index];
    return before.reasoning.equals(text_of(echo.reasoning)) && before.calls == echo.calls &&
           before.labels == echo.labels;
  }

  Miss difference() const {
    if (std::optional<Miss> miss = by_lost_transcript()) return *miss;
    Miss miss = describe_difference(*match_.summary, prompt_, match_.common);
    if (!is_first_turn()) return miss;
    return make_miss(Reason::new_conversation,
                     "it is a first turn, and parts from an earlier conversation: " + miss.detail);
  }

  Miss by_foreign_summary() const {
    const ConversationSummary& summary = *match_.foreign;
    const ModelIdentity& ours = facts_.model;
    const bool is_repeated =
        (summary.model.name == ours.name || summary.model.weights == ours.weights) &&
        summary.has_prompt(prompt_.given());
    if (!is_first_turn() || is_repeated) return other_model(summary.model, ours);
    return make_miss(Reason::new_conversation,
                     "it opens much as an earlier one did, which another model served");
  }

  /// Whoever gave a reply has prefilled all before it. No summary tells of that turn, so it was
  /// another server's, or its summary is lost.
  std::optional<Miss> beyond_the_summary() const {
    const std::optional<std::size_t> reply = chat_->last_reply();
    if (!reply || prompt_.boundaries.size() <= *reply + 1) return {};
    const std::uint32_t reused = facts_.reused;
    const std::uint32_t end = prompt_.boundaries[*reply + 1];
    if (reused >= end) return {};
    if (const ConversationSummary* summary = match_.summary.get();
        summary != nullptr && match_.common == summary->length() && !has_later_replies()) {
      if (summary->unfinished) return summary->unfinished;
      if (summary->was_served_here() || summary->length() >= summary->input_end) return {};
    }
    // A reply ends a few tokens before its message does, and has a resume point there.
    const bool is_at_point = facts_.is_hybrid || reused % cache::kPageTokens != 0;
    if (is_at_point && reused > prompt_.boundaries[*reply] && reused + kClosingTokens >= end) {
      return {};
    }
    const std::string tokens =
        fmt::format("{} tokens, up to the end of message {},", end - reused, *reply);
    if (const Loss& loss = facts_.summary_loss; loss.kind == Loss::Kind::tier_failed) {
      return lost(loss, fmt::format("{} could not be looked for: {}", tokens, loss.detail));
    }
    return make_miss(Reason::served_elsewhere,
                     tokens +
                         " are of earlier turns that neither this server nor a tier has; the "
                         "server that answered them has not saved them, or they were evicted");
  }

  /// A raw prompt does not show where turns end, so only the tiers know whether its end is new.
  std::optional<Miss> for_want_of_an_answer() const {
    const bool has_answer =
        !facts_.tiers_were_late && facts_.summary_loss.kind != Loss::Kind::tier_failed;
    if (has_answer || !facts_.has_peers) return {};
    return make_miss(
        Reason::tier_failed,
        "the tiers did not say in time whether another server has read its new tokens, as "
        "one has for earlier prompts");
  }

  /// Another server, or a branch that is forgotten, took the conversation further than any summary.
  bool outran_the_summary() const {
    const std::uint32_t reused = facts_.reused;
    if (match_.summary && reused < match_.common + cache::kFewTokens) return false;
    if (prompt_.boundaries.empty()) return match_.summary != nullptr;
    // Up to the end of its opening, a prompt may share its tokens with any conversation.
    const auto opening_end = std::ranges::upper_bound(prompt_.boundaries, prompt_.preamble_end());
    return !match_.foreign && opening_end != prompt_.boundaries.end() && reused >= *opening_end;
  }

  Miss without_summary() const {
    const Loss& loss = facts_.summary_loss;
    if (loss.kind != Loss::Kind::unknown) return lost(loss, loss.detail);
    return make_miss(Reason::new_conversation, "it continues no recent conversation");
  }

  Miss loss_of(std::uint32_t count) const {
    const std::string tokens = fmt::format(
        "{}{} of its tokens", facts_.lacks_window ? "the window pages for " : "", count);
    if (facts_.slowest_tier == nullptr && facts_.lacks_window) {
      return make_miss(Reason::evicted,
                       tokens +
                           " were not resident, since only a few windows of a conversation are; "
                           "add a tier to use.tiers, which keeps them all");
    }
    if (facts_.slowest_tier == nullptr) {
      return make_miss(Reason::evicted,
                       tokens +
                           " did not stay resident, and there is no tier to take them; raise "
                           "memory.cache (within memory.limit), or add a tier to use.tiers");
    }
    if (const Loss& loss = facts_.missing; loss.kind != Loss::Kind::unknown) {
      return lost(loss, fmt::format("{} were lost: {}", tokens, loss.detail));
    }
    const ConversationSummary& summary = *match_.summary;
    if (summary.was_served_here() && summary.write_status->fault) {
      return make_miss(Reason::tier_failed, fmt::format("{} were not written: {}", tokens,
                                                        *summary.write_status->fault));
    }
    if (!summary.was_served_here() && !summary.saved) {
      return make_miss(Reason::evicted,
                       tokens +
                           " were only resident in the server that read them, which has stopped "
                           "or has not saved them yet; a lower cache.persist_every loses less, "
                           "and \"0s\" nothing");
    }
    const TierStatus& tier = *facts_.slowest_tier;
    return make_miss(
        Reason::evicted,
        fmt::format("{} are no longer in the {} tier ({}): they were deleted, or made way for "
                    "others, which a larger plugin.{}.size would prevent{}",
                    tokens, tier.name, tier.place, tier.name,
                    facts_.lacks_window ? ", or it was too far behind to take them" : ""));
  }

  const cache::ReuseFacts& facts_;
  const cache::PromptView& prompt_;
  const cache::ConversationMatch& match_;
  const ChatPromptOutline* chat_;  ///< This is null for a raw prompt.
  const ChatTurnOutline* turn_;    ///< This is null unless it matches a turn that was not raw.
};

class MissExplainer final : public cache::Explainer {
 public:
  std::optional<Miss> explain(const cache::ReuseFacts& facts) const override {
    std::optional<Miss> miss = Diagnosis(facts).miss();
    if (!facts.prompt.preempted_at) return miss;
    const bool is_loss = miss && find_reason(miss->reason)->is_loss;
    return make_miss(
        is_loss ? find_reason(miss->reason)->reason : Reason::evicted,
        fmt::format(
            "the request was set aside while memory.live was full, and {} tokens were read again{}",
            *facts.prompt.preempted_at - facts.reused, miss ? ": " + miss->detail : ""));
  }

  std::optional<Miss> explain_late_answer(std::uint32_t reused,
                                          std::uint32_t available) const override {
    if (available <= reused + kClosingTokens) return std::nullopt;
    return make_miss(Reason::served_elsewhere,
                     fmt::format("another server had read {} more of its tokens, but the tiers "
                                 "were too slow to say so",
                                 available - reused));
  }
};

}  // namespace

const cache::Explainer& explainer() {
  static const MissExplainer instance;
  return instance;
}

}  // namespace reprise::miss
