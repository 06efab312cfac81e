#include "core/chat/embed/embedder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprise {

Embedder::Embedder(std::unique_ptr<Runner> runner, Pooler pooler, ModelInfo model,
                   std::shared_ptr<const Tokenizer> tokenizer, ServiceMemory memory)
    : runner_(std::move(runner)),
      pooler_(std::move(pooler)),
      model_(std::move(model)),
      tokenizer_(std::move(tokenizer)),
      memory_(std::move(memory)),
      rows_(std::size_t{runner_->capacity().step_tokens} * runner_->capacity().vocabulary),
      thread_([this] { serve(); }) {}

void Embedder::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  std::call_once(joined_, [this] { thread_.join(); });
}

Embedder::Text Embedder::tokens_of(const std::string& text) const {
  const Text own = tokenizer_->encode({text, {{0, text.size()}}});
  Text all;
  all.reserve(tokenizer_->prefix().size() + own.size() + tokenizer_->suffix().size());
  for (const Text* part : {&tokenizer_->prefix(), &own, &tokenizer_->suffix()}) {
    all.insert(all.end(), part->begin(), part->end());
  }
  return all;
}

void Embedder::submit(std::vector<Text> texts, CancelFlag hung_up, Sink sink) const {
  if (texts.empty()) throw Error("there is no text to embed");
  const auto is_known = [this](Token token) {
    return token >= 0 && std::cmp_less(token, model_.vocabulary);
  };
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (texts[i].empty() || texts[i].size() > model_.context) {
      throw Error(fmt::format("text {} has {} tokens, and the model takes 1 to {}", i,
                              texts[i].size(), model_.context));
    }
    if (!std::ranges::all_of(texts[i], is_known)) {
      throw Error(
          fmt::format("text {} has a token beyond the model's {}; its tokenizer is another model's",
                      i, model_.vocabulary));
    }
  }
  Embeddings result{.values = std::vector<float>(texts.size() * dimensions())};
  const std::lock_guard lock(mutex_);
  arrivals_.push_back({std::move(texts), std::move(hung_up), std::move(sink), std::move(result)});
  wake_.notify_one();
}

void Embedder::serve() {
  for (bool goes_on = true; goes_on;) {
    goes_on = take_arrivals();
    for (Batch& batch : batches_) {
      if (!goes_on || (batch.hung_up && *batch.hung_up))
        batch.result.outcome = Embeddings::Outcome::abandoned;
    }
    answer_finished();
    const std::vector<Place> step = fill_step();
    try {
      if (!step.empty()) run(step);
    } catch (const std::exception& error) {
      for (const Place& place : step)
        place.batch->result = {Embeddings::Outcome::failed, {}, error.what()};
    }
    answer_finished();
  }
}

/// Waits until there is work. Returns false if the embedder is stopping.
bool Embedder::take_arrivals() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopping_ || !arrivals_.empty() || !batches_.empty(); });
  batches_.splice(batches_.end(), arrivals_);
  return !stopping_;
}

/// A batch whose text does not fit keeps its turn, so no text waits for ever behind shorter ones.
std::vector<Embedder::Place> Embedder::fill_step() {
  const Capacity& capacity = runner_->capacity();
  std::vector<Place> step;
  std::size_t tokens = 0;
  std::list<Batch> all_taken;
  while (!batches_.empty() && step.size() < capacity.state_slots) {
    Batch& batch = batches_.front();
    tokens += batch.texts[batch.taken].size();
    if (tokens > capacity.step_tokens) break;
    step.push_back({&batch, batch.taken++});
    std::list<Batch>& next = batch.taken < batch.texts.size() ? batches_ : all_taken;
    next.splice(next.end(), batches_, batches_.begin());
  }
  batches_.splice(batches_.end(), all_taken);
  return step;
}

void Embedder::run(const std::vector<Place>& step) {
  std::vector<std::unique_ptr<Sequence>> sequences;
  std::vector<Feed> feeds;
  std::span<float> free_rows = rows_;
  for (const Place& place : step) {
    const Text& text = place.batch->texts[place.text];
    Sequence& sequence = *sequences.emplace_back(runner_->create());
    if (!sequence.reserve(text.size())) {
      throw Error("the device is out of memory for these texts; close other programs that use it");
    }
    const std::size_t values = text.size() * runner_->capacity().vocabulary;
    feeds.push_back({.sequence = &sequence, .tokens = text, .logits = free_rows.first(values)});
    free_rows = free_rows.subspan(values);
  }
  runner_->step(feeds);
  for (std::size_t i = 0; i < step.size(); ++i) {
    Embeddings& result = step[i].batch->result;
    const auto embedding =
        std::span(result.values).subspan(step[i].text * dimensions(), dimensions());
    pooler_.pool(feeds[i].logits, embedding);
    if (std::ranges::all_of(embedding, [](float value) { return std::isfinite(value); })) continue;
    result.outcome = Embeddings::Outcome::failed;
    result.failure = fmt::format(
        "the model gave a value that is not finite for text {}; fetch or convert it again",
        step[i].text);
  }
}

void Embedder::answer_finished() {
  batches_.remove_if([](Batch& batch) {
    if (batch.result.outcome == Embeddings::Outcome::done && batch.taken < batch.texts.size())
      return false;
    batch.sink(std::move(batch.result));
    return true;
  });
}

}  // namespace reprise
