#include "core/engine/cache/reasons.hpp"
#include <fmt/core.h>
#include <algorithm>
#include <optional>
#include <string>
#include <vector>
#include "core/engine/cache/resume_points.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::cache {
namespace {

std::string differs_at(const Fingerprint& before, std::string_view after,
                       std::string_view part = "") {
  const auto [common, exact] = before.overlap(after);
  const std::string where = fmt::format("differs at byte {}{}", common, part);
  return exact ? where : fmt::format("{}, or up to {} bytes later", where, Fingerprint::kBlock - 1);
}

std::optional<std::string> tools_difference(const std::vector<Fingerprint>& before,
                                            const std::vector<std::string>& after) {
  const std::size_t index =
      std::ranges::mismatch(before, after, &Fingerprint::equals).in1 - before.begin();
  if (before.size() != after.size()) {
    return fmt::format(
        "the list went from {} to {} tools, and differs at tool {}; the tools stand where the "
        "template puts them, since a model that is told of the change later calls them less well",
        before.size(), after.size(), index);
  }
  if (index == before.size()) return std::nullopt;
  return fmt::format("tool {} {}", index, differs_at(before[index], after[index]));
}

std::string about_message(std::size_t index, const Message& message, const std::string& what) {
  return fmt::format("message {} ({}) {}", index, role_name(message.role), what);
}

std::optional<std::string> text_difference(const MessagePrint& before, const Message& after) {
  if (before.role != after.role) return fmt::format("had the role {}", role_name(before.role));
  if (!before.content.equals(after.content)) return differs_at(before.content, after.content);
  if (!before.reasoning.equals(after.reasoning)) {
    return differs_at(before.reasoning, after.reasoning, " of its reasoning");
  }
  if (before.calls != calls_of(after)) return "differs in its tool calls";
  if (const std::vector<std::uint64_t> pictures = pictures_of(after); pictures != before.pictures) {
    return fmt::format("differs in picture {}",
                       std::ranges::mismatch(pictures, before.pictures).in1 - pictures.begin());
  }
  return std::nullopt;
}

/// For tokens that part within the earlier prompt.
std::string prompt_difference(const Outline& before, const Conversation& after,
                              std::size_t common) {
  const std::size_t count = std::min(before.messages.size(), after.messages.size());
  for (std::size_t index = 0; index < count; ++index) {
    if (const auto what = text_difference(before.messages[index], after.messages[index])) {
      return about_message(index, after.messages[index], *what);
    }
  }
  if (before.variables != digest(after.template_variables)) {
    return "the template's variables changed";
  }
  // Most templates print neither names nor ids, so these are suspected last.
  for (std::size_t index = 0; index < count; ++index) {
    if (before.messages[index].labels == labels_of(after.messages[index])) continue;
    return about_message(index, after.messages[index], "differs in its name or a call's id");
  }
  if (count < before.messages.size()) return fmt::format("message {} was removed", count);
  if (count < after.messages.size() && after.messages[count].role != Role::assistant) {
    return about_message(count, after.messages[count], "stands where the reply did");
  }
  return fmt::format("the messages are the same, but the template rewrote them from token {}",
                     common);
}

/// For tokens that part within the earlier reply.
std::string reply_difference(const Outline& before, const Conversation& after, std::size_t common) {
  const std::size_t index = before.messages.size();
  if (index >= after.messages.size()) return prompt_difference(before, after, common);
  const Message& echo = after.messages[index];
  // The summary has the reply as the model wrote it, in which such parts have no bytes of their
  // own.
  const bool has_parts = !echo.reasoning.empty() || !echo.tool_calls.empty();
  if (has_parts && !before.reply.content.equals(echo.content)) {
    return about_message(
        index, echo, fmt::format("parts from the reply as it was sampled, at token {}", common));
  }
  return about_message(
      index, echo,
      text_difference(before.reply, echo)
          .value_or(fmt::format("is the reply as it was sent, but parts from the sampled tokens at "
                                "token {}: it tokenizes differently, or the template rewrote it",
                                common)));
}

}  // namespace

