#include "core/engine/scheduler/batch.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <limits>
#include <reprise/error.hpp>
#include <utility>

namespace reprise {
namespace {

/// Returns whether a job has room for so many more tokens. If it failed, it has none.
bool finds_room(Job& job, std::size_t count) {
  bool has_room = false;
  job.attempt([&] { has_room = job.reserve(count); });
  return has_room;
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
      depth_(context.capacity.draft_tokens, drafter != nullptr && drafter->fixed_depth()),
      full_step_(context.capacity.step_tokens -
                 (context.encoder != nullptr ? context.encoder->whole_run_tokens() : 0)),
      pace_(full_step_, context.capacity.step_grain) {}

bool Batcher::step(std::list<Job>& jobs, bool is_answer_near) {
  lacked_memory_ = false;
  const Console::Time start = context_.console.now();
  std::vector<ScheduledJob> batch = plan(jobs, !is_answer_near || start >= give_way_until_);
  if (drafter_ != nullptr) add_drafts(batch, jobs);
  for (ScheduledJob& it : batch) {
    if (it.verified > 0 && !finds_room(*it.job, it.tokens + it.verified)) it.verified = 0;
  }
  std::erase_if(batch, [](const ScheduledJob& it) { return it.job->done(); });
  if (batch.empty()) return false;
  // Those that decode beside a chunk add little to its time, and pay nothing.
  const auto chunk = std::ranges::find_if(batch, &Job::is_prefilling, &ScheduledJob::job);
  const std::span served(chunk == batch.end() ? batch.begin() : chunk, batch.end());

  std::vector<Feed> feeds;
  try {
    feeds = run(batch);
  } catch (const std::exception& error) {
    const auto* failure = dynamic_cast<const sdk::Failure*>(&error);
    lacked_memory_ = failure != nullptr && failure->status() == REPRISE_FULL;
    if (lacked_memory_) return false;
    for (const ScheduledJob& it : batch) it.job->fail(error.what());
    return true;
  }
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const ScheduledJob& it = batch[index];
    const std::size_t before = it.job->tokens().size();
    it.job->attempt([&] { it.job->process_output(feeds[index]); });
    if (it.draft != nullptr) depth_.note_outcome(*it.draft, it.job->tokens().subspan(before));
  }
  const Console::Time end = context_.console.now();
  if (batch.back().is_cut) give_way_until_ = end + (end - start);
  charge(jobs, served, std::chrono::duration<double>(end - start).count());
  return true;
}

/// Reserves the room of each. The jobs that decode come first in the result.
std::vector<Batcher::ScheduledJob> Batcher::plan(std::list<Job>& jobs, bool may_cut) const {
  std::vector<ScheduledJob> batch;
  std::vector<ScheduledJob> prefills;
  double turn = std::numeric_limits<double>::infinity();  // The least lead in the batch.
  for (Job& job : jobs) {
    if (job.done() || !job.ready()) continue;
    if (job.is_prefilling()) {
      job.attempt([&] {
        if (const std::size_t most = job.max_chunk(); most > 0) prefills.push_back({&job, most});
      });
    } else if (finds_room(job, 1)) {
      batch.push_back({&job, 1, 1});
      turn = std::min(turn, job.lead());
    }
  }

  std::ranges::stable_sort(
      prefills, {}, [](const ScheduledJob& it) { return std::pair(it.job->lead(), it.tokens); });
  const std::size_t decodes = batch.size();
  std::size_t tokens = 0;
  std::size_t rows = context_.capacity.step_outputs - decodes;
  for (ScheduledJob& it : prefills) {
    Job& job = *it.job;
    if (job.lead() > turn) break;
    // One in the background is there to be interrupted.
    const std::size_t paced =
        job.background() ? context_.capacity.step_grain : pace_.tokens_at(job.lease().length());
    const std::size_t room = std::min(paced, full_step_ - decodes);
    const std::size_t wanted = it.tokens;
    if (!job.is_chunk_whole()) it.tokens = std::min(wanted, room);
    if (job.rows_for(it.tokens) > rows) it.tokens = rows;
    it.rows = job.rows_for(it.tokens);
    it.is_cut = it.tokens < wanted;
    if (tokens > 0 && (it.is_cut || tokens + it.tokens > room)) break;
    if ((it.is_cut && !may_cut) || !finds_room(job, it.tokens)) continue;
    batch.push_back(it);
    turn = job.lead();
    tokens += it.tokens;
    rows -= it.rows;
  }
  return batch;
}

/// Leads count from where a new job starts, which moves up to the start of this turn. It moves on
/// by a part of the turn besides, or a flood of one-step requests would hold it still and starve
/// the rest. That part is less than a job's share, so no lead falls for ever.
void Batcher::charge(std::list<Job>& jobs, std::span<const ScheduledJob> served, double seconds) {
  double turn = std::numeric_limits<double>::infinity();
  for (const ScheduledJob& it : served) turn = std::min(turn, it.job->lead());
  for (const ScheduledJob& it : served) it.job->set_lead(std::max(it.job->lead(), turn + seconds));
  const double moved = std::max(turn, 0.0) + seconds / static_cast<double>(jobs.size() + 3);
  // One that could not take its turn saves no time up.
  for (Job& job : jobs) job.set_lead(std::max(job.lead(), turn) - moved);
}

/// Sets the drafts of those that may have one.
void Batcher::propose(std::span<ScheduledJob> decodes) {
  drafts_.clear();
  const std::size_t depth = decodes.empty() ? 0 : depth_.to_draft();
  drafts_.reserve(decodes.size());
  for (ScheduledJob& it : decodes) {
    if (it.job->room_for_drafts() > 0) it.draft = &drafts_.emplace_back(it.job->open_draft(depth));
  }
  if (drafts_.empty() || depth == 0) return;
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
  for (const ScheduledJob& it : decodes) {
    if (it.draft != nullptr) sanitize(it.job->amend(*it.draft), context_.text.size);
  }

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
  std::size_t depths = 0;  // Summed over the tokens.
  tokens_.clear();
  for (const ScheduledJob& it : batch) {
    depths += (it.tokens + it.verified) * it.job->lease().length();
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
  const bool prefilled = batch.back().job->is_prefilling();
  depth_.stepped(tokens_.size(), prefilled ? 0 : batch.size(), seconds);
  if (prefilled) pace_.note(tokens_.size(), static_cast<double>(depths) / tokens_.size(), seconds);
  return feeds;
}

}  // namespace reprise
