#include "core/engine/cache/resume_point_planner.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/engine/cache/places.hpp"

namespace reprise::cache {
namespace {

constexpr std::size_t kBranches = 4;
/// More are left to the tiers' own eviction. Only writes that keep failing bring so many.
constexpr std::size_t kMostSuperseded = 4096;
/// How often a long read is saved when cache.persist_every is 0, which would mean at every step.
constexpr double kProgressSeconds = 10;

}  // namespace

ResumePointPlanner::ResumePointPlanner(Context& context, ResumePointCache& states,
                                       ResidentSequence& entry, const PromptView& prompt,
                                       const ConversationIndex::Match& match, std::uint32_t known)
    : context_(context),
      states_(states),
      entry_(entry),
      prompt_(prompt),
      start_(length()),
      parent_(match.follows ? match.record : nullptr),
      last_saved_(context.now()) {
  if (parent_) {
    branches_ = parent_->branches;
  } else if (const std::uint32_t parting = std::max(known, match.common);
             parting > start_ + kFewTokens) {
    branches_.push_back(parting);
  }
  if (branches_.size() > kBranches) branches_.erase(branches_.begin(), branches_.end() - kBranches);
  if (context.options.policy == nullptr) return;
  for (const std::uint32_t at : optional_points(prompt, branches_, *context.options.policy)) {
    // A dense model's pages serve every edit.
    if (context.hybrid() || at == system_end(prompt)) optional_.insert(at);
  }
}

std::uint32_t ResumePointPlanner::max_chunk() const {
  const std::uint32_t input_end = prompt_.input_end();
  if (!context_.hybrid() || length() >= input_end) return std::numeric_limits<std::uint32_t>::max();
  const auto next = optional_.upper_bound(length());
  return (next == optional_.end() ? input_end : *next) - length();
}

void ResumePointPlanner::share_up_to(std::uint32_t position) {
  if (!context_.hybrid() || position <= length() || position >= prompt_.input_end()) return;
  const auto near = optional_.lower_bound(position - std::min(position, kFewTokens));
  if (near != optional_.end() && *near <= position) return;
  optional_.insert(position);
  branches_.push_back(position);
}

void ResumePointPlanner::passed(std::uint32_t before) {
  const std::uint32_t input_end = prompt_.input_end();
  if (before >= input_end) return;
  if (length() >= input_end) return make(input_end, true);

  const double now = context_.now();
  const double every = context_.persist_every() > 0 ? context_.persist_every() : kProgressSeconds;
  if (context_.store != nullptr && now - last_saved_ >= every) {
    make(length(), true);
    entry_.due_at = last_saved_ = now;
  } else if (context_.hybrid() && optional_.contains(length())) {
    make(length(), false);
  }
}

/// A dense model's point is exported only when it is written.
void ResumePointPlanner::make(std::uint32_t position, bool newest) {
  made_.push_back(entry_.chain.point(position));
  if (context_.hybrid() && states_.find(made_.back()) == nullptr) {
    ExportedBlob blob = export_point(context_, entry_, position);
    const auto next = optional_.lower_bound(position);
    if (!newest && next != optional_.begin()) blob.info.tokens -= *std::prev(next);
    blob.info.newest = newest;
    states_.add(std::move(blob), entry_.write_status);
  }
  if (!newest) return;
  entry_.due[position] = true;
  entry_.due_at = std::min(entry_.due_at, last_saved_ + context_.persist_every());
}

std::uint32_t ResumePointPlanner::finish(std::uint32_t end) {
  if (prompt_.input_end() > 0 && prompt_.input_end() <= end) newest_.insert(prompt_.input_end());
  // Recurrent state that has seen tokens which the client has not is of no use to anyone.
  if (!context_.hybrid() || end == length()) {
    last_saved_ = context_.now();
    make(end, true);
    newest_.insert(end);
  }
  return newest_.empty() ? 0 : *newest_.rbegin();
}

/// This turn may be a side request, and its conversation go on from where the turn began, or from
/// the start of the new message. 0 if it follows no turn.
std::uint32_t ResumePointPlanner::base() const {
  if (!parent_) return 0;
  const auto next = optional_.lower_bound(start_);
  const bool has_start =
      !prompt_.boundaries.empty() && next != optional_.end() && *next <= length();
  return has_start ? *next : start_;
}

std::set<std::uint32_t> ResumePointPlanner::wanted() const {
  std::set<std::uint32_t> points(optional_.begin(), optional_.upper_bound(length()));
  points.insert(newest_.begin(), newest_.end());
  if (base() > 0) points.insert(base());
  return points;
}

void ResumePointPlanner::hand_over(const std::shared_ptr<ConversationSummary>& record,
                                   ConversationIndex& conversations) {
  record->branches = branches_;
  record->write_status = entry_.write_status;
  // What is no longer owed was written during the turn, or before it.
  const bool owes_input = entry_.due.contains(prompt_.input_end()) || start_ >= prompt_.input_end();
  entry_.due.clear();
  for (const std::uint32_t position : wanted()) {
    const bool newest = newest_.contains(position);
    record->claims.push_back({position, entry_.chain.point(position)});
    states_.adopt(record->claims.back().key, entry_.write_status, newest);
    if (position == prompt_.input_end() && !owes_input) continue;
    if (newest || position == system_end(prompt_) || (position == base() && !parent_->saved)) {
      entry_.due[position] = newest;
    }
  }
  entry_.due_at = std::min(entry_.due_at, context_.now() + context_.persist_every());
  entry_.record = record;
  retire(*record, conversations.remember(record, entry_.chain.tokens(), parent_.get()),
         conversations);
}

/// Lets go of the points of this turn and the earlier ones that no conversation wants any more.
void ResumePointPlanner::retire(ConversationSummary& record,
                                const std::vector<std::shared_ptr<ConversationSummary>>& earlier,
                                const ConversationIndex& conversations) {
  std::set<Key> points(made_.begin(), made_.end());
  std::set<Key> superseded;
  for (const std::shared_ptr<ConversationSummary>& turn : earlier) {
    for (const ResumePointRef& claim : turn->claims) points.insert(claim.key);
    superseded.insert(turn->superseded.begin(), turn->superseded.end());
    record.written.insert(record.written.end(), turn->written.begin(), turn->written.end());
  }
  for (const Key& key : points) {
    if (conversations.claims(key)) continue;
    states_.drop(key);
    if (context_.store != nullptr && superseded.size() < kMostSuperseded) superseded.insert(key);
  }
  record.superseded.assign(superseded.begin(), superseded.end());
}

}  // namespace reprise::cache
