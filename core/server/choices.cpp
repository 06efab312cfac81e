#include "core/server/choices.hpp"

#include <algorithm>
#include <string>

namespace reprise {
namespace {

/// It is large and odd, so that the choices of nearby seeds are not each other's.
constexpr std::uint64_t kSeedStride = 0xd1342543de82ef95U;
constexpr std::size_t kMostMergedWarnings = 64;

void merge_warnings(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& warning : more) {
    if (all.size() < kMostMergedWarnings && std::ranges::count(all, warning) == 0)
      all.push_back(warning);
  }
}

/// Any tier is slower than memory.
int slowness(const std::string& source) {
  if (source == "none") return 0;
  return source == "resident" ? 1 : 2;
}

}  // namespace

Request Choices::request(std::size_t index) const {
  const SeededPrompt& prompt = prompts.at(index / per_prompt);
  Request own = common;
  own.prompt = prompt.tokens;
  own.sampling.seed = prompt.seed + index % per_prompt * kSeedStride;
  own.score_prompt = common.score_prompt && is_leader(index);
  own.is_admitted = index > 0;
  if (renew) renew(own);
  return own;
}

void ChoiceTotals::add(const Answer& answer, bool is_leader) {
  const Report& report = answer.end.report;
  if (is_leader) {
    prompt_tokens_ += answer.end.prompt_tokens;
    sum_.reused += report.reused;
    if (slowness(report.source) > slowness(sum_.source)) sum_.source = report.source;
  }
  reply_tokens_ += answer.end.reply_tokens;
  reasoning_tokens_ += answer.reasoning_tokens;
  sum_.read += report.read;
  sum_.drafted += report.drafted;
  sum_.accepted += report.accepted;
  if (const std::pair rank(report.read, answer.choice); report.miss && rank >= miss_rank_) {
    sum_.miss = report.miss;
    miss_rank_ = rank;
  }
  if (answer.choice == 0) {
    first_ = report;
  } else {
    merge_warnings(sum_.warnings, report.warnings);
  }
}

void ChoiceTotals::put_into(Answer& answer) const {
  answer.end.prompt_tokens = prompt_tokens_;
  answer.end.reply_tokens = reply_tokens_;
  answer.reasoning_tokens = reasoning_tokens_;
  Report& report = answer.end.report = first_;
  report.reused = sum_.reused;
  report.read = sum_.read;
  report.source = sum_.source;
  report.miss = sum_.miss;
  report.drafted = sum_.drafted;
  report.accepted = sum_.accepted;
  merge_warnings(report.warnings, sum_.warnings);
}

}  // namespace reprise