Miss describe_difference(const ConversationSummary& earlier, const PromptView& prompt,
                         std::size_t common) {
  const bool in_reply = common >= earlier.prompt_length;
  if (!earlier.outline || prompt.conversation == nullptr) {
    return {"history_edited", fmt::format("token {}{} differs from the earlier {}", common,
                                          earlier.tokens.text ? "" : ", or one of the next 15,",
                                          in_reply ? "reply" : "prompt")};
  }
  const Outline& before = *earlier.outline;
  const Conversation& after = *prompt.conversation;
  // A template may open a new reply otherwise than an old one, so an edit shows in its header.
  const std::size_t reply = before.messages.size();
  const bool is_other_reply = common + earlier.blur() >= earlier.input_end &&
                              reply < after.messages.size() &&
                              after.messages[reply].role == Role::assistant &&
                              !before.reply.content.equals(after.messages[reply].content) &&
                              prompt.recalled && repeats_input(prompt, earlier);
  if (in_reply || is_other_reply)
    return {"history_edited", reply_difference(before, after, common)};
  if (const auto what = tools_difference(before.tools, after.tools))
    return {"tools_changed", *what};
  return {"history_edited", prompt_difference(before, after, common)};
}

namespace {

const char* reason_for(Loss::Kind kind) {
  if (kind == Loss::Kind::damaged) return "damaged";
  return kind == Loss::Kind::tier_failed ? "tier_failed" : "evicted";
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
  return {"other_model", "its last turn was served otherwise: " + join(changes, "; ")};
}

class Inquiry {
 public:
  Inquiry(const Context& context, const PromptView& prompt, const PageChain& chain,
          const ConversationIndex::Match& match, const Restored& restored)
      : context_(context), prompt_(prompt), chain_(chain), match_(match), restored_(restored) {}

  std::optional<Miss> miss() const {
    const std::uint32_t reused = restored_.position;
    if (reused > 0 && reused == prompt_.limit()) return std::nullopt;
    if (const Loss& fault = restored_.fault; fault.kind != Loss::Kind::unknown) {
      return Miss{reason_for(fault.kind), fault.detail};
    }
    std::optional<Miss> miss = outran_the_summary() ? std::nullopt : by_summary();
    if (miss) return miss;
    return prompt_.conversation != nullptr ? beyond_the_summary() : for_want_of_an_answer();
  }

 private:
  std::optional<Miss> by_summary() const {
    if (match_.foreign) return by_foreign_summary();
    if (!match_.summary) return without_summary();

    const ConversationSummary& summary = *match_.summary;
    const std::uint32_t reused = restored_.position;
    const std::uint32_t evicted = std::max(expected(), reused) - reused;
    const std::uint32_t edited = match_.continued ? 0 : summary.length() - match_.common;
    // When both happened, the reason is the one that cost more.
    if (edited > evicted) return difference();
    if (evicted > 0) return loss_of(evicted);
    if (reused >= std::min(match_.common, prompt_.input_end())) return std::nullopt;
    if (match_.common < summary.length()) return difference();
    return Miss{"not_cached",
                "the previous reply ended in text that was held back, such as a stop string, and "
                "recurrent state cannot be wound back; that reply was read again"};
  }

  /// Without a reply it starts a run of its own, however like an earlier one it opens.
  bool is_first_turn() const { return prompt_.conversation != nullptr && !last_reply(prompt_); }

