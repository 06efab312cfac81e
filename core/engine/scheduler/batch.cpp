#include "core/engine/scheduler/batch.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>

namespace reprise {
namespace {

/// While replies are being generated, prompts get this fraction of a step, as each step delays
/// them. So does a read in the background, which a request may come to interrupt.
constexpr std::size_t kChunkDivisor = 8;

std::size_t divide_up(std::size_t amount, std::size_t parts) {
  return (amount + parts - 1) / parts;
}

double seconds_since(Console::Time start, const Console& console) {
  return std::chrono::duration<double>(console.now() - start).count();
}

/// Cuts an answer where it stops making sense.
void sanitize(Draft& draft, std::size_t vocabulary) {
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

std::uint64_t pool_demand(const std::list<Job>& jobs, const Capacity& capacity) {
  std::uint64_t tokens = 0;
  for (const Job& job : jobs) tokens += capacity.in_grains(job.pool_tokens());
  return tokens;
}

Batcher::Batcher(Runner& runner, Drafter* drafter, JobContext& context)
    : runner_(runner),
      drafter_(drafter),
      context_(context),
      depth_(context.capacity.draft_tokens, drafter != nullptr && drafter->fixed_depth()) {}

bool Batcher::step(std::list<Job>& jobs) {
  std::vector<ScheduledJob> batch = plan(jobs);
  if (drafter_ != nullptr) add_drafts(batch, jobs);
  std::erase_if(batch, [](const ScheduledJob& scheduled) {
    bool has_room = false;
    scheduled.job->attempt(
        [&] { has_room = scheduled.job->reserve(scheduled.tokens + scheduled.verified); });
    return !has_room;
  });
  if (batch.empty()) return false;

  std::vector<Feed> feeds;
  try {
    feeds = run(batch);
  } catch (const std::exception& error) {
    for (const ScheduledJob& scheduled : batch) scheduled.job->fail(error.what());
    return true;
  }
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const ScheduledJob& scheduled = batch[index];
    const std::size_t before = scheduled.job->tokens().size();
    scheduled.job->attempt([&] { scheduled.job->process_output(feeds[index]); });
    if (scheduled.draft != nullptr)
      depth_.note_outcome(*scheduled.draft, scheduled.job->tokens().subspan(before));
  }
  return true;
}

/// Replies come first in the result.
std::vector<Batcher::ScheduledJob> Batcher::plan(std::list<Job>& jobs) const {
  std::vector<ScheduledJob> batch;
  std::vector<ScheduledJob> prefills;
  for (Job& job : jobs) {
    if (job.done() || !job.ready()) continue;
    if (job.is_prefilling()) {
      job.attempt([&] {
        if (const std::size_t max_chunk = job.max_chunk(); max_chunk > 0)
          prefills.push_back({&job, max_chunk});
      });
    } else {
      batch.push_back({&job, 1, 1});
    }
  }
  const Capacity& capacity = context_.capacity;
  std::size_t tokens = capacity.step_tokens - batch.size();
  std::size_t rows = capacity.step_outputs - batch.size();
  if (!batch.empty() || std::ranges::any_of(jobs, &Job::background)) {
    tokens = std::min(tokens, std::max(capacity.step_tokens / kChunkDivisor, prefills.size()));
  }

  // Equal parts, so that a long prompt holds up no short one. What the short leave goes to the
  // long.
  std::ranges::stable_sort(prefills, {}, &ScheduledJob::tokens);
  std::size_t left = prefills.size();
  for (const ScheduledJob& prefill : prefills) {
    Job* const job = prefill.job;
    std::size_t count = std::min(prefill.tokens, divide_up(tokens, left));
    const std::size_t row_limit = rows - (left - 1);
    if (job->rows_for(count) > row_limit) count = row_limit;
    batch.push_back({job, count, job->rows_for(count)});
    tokens -= count;
    rows -= batch.back().rows;
    --left;
  }
  return batch;
}

/// Sets the drafts of those that may have one.
void Batcher::propose(std::span<ScheduledJob> decodes) {
  drafts_.clear();
  const std::size_t depth = decodes.empty() ? 0 : depth_.to_draft();
  drafts_.reserve(decodes.size());
  for (ScheduledJob& scheduled : decodes) {
    const auto most = static_cast<std::uint32_t>(std::min(depth, scheduled.job->room_for_drafts()));
    if (most == 0) continue;
    drafts_.push_back({&scheduled.job->lease().backend(), scheduled.job->tokens(), most});
    scheduled.draft = &drafts_.back();
  }
  if (drafts_.empty()) return;
  const Console::Time start = context_.console.now();
  drafter_->propose(drafts_);
  for (Draft& draft : drafts_) sanitize(draft, context_.text.size);
  depth_.drafted(drafts_, seconds_since(start, context_.console));
}

/// Drafts get only what the step and the pool have left, so they never delay or displace a job.
void Batcher::add_drafts(std::vector<ScheduledJob>& batch, const std::list<Job>& jobs) {
  const std::span decodes(batch.begin(),
                          std::ranges::find_if(batch, [](const ScheduledJob& scheduled) {
                            return scheduled.job->is_prefilling();
                          }));
  propose(decodes);
  if (drafts_.empty()) return;

  const Capacity& capacity = context_.capacity;
  std::size_t tokens = 0;
  std::size_t rows = 0;
  for (const ScheduledJob& scheduled : batch) {
    tokens += scheduled.tokens;
    rows += scheduled.rows;
  }
  const std::vector<std::size_t> counts =
      depth_.to_verify(drafts_, tokens, decodes.size(),
                       std::min(capacity.step_tokens - tokens, capacity.step_outputs - rows));
  const std::uint64_t usable = capacity.usable_tokens();
  std::uint64_t free = usable - std::min(usable, pool_demand(jobs, capacity));
  for (ScheduledJob& scheduled : decodes) {
    if (scheduled.draft == nullptr) continue;
    if (!scheduled.draft->fault.empty()) scheduled.job->note_drafter_fault(scheduled.draft->fault);
    const std::size_t length = scheduled.job->tokens().size();
    const std::uint64_t held = capacity.in_grains(scheduled.job->pool_tokens());
    const std::uint64_t reach = held + free - free % capacity.token_grain;
    scheduled.verified =
        std::min<std::uint64_t>(counts[scheduled.draft - drafts_.data()], reach - length);
    free -= std::max(capacity.in_grains(length + scheduled.verified), held) - held;
  }
}

std::vector<Feed> Batcher::run(std::span<const ScheduledJob> batch) {
  const std::size_t width = context_.capacity.vocabulary;
  std::size_t rows = 0;
  tokens_.clear();
  for (const ScheduledJob& scheduled : batch) {
    rows += scheduled.rows + scheduled.verified;
    const std::span<const Token> uncomputed = scheduled.job->uncomputed().first(scheduled.tokens);
    tokens_.insert(tokens_.end(), uncomputed.begin(), uncomputed.end());
    for (std::size_t at = 0; at < scheduled.verified; ++at)
      tokens_.push_back(scheduled.draft->tokens[at]);
  }
  if (logits_.size() < rows * width) {
    logits_ = std::vector<float>();  // Never both at once.
    logits_.resize(rows * width);
  }

  std::vector<Feed> feeds;
  std::span<const Token> tokens = tokens_;
  std::span<float> logits = logits_;
  for (const ScheduledJob& scheduled : batch) {
    feeds.push_back({&scheduled.job->lease().backend(),
                     tokens.first(scheduled.tokens + scheduled.verified),
                     logits.first((scheduled.rows + scheduled.verified) * width),
                     static_cast<std::uint32_t>(scheduled.verified)});
    scheduled.job->complete(feeds.back());
    tokens = tokens.subspan(feeds.back().tokens.size());
    logits = logits.subspan(feeds.back().logits.size());
  }
  const Console::Time start = context_.console.now();
  runner_.step(feeds);
  const double seconds = seconds_since(start, context_.console);
  context_.counts.step_seconds += seconds;
  depth_.stepped(tokens_.size(), batch.back().job->is_prefilling() ? 0 : batch.size(), seconds);
  return feeds;
}

}  // namespace reprise
