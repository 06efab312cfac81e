#include "core/chat/compress/epochs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/chat/compress/history_view.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::compress {
namespace {

/// The most that a template puts around a message or a call.
constexpr std::size_t kMostFraming = 128;
constexpr std::size_t kMostWarnings = 8;

/// A token is at least a byte.
std::size_t most_tokens(std::span<const Message> messages) {
  std::size_t tokens = 0;
  for (const Message& message : messages) {
    tokens += kMostFraming + message.content.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls) tokens += kMostFraming + call.arguments.size();
    for (const MessagePicture& each : message.pictures) {
      tokens += kMostFraming + each.picture->tokens();
    }
  }
  return tokens;
}

class EpochRunner {
 public:
  EpochRunner(const OpenCompressor& compressor, const Conversation& frame,
              std::span<const Message> messages, const Compressor::Render& render,
              const Interrupted& interrupted, const Partition& partition)
      : compressor_(compressor),
        frame_(frame),
        messages_(messages),
        render_(render),
        interrupted_(interrupted),
        partition_(partition) {}

  EpochResult run(std::span<const TurnBoundary> boundaries, const KeyedCuts& known) && {
    if (known.cuts) adopt(known);
    result_.first_new = result_.epochs.size();
    ShortenedPrompt& whole = result_.rendering = render(boundaries.back().count);
    // Cuts that were made under a lower mark do not bind a conversation that is below this one.
    if (known.cuts && whole.size() + cuts_->removed <= compressor_.high_water(0)) {
      return EpochRunner(compressor_, frame_, messages_, render_, interrupted_, partition_)
          .run(boundaries, {});
    }
    try {
      if (whole.size() > compressor_.high_water(cuts_->settled)) walk(boundaries);
    } catch (const sdk::Failure& failure) {
      check_interrupted();
      warn(fmt::format("it failed, so nothing more was cut: {}", printable(failure.what())));
    }
    if (result_.epochs.size() > result_.first_new && !is_current_)
      whole = render(boundaries.back().count);
    for (std::string& warning : warnings_) whole.prompt.warnings.push_back(std::move(warning));
    return std::move(result_);
  }

 private:
  ShortenedPrompt render(std::size_t count) const { return render(count, *cuts_); }

  ShortenedPrompt render(std::size_t count, const Cuts& cuts) const {
    ShortenedConversation shortened = apply_cuts(frame_, messages_.first(count), cuts);
    if (count < messages_.size()) {
      shortened.conversation.add_generation_prompt = true;
      shortened.conversation.reply_start.reset();
    }
    Prompt prompt = render_(shortened.conversation);
    return {std::move(shortened), std::move(prompt)};
  }

  void check_interrupted() const {
    if (interrupted_()) throw Compressor::Abandoned();
  }

  void adopt(const KeyedCuts& keyed) {
    result_.epochs.push_back(keyed);
    cuts_ = keyed.cuts;
  }

  /// Each boundary is measured as its own request was, so nothing after it has a say. Most need no
  /// measuring, because they cannot have reached the mark, or follow one that no server answered.
  void walk(std::span<const TurnBoundary> boundaries) {
    std::size_t done = cuts_->message_count;
    std::size_t most = done > 0 ? cuts_->settled : compressor_.context;
    bool overflowed = false;
    for (const TurnBoundary& boundary : boundaries) {
      if (boundary.count <= cuts_->message_count) continue;
      const std::size_t previous = std::exchange(done, boundary.count);
      most += most_tokens(messages_.subspan(previous, done - previous));
      const std::uint32_t mark = compressor_.high_water(cuts_->settled);
      const bool last = done == messages_.size();
      if ((most <= mark || overflowed) && !last) continue;
      check_interrupted();
      try {
        ShortenedPrompt now = render(done);
        if (now.size() > mark) run_epoch(boundary, previous, now);
        most = now.size();
        overflowed = most > compressor_.context;
        if (last) result_.rendering = std::move(now);
        is_current_ = last;
      } catch (const Error&) {
        // A template may refuse a conversation's start and yet take all of it.
        if (last) throw;
      }
    }
  }

  /// Messages from `fresh` on are new at this boundary. It leaves `now` as the epoch has made it.
  void run_epoch(const TurnBoundary& boundary, std::size_t fresh, ShortenedPrompt& now) {
    HistoryView view(messages_.first(boundary.count), *cuts_, sizes_of(now, boundary.count),
                     *compressor_.tokenizer, interrupted_, HistoryView::Call::compress, partition_);
    auto outcome = sdk::sized<reprise_epoch>();
    sdk::checked(compressor_.plugin.table->compress, compressor_.editor, view.get(), &outcome);
    check_interrupted();
    outcome.method[sizeof outcome.method - 1] = '\0';
    for (const std::string& warning : view.warnings()) warn(warning);

    Cuts cuts = view.edited();
    const std::uint32_t before = now.size();
    if (view.first_changed() < boundary.count) now = render(boundary.count, cuts);
    cuts.message_count = boundary.count;
    cuts.settled = now.size();
    cuts.removed = std::max(cuts.removed + before, now.size()) - now.size();
    cuts.rewrite.clear();
    if (view.first_changed() < boundary.count) {
      const std::string summary = fmt::format(
          "{} took the prompt from {} to {} tokens, from message {} on, and dropped {} messages",
          printable(outcome.method), before, now.size(), view.first_changed(),
          cuts.dropped() - cuts_->dropped());
      log::info(summary);
      if (view.first_changed() < fresh) cuts.rewrite = summary;
    }
    adopt({boundary.key, std::make_shared<const Cuts>(std::move(cuts))});
  }

  HistoryView::Sizes sizes_of(const ShortenedPrompt& now, std::size_t count) const {
    HistoryView::Sizes sizes{now.size(), std::vector<std::uint32_t>(count)};
    const std::vector<std::size_t>& origins = now.shortened.origins;
    const std::vector<std::uint32_t>& starts = now.prompt.boundaries;
    for (std::size_t index = 0; index < origins.size(); ++index) {
      if (origins[index] == ShortenedConversation::kStandIn) continue;
      sizes.messages[origins[index]] = starts.at(index + 1) - starts[index];
    }
    return sizes;
  }

  /// Also logged, since a request that then proves too long has no report.
  void warn(const std::string& line) {
    const std::string warning = fmt::format("the compressor {}: {}", compressor_.plugin.name, line);
    if (warnings_.size() == kMostWarnings || std::ranges::count(warnings_, warning) > 0) return;
    log::warning(warning);
    warnings_.push_back(warning);
  }

  const OpenCompressor& compressor_;
  const Conversation& frame_;
  std::span<const Message> messages_;
  const Compressor::Render& render_;
  const Interrupted& interrupted_;
  const Partition& partition_;

  std::shared_ptr<const Cuts> cuts_ = std::make_shared<const Cuts>();
  EpochResult result_;
  bool is_current_ = false;  ///< The walk has rendered the whole conversation with its last cuts.
  std::vector<std::string> warnings_;
};

}  // namespace

std::uint32_t OpenCompressor::high_water(std::uint32_t settled) const {
  return std::min(plugin.table->high_water(editor, settled), context);
}

EpochResult run_epochs(const OpenCompressor& compressor, const Conversation& frame,
                       std::span<const Message> messages, std::span<const TurnBoundary> boundaries,
                       const KeyedCuts& known, const Compressor::Render& render,
                       const Interrupted& interrupted, const Partition& partition) {
  return EpochRunner(compressor, frame, messages, render, interrupted, partition)
      .run(boundaries, known);
}

}  // namespace reprise::compress
