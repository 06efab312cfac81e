#include "core/engine/scheduler/batch.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>

namespace reprise {
namespace {

/// While replies are being written, prompts get this fraction of a step, as each step delays them.
/// So does a read in the background, which a request may come to interrupt.
constexpr std::size_t kChunkDivisor = 8;

std::size_t divide_up(std::size_t amount, std::size_t parts) {
  return (amount + parts - 1) / parts;
}

double seconds_since(Console::Time start, const Console& console) {
  return std::chrono::duration<double>(console.now() - start).count();
}

/// Cuts an answer where it stops making sense.
void make_sound(Draft& draft, std::size_t vocabulary) {
  const std::size_t most =
      std::min<std::size_t>({draft.most, draft.tokens.size(), draft.probabilities.size()});
  std::size_t count = 0;
  for (; count < most && static_cast<std::size_t>(draft.tokens[count]) < vocabulary; ++count) {
    float& probability = draft.probabilities[count];
    probability = std::isnan(probability) ? 0 : std::clamp(probability, 0.0F, 1.0F);
  }
  draft.tokens.resize(count);
}

}  // namespace

std::uint64_t pool_claim(const std::list<Job>& jobs, const Capacity& capacity) {
  std::uint64_t tokens = 0;
  for (const Job& job : jobs) tokens += capacity.in_grains(job.claim());
  return tokens;
}

Batcher::Batcher(Runner& runner, Drafter* drafter, JobContext& context)
    : runner_(runner),
      drafter_(drafter),
      context_(context),
      depth_(context.capacity.draft_tokens, drafter != nullptr && drafter->fixed_depth()) {}

bool Batcher::step(std::list<Job>& jobs) {
  std::vector<Share> shares = plan(jobs);
  if (drafter_ != nullptr) add_drafts(shares, jobs);
  std::erase_if(shares, [](const Share& share) {
    bool has_room = false;
    share.job->attempt([&] { has_room = share.job->reserve(share.tokens + share.checked); });
    return !has_room;
  });
  if (shares.empty()) return false;

  std::vector<Feed> feeds;
  try {
    feeds = run(shares);
  } catch (const std::exception& error) {
    for (const Share& share : shares) share.job->fail(error.what());
    return true;
  }
  for (std::size_t index = 0; index < shares.size(); ++index) {
    const Share& share = shares[index];
    const std::size_t before = share.job->tokens().size();
    share.job->attempt([&] { share.job->absorb(feeds[index]); });
    if (share.draft != nullptr) depth_.judge(*share.draft, share.job->tokens().subspan(before));
  }
  return true;
}

/// Replies come first in the result.
std::vector<Batcher::Share> Batcher::plan(std::list<Job>& jobs) const {
  std::vector<Share> shares;
  std::vector<Share> readers;
  for (Job& job : jobs) {
    if (job.done() || !job.ready()) continue;
    if (job.reading()) {
      job.attempt([&] {
        if (const std::size_t max_chunk = job.max_chunk(); max_chunk > 0)
          readers.push_back({&job, max_chunk});
      });
    } else {
      shares.push_back({&job, 1, 1});
    }
  }
  const Capacity& capacity = context_.capacity;
  std::size_t tokens = capacity.step_tokens - shares.size();
  std::size_t rows = capacity.step_outputs - shares.size();
  if (!shares.empty() || std::ranges::any_of(jobs, &Job::background)) {
    tokens = std::min(tokens, std::max(capacity.step_tokens / kChunkDivisor, readers.size()));
  }

  // Equal parts, so that a long prompt holds up no short one. What the short leave goes to the
  // long.
  std::ranges::stable_sort(readers, {}, &Share::tokens);
  std::size_t left = readers.size();
  for (const Share& reader : readers) {
    Job* const job = reader.job;
    std::size_t count = std::min(reader.tokens, divide_up(tokens, left));
    const std::size_t row_limit = rows - (left - 1);
    if (job->rows_for(count) > row_limit) count = row_limit;
    shares.push_back({job, count, job->rows_for(count)});
    tokens -= count;
    rows -= shares.back().rows;
    --left;
  }
  return shares;
}

/// Sets the drafts of those that may have one.
void Batcher::propose(std::span<Share> replies) {
  drafts_.clear();
  const std::size_t depth = replies.empty() ? 0 : depth_.to_draft();
  drafts_.reserve(replies.size());
  for (Share& share : replies) {
    const auto most = static_cast<std::uint32_t>(std::min(depth, share.job->room_for_drafts()));
    if (most == 0) continue;
    drafts_.push_back({&share.job->lease().sequence(), share.job->tokens(), most});
    share.draft = &drafts_.back();
  }
  if (drafts_.empty()) return;
  const Console::Time start = context_.console.now();
  drafter_->propose(drafts_);
  for (Draft& draft : drafts_) make_sound(draft, context_.text.size);
  depth_.drafted(drafts_, seconds_since(start, context_.console));
}

/// Drafts get only what the step and the pool have left, so they never delay or displace a job.
void Batcher::add_drafts(std::vector<Share>& shares, const std::list<Job>& jobs) {
  const std::span replies(shares.begin(), std::ranges::find_if(shares, [](const Share& share) {
                            return share.job->reading();
                          }));
  propose(replies);
  if (drafts_.empty()) return;

  const Capacity& capacity = context_.capacity;
  std::size_t tokens = 0;
  std::size_t rows = 0;
  for (const Share& share : shares) {
    tokens += share.tokens;
    rows += share.rows;
  }
  const std::vector<std::size_t> counts =
      depth_.to_check(drafts_, tokens, replies.size(),
                      std::min(capacity.step_tokens - tokens, capacity.step_outputs - rows));
  const std::uint64_t usable = capacity.usable_tokens();
  std::uint64_t free = usable - std::min(usable, pool_claim(jobs, capacity));
  for (Share& share : replies) {
    if (share.draft == nullptr) continue;
    if (!share.draft->fault.empty()) share.job->note_drafter_fault(share.draft->fault);
    const std::size_t length = share.job->tokens().size();
    const std::uint64_t held = capacity.in_grains(share.job->claim());
    const std::uint64_t reach = held + free - free % capacity.token_grain;
    share.checked = std::min<std::uint64_t>(counts[share.draft - drafts_.data()], reach - length);
    free -= std::max(capacity.in_grains(length + share.checked), held) - held;
  }
}

std::vector<Feed> Batcher::run(std::span<const Share> shares) {
  const std::size_t width = context_.capacity.vocabulary;
  std::size_t rows = 0;
  tokens_.clear();
  for (const Share& share : shares) {
    rows += share.rows + share.checked;
    const std::span<const Token> unread = share.job->unread().first(share.tokens);
    tokens_.insert(tokens_.end(), unread.begin(), unread.end());
    for (std::size_t at = 0; at < share.checked; ++at) tokens_.push_back(share.draft->tokens[at]);
  }
  if (logits_.size() < rows * width) {
    logits_ = std::vector<float>();  // Never both at once.
    logits_.resize(rows * width);
  }

  std::vector<Feed> feeds;
  std::span<const Token> tokens = tokens_;
  std::span<float> logits = logits_;
  for (const Share& share : shares) {
    feeds.push_back({&share.job->lease().sequence(), tokens.first(share.tokens + share.checked),
                     logits.first((share.rows + share.checked) * width),
                     static_cast<std::uint32_t>(share.checked)});
    share.job->complete(feeds.back());
    tokens = tokens.subspan(feeds.back().tokens.size());
    logits = logits.subspan(feeds.back().logits.size());
  }
  const Console::Time start = context_.console.now();
  runner_.step(feeds);
  const double seconds = seconds_since(start, context_.console);
  context_.counts.step_seconds += seconds;
  depth_.stepped(tokens_.size(), shares.back().job->reading() ? 0 : shares.size(), seconds);
  return feeds;
}

}  // namespace reprise
