#include "attention_scorer.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>

namespace reprise::compressors {
namespace {

constexpr std::chrono::milliseconds kLockPoll{50};
constexpr std::size_t kMostWindows = 1024;
constexpr std::size_t kWindowBytes = 8 * ScorerModel::kMostTokens + 256;
/// A token gets the mean of those within this many of it.
constexpr std::size_t kSmoothing = 6;

std::vector<float> smoothed(const std::vector<float>& values) {
  std::vector<float> result(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const auto first = values.begin() + (index - std::min(index, kSmoothing));
    const auto end = values.begin() + std::min(index + kSmoothing + 1, values.size());
    result[index] = std::accumulate(first, end, 0.0F) / (end - first);
  }
  return result;
}

}  // namespace

sdk::CompressorNeeds AttentionScores::needs(bool crowded) {
  sdk::CompressorNeeds needs = model_.needs(crowded);
  needs.heap_bytes += kMostWindows * kWindowBytes;
  return needs;
}

void AttentionScores::start() {
  if (residency_ == Residency::persistent) model_.load();
}

AttentionScorer::~AttentionScorer() {
  if (!lock_.owns_lock()) return;
  if (shared_.residency_ != Residency::persistent) shared_.model_.unload();
  if (read_ == 0) return;
  shared_.host_.log(REPRISE_LOG_DEBUG, "scored " + std::to_string(read_) + " tokens " +
                                           (is_ahead_ ? "in idle time" : "for a request"));
}

Scores AttentionScorer::score(const Passage& passage, const Words& /*seen*/) {
  const sdk::HostModel& tokenizer = shared_.model_.tokenizer();
  const std::vector<std::int32_t> tokens = tokenizer.tokenize(passage.text);
  const std::vector<float> weights = smoothed(attention(tokens));
  if (weights.size() < tokens.size()) throw sdk::Failure("it was interrupted");

  // A tokenizer that normalizes spells a little more or less than it was given.
  std::size_t spelled = 0;
  for (const std::int32_t token : tokens) spelled += tokenizer.piece(token).size();
  const double stretch =
      static_cast<double>(passage.text.size()) / std::max<std::size_t>(spelled, 1);

  Scores scores{std::vector<double>(passage.chunks.size()),
                std::vector<double>(passage.words.size())};
  std::vector<std::size_t> counts(passage.chunks.size());
  std::size_t chunk = 0;
  std::size_t done = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    while (chunk + 1 < counts.size() && passage.chunks[chunk].end <= done * stretch) ++chunk;
    scores.chunks[chunk] += weights[index];
    ++counts[chunk];
    done += tokenizer.piece(tokens[index]).size();
  }
  for (chunk = 0; chunk < counts.size(); ++chunk) {
    if (counts[chunk] == 0) continue;
    scores.chunks[chunk] *= static_cast<double>(passage.chunks[chunk].size()) / counts[chunk];
  }
  return scores;
}

void AttentionScorer::score_ahead(std::string_view text) {
  is_ahead_ = true;
  attention(shared_.model_.tokenizer().tokenize(text));
}

std::vector<float> AttentionScorer::attention(std::span<const std::int32_t> tokens) {
  while (!lock_.owns_lock() && !lock_.try_lock_for(kLockPoll)) {
    if (history_.interrupted()) return {};
  }
  const auto queries = tokens.last(std::min<std::size_t>(tokens.size(), ScorerModel::kQueries));
  // Of equal lengths, so that their shares compare.
  const std::size_t count =
      (tokens.size() + ScorerModel::kMostTokens - 1) / ScorerModel::kMostTokens;
  std::vector<float> weights;
  for (std::size_t index = 1; index <= count && !history_.interrupted(); ++index) {
    const std::size_t end = tokens.size() * index / count;
    const auto& more = window(tokens.subspan(weights.size(), end - weights.size()), queries);
    weights.insert(weights.end(), more.begin(), more.end());
  }
  return weights;
}

const std::vector<float>& AttentionScorer::window(std::span<const std::int32_t> tokens,
                                                  std::span<const std::int32_t> queries) {
  std::pair key{history_.partition(), std::vector<std::int32_t>()};
  key.second.reserve(tokens.size() + queries.size());
  for (const auto part : {tokens, queries})
    key.second.insert(key.second.end(), part.begin(), part.end());
  if (const auto found = shared_.memo_.find(key); found != shared_.memo_.end())
    return found->second;

  std::vector<float> weights = shared_.model_.attention(tokens, queries);
  read_ += tokens.size();
  if (shared_.ages_.size() == kMostWindows) {
    shared_.memo_.erase(shared_.ages_.front());
    shared_.ages_.pop_front();
  }
  shared_.ages_.push_back(shared_.memo_.emplace(std::move(key), std::move(weights)).first);
  return shared_.ages_.back()->second;
}

}  // namespace reprise::compressors
