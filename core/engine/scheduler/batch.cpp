#include "core/engine/scheduler/batch.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>

namespace reprise {
namespace {

/// While any job decodes, prefills get this fraction of a step, as each step delays
/// them. So does a prefill in the background, which a request may come to interrupt.
constexpr std::size_t kChunkDivisor = 8;

std::size_t divide_up(std::size_t amount, std::size_t parts) {
  return (amount + parts - 1) / parts;
}

double seconds_since(Console::Time start, const Console& console) {
  return std::chrono::duration<double>(console.now() - start).count();
}

/// Cuts a draft where it stops making sense.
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
  std::erase_if(batch, [](const ScheduledJob& it) {
    bool has_room = false;
    it.job->attempt([&] { has_room = it.job->reserve(it.tokens + it.verified); });
    return !has_room;
  });
  if (batch.empty()) return false;

  std::vector<Feed> feeds;
  try {
    feeds = run(batch);
  } catch (const std::exception& error) {
    for (const ScheduledJob& it : batch) it.job->fail(error.what());
    return true;
  }
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const ScheduledJob& it = batch[index];
    const std::size_t before = it.job->tokens().size();
    it.job->attempt([&] { it.job->process_output(feeds[index]); });
    if (it.draft != nullptr) depth_.note_outcome(*it.draft, it.job->tokens().subspan(before));
  }
  return true;
}

/// The jobs that decode come first in the result.
std::vector<Batcher::ScheduledJob> Batcher::plan(std::list<Job>& jobs) const {
  std::vector<ScheduledJob> batch;
  std::vector<ScheduledJob> prefills;
  const Job* whole = nullptr;  // The oldest of those whose chunks cannot be cut.
  for (Job& job : jobs) {
    if (job.done() || !job.ready()) continue;
    if (job.is_prefilling()) {
      job.attempt([&] {
        const std::size_t max_chunk = job.max_chunk();
        if (max_chunk == 0 || (whole != nullptr && job.is_chunk_whole())) return;
        if (job.is_chunk_whole()) whole = &job;
        prefills.push_back({&job, max_chunk});
      });
    } else {
      batch.push_back({&job, 1, 1});
    }
  }
  const Capacity& capacity = context_.capacity;
  const std::size_t shared =
      capacity.step_tokens - (context_.encoder ? context_.encoder->whole_run_tokens() : 0);
  std::size_t tokens = shared - batch.size();
  std::size_t rows = capacity.step_outputs - batch.size();
  if (!batch.empty() || std::ranges::any_of(jobs, &Job::background)) {
    tokens = std::min(tokens, std::max(shared / kChunkDivisor, prefills.size()));
  }

  // Equal parts, so that a long prompt holds up no short one. What the short leave goes to the
  // long.
  std::ranges::stable_sort(prefills, {}, &ScheduledJob::tokens);
  std::size_t left = prefills.size();
  for (const ScheduledJob& prefill : prefills) {
    Job* const job = prefill.job;
    std::size_t count =
        job == whole ? prefill.tokens : std::min(prefill.tokens, divide_up(tokens, left));
    const std::size_t row_limit = rows - (left - 1);
    if (job->rows_for(count) > row_limit) count = row_limit;
    batch.push_back({job, count, job->rows_for(count)});
    if (job != whole) tokens -= count;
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
  for (ScheduledJob& it : decodes) {
    const auto most = static_cast<std::uint32_t>(std::min(depth, it.job->room_for_drafts()));
    if (most == 0) continue;
    drafts_.push_back({&it.job->lease().backend(), it.job->tokens(), most});
    it.draft = &drafts_.back();
  }
  if (drafts_.empty()) return;
  const Console::Time start = context_.console.now();
  drafter_->propose(drafts_);
  for (Draft& draft : drafts_) sanitize(draft, context_.text.size);
  depth_.drafted(drafts_, seconds_since(start, context_.console));
}

/// Drafts get only what the step and the pool have left, so they never delay or displace a job.
void Batcher::add_drafts(std::vector<ScheduledJob>& batch, const std::list<Job>& jobs) {
  const std::span decodes(batch.begin(), std::ranges::find_if(batch, [](const ScheduledJob& it) {
                            return it.job->is_prefilling();
                          }));
  propose(decodes);
  if (drafts_.empty()) return;

  const Capacity& capacity = context_.capacity;
  std::size_t tokens = 0;
  std::size_t rows = 0;
  for (const ScheduledJob& it : batch) {
    tokens += it.tokens;
    rows += it.rows;
  }
  const std::vector<std::size_t> counts =
      depth_.to_verify(drafts_, tokens, decodes.size(),
                       std::min(capacity.step_tokens - tokens, capacity.step_outputs - rows));
  const std::uint64_t usable = capacity.usable_tokens();
  std::uint64_t free = usable - std::min(usable, pool_demand(jobs, capacity));
  for (ScheduledJob& it : decodes) {
    if (it.draft == nullptr) continue;
    if (!it.draft->fault.empty()) it.job->note_drafter_fault(it.draft->fault);
    const std::size_t length = it.job->tokens().size();
    const std::uint64_t held = capacity.in_grains(it.job->pool_tokens());
    const std::uint64_t reach = held + free - free % capacity.token_grain;
    it.verified = std::min<std::uint64_t>(counts[it.draft - drafts_.data()], reach - length);
    free -= std::max(capacity.in_grains(length + it.verified), held) - held;
  }
}

std::vector<Feed> Batcher::run(std::span<const ScheduledJob> batch) {
  const std::size_t width = context_.capacity.vocabulary;
  std::size_t rows = 0;
  tokens_.clear();
  for (const ScheduledJob& it : batch) {
    rows += it.rows + it.verified;
    const std::span<const Token> uncomputed = it.job->uncomputed().first(it.tokens);
    tokens_.insert(tokens_.end(), uncomputed.begin(), uncomputed.end());
    for (std::size_t at = 0; at < it.verified; ++at) tokens_.push_back(it.draft->tokens[at]);
  }
  if (logits_.size() < rows * width) {
    logits_ = std::vector<float>();  // Never both at once.
    logits_.resize(rows * width);
  }

  std::vector<Feed> feeds;
  std::span<const Token> tokens = tokens_;
  std::span<float> logits = logits_;
  for (const ScheduledJob& it : batch) {
    feeds.push_back({&it.job->lease().backend(), tokens.first(it.tokens + it.verified),
                     logits.first((it.rows + it.verified) * width),
                     static_cast<std::uint32_t>(it.verified)});
    it.job->complete(feeds.back());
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