  /// For messages that are as they were, and tokens that are not.
  std::optional<Miss> by_lost_transcript() const {
    const ConversationSummary& summary = *match_.summary;
    if (!repeats_input(prompt_, summary)) return {};
    if (has_later_replies(prompt_, summary)) {
      if (std::optional<Miss> miss = beyond_the_summary()) return miss;
    }
    if (!prompt_.recalled) return {};
    const auto& [has_all_replies, loss] = *prompt_.recalled;
    const std::string lost = "the record of an earlier reply's tokens ";
    if (!has_all_replies && loss.kind != Loss::Kind::unknown) {
      return Miss{reason_for(loss.kind), lost + "is lost: " + loss.detail};
    }
    if (!is_in_unchanged_reply(match_.common) &&
        !is_in_unchanged_reply(match_.common + summary.blur()))
      return {};
    if (!has_all_replies) return Miss{"evicted", lost + "is neither in memory nor in a tier"};
    if (summary.write_status && match_.common >= summary.input_end) return {};
    return Miss{"served_elsewhere",
                "two servers have given one of its replies different tokens, as one of them had no "
                "record of it"};
  }

  /// An edited reply has no summary either.
  bool is_in_unchanged_reply(std::uint32_t position) const {
    const Outline& before = *match_.summary->outline;
    const std::vector<Message>& messages = prompt_.conversation->messages;
    const auto after = std::ranges::upper_bound(prompt_.boundaries, position);
    const std::size_t index = after - prompt_.boundaries.begin() - 1;
    if (index >= messages.size() || messages[index].role != Role::assistant) return false;
    const Message& echo = messages[index];
    if (index >= before.messages.size()) {
      return before.reply.content.equals(echo.content) && echo.reasoning.empty() &&
             echo.tool_calls.empty();
    }
    const MessagePrint& print = before.messages[index];
    return print.reasoning.equals(echo.reasoning) && print.calls == calls_of(echo) &&
           print.labels == labels_of(echo);
  }

  Miss difference() const {
    if (std::optional<Miss> miss = by_lost_transcript()) return *miss;
    Miss miss = describe_difference(*match_.summary, prompt_, match_.common);
    if (!is_first_turn()) return miss;
    return {"new_conversation",
            "it is a first turn, and parts from an earlier conversation: " + miss.detail};
  }

  Miss by_foreign_summary() const {
    const ConversationSummary& summary = *match_.foreign;
    const ModelIdentity& ours = context_.options.identity;
    const bool is_repeated =
        (summary.model.name == ours.name || summary.model.weights == ours.weights) &&
        summary.has_prompt(prompt_.given());
    if (!is_first_turn() || is_repeated) return other_model(summary.model, ours);
    return {"new_conversation", "it opens much as an earlier one did, which another model served"};
  }

  /// Whoever gave a reply has read all before it. No summary tells of that turn, so it was another
  /// server's, or its summary is lost.
  std::optional<Miss> beyond_the_summary() const {
    const std::optional<std::size_t> reply = last_reply(prompt_);
    if (!reply || prompt_.boundaries.size() <= *reply + 1) return {};
    const std::uint32_t reused = restored_.position;
    const std::uint32_t end = prompt_.boundaries[*reply + 1];
    if (reused >= end) return {};
    if (const ConversationSummary* summary = match_.summary.get();
        summary && match_.common == summary->length() && !has_later_replies(prompt_, *summary)) {
      if (summary->unfinished) return summary->unfinished;
      if (summary->write_status || summary->length() >= summary->input_end) return {};
    }
    // A reply ends a few tokens before its message does, and has a resume point there.
    const bool is_at_point = context_.hybrid() || reused % kPageTokens != 0;
    if (is_at_point && reused > prompt_.boundaries[*reply] && reused + kClosingTokens >= end)
      return {};
    const std::string lost =
        fmt::format("{} tokens, up to the end of message {},", end - reused, *reply);
    if (const Loss& loss = restored_.summary_loss; loss.kind == Loss::Kind::tier_failed) {
      return Miss{"tier_failed", fmt::format("{} could not be looked for: {}", lost, loss.detail)};
    }
    return Miss{"served_elsewhere",
                lost +
                    " are of earlier turns that neither this server nor a tier has; the server "
                    "that answered them has not saved them, or they were evicted"};
  }

  /// A raw prompt does not show where turns end, so only the tiers know whether its end is new.
  std::optional<Miss> for_want_of_an_answer() const {
    const bool has_answer =
        !restored_.late && restored_.summary_loss.kind != Loss::Kind::tier_failed;
    if (has_answer || !context_.has_peers) return {};
    return Miss{"tier_failed",
                "the tiers did not say in time whether another server has read its new tokens, as "
                "one has for earlier prompts"};
  }

  /// Another server, or a branch that is forgotten, took the conversation further than any summary.
  bool outran_the_summary() const {
    const std::uint32_t reused = restored_.position;
    if (match_.summary && reused < match_.common + kFewTokens) return false;
    if (prompt_.boundaries.empty()) return match_.summary != nullptr;
    // Up to the end of its opening, a prompt may share its tokens with any conversation.
    const auto opening_end = std::ranges::upper_bound(prompt_.boundaries, system_end(prompt_));
    return !match_.foreign && opening_end != prompt_.boundaries.end() && reused >= *opening_end;
  }

  Miss without_summary() const {
    const Loss& loss = restored_.summary_loss;
    if (loss.kind == Loss::Kind::unknown) {
      return {"new_conversation", "it continues no recent conversation"};
    }
    return {reason_for(loss.kind), loss.detail};
  }

  /// Where it would have resumed had nothing been lost.
  std::uint32_t expected() const {
    const std::uint32_t most = std::min(match_.common, prompt_.limit());
    return std::max(context_.hybrid() ? 0 : page_start(most),
                    match_.summary->last_resume_point(most));
  }

  Miss loss_of(std::uint32_t tokens) const {
    const std::string lost = fmt::format("{} of its tokens", tokens);
    if (context_.store == nullptr) {
      return {"evicted", lost +
                             " did not stay resident, and there is no tier to take them; raise "
                             "memory.cache (within memory.limit), or add a tier to use.tiers"};
    }
    const std::uint32_t position = expected();
    const Loss loss = context_.store->loss(restored_.reach < page_start(position)
                                               ? chain_.pages()[restored_.reach / kPageTokens]
                                               : chain_.point(position));
    if (loss.kind != Loss::Kind::unknown) {
      return {reason_for(loss.kind), fmt::format("{} were lost: {}", lost, loss.detail)};
    }
    const ConversationSummary& summary = *match_.summary;
    if (summary.write_status && summary.write_status->fault) {
      return {"tier_failed",
              fmt::format("{} were not written: {}", lost, *summary.write_status->fault)};
    }
    if (!summary.write_status && !summary.saved) {
      return {"evicted", lost +
                             " were only resident in the server that read them, which has stopped "
                             "or has not saved them yet; a lower cache.persist_every loses less, "
                             "and \"0s\" nothing"};
    }
    const TierStatus& tier = context_.tiers.back();
    return {"evicted",
            fmt::format("{} are no longer in the {} tier ({}): they were deleted, or made way for "
                        "others, which a larger plugin.{}.size would prevent",
                        lost, tier.name, tier.place, tier.name)};
  }

  const Context& context_;
  const PromptView& prompt_;
  const PageChain& chain_;
  const ConversationIndex::Match& match_;
  const Restored& restored_;
};

}  // namespace

bool is_loss(const Miss& miss) {
  return miss.reason == "evicted" || miss.reason == "damaged" || miss.reason == "tier_failed" ||
         miss.reason == "not_cached";
}

std::optional<Miss> explain(const Context& context, const PromptView& prompt,
                            const PageChain& chain, const ConversationIndex::Match& match,
                            const Restored& restored) {
  if (prompt.needs_all_logits) {
    return Miss{"not_cached", "a prompt that is scored is read from its start"};
  }
  std::optional<Miss> miss = Inquiry(context, prompt, chain, match, restored).miss();
  const bool rewritten =
      miss && (miss->reason == "history_edited" || miss->reason == "tools_changed");
  if (rewritten && !prompt.epoch.empty()) {
    miss = Miss{"compressed", std::string(prompt.epoch)};
  }
  if (!miss || prompt.cacheable) return miss;
  return Miss{"not_cached", "the request asked not to be cached; " + miss->detail};
}

}  // namespace reprise::cache
