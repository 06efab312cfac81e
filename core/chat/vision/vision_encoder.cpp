#include "core/chat/vision/vision_encoder.hpp"

#include <fmt/core.h>

#include <chrono>
#include <exception>
#include <utility>

#include "core/lib/base/log.hpp"

namespace reprise::vision {

VisionEncoder::VisionEncoder(std::unique_ptr<Runner> model, PictureCache& picture_cache)
    : model_(std::move(model)), picture_cache_(picture_cache), thread_([this] { serve(); }) {}

VisionEncoder::~VisionEncoder() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::shared_ptr<const Encoding> VisionEncoder::encode(
    const std::shared_ptr<const Picture>& picture) {
  const std::lock_guard lock(mutex_);
  for (auto kept = kept_.begin(); kept != kept_.end(); ++kept) {
    if (kept->first != picture->key) continue;
    kept_.splice(kept_.begin(), kept_, kept);
    return kept->second;
  }
  // The first task is held while it is under way, so it stays.
  std::erase_if(tasks_, [](const Task& task) { return task.result.expired(); });
  for (const Task& task : tasks_) {
    if (task.picture->key != picture->key) continue;
    if (auto result = task.result.lock()) return result;
  }
  auto result = std::make_shared<Encoding>();
  tasks_.push_back({picture, result});
  wake_.notify_one();
  return result;
}

void VisionEncoder::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<const Picture> picture = tasks_.front().picture;
    if (const std::shared_ptr<Encoding> result = tasks_.front().result.lock()) {
      lock.unlock();
      try {
        result->rows = run(*picture);
      } catch (const std::exception& error) {
        result->fault = fmt::format("a picture could not be encoded: {}", error.what());
      }
      lock.lock();
      result->done = true;
      if (result->fault.empty()) keep(picture->key, result);
    }
    tasks_.pop_front();
  }
}

std::vector<float> VisionEncoder::run(const Picture& picture) {
  const auto start = std::chrono::steady_clock::now();
  const Patches patches = picture_cache_.patches_of(picture);
  const std::vector<Token> tokens(patches.positions.size() / kPositionAxes);
  std::vector<float> rows(std::size_t{picture.tokens()} * model_->capacity().vocabulary);
  const std::unique_ptr<Sequence> sequence = model_->create();
  if (!sequence->reserve(tokens.size())) throw Error("the backend has less room than it declared");
  const Feed feed{.sequence = sequence.get(),
                  .tokens = tokens,
                  .logits = rows,
                  .inputs = patches.inputs,
                  .positions = patches.positions};
  model_->step({&feed, 1});
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info(fmt::format("encoded a picture of {} x {} pixels as {} x {} tokens in {:.1f} s",
                        picture.width, picture.height, picture.columns, picture.rows,
                        took.count()));
  return rows;
}

void VisionEncoder::keep(const Key& key, std::shared_ptr<Encoding> result) {
  const Capacity& capacity = model_->capacity();
  kept_values_ += result->rows.size();
  kept_.emplace_front(key, std::move(result));
  for (; kept_values_ > kKeptPictures * capacity.step_outputs * capacity.vocabulary;
       kept_.pop_back()) {
    kept_values_ -= kept_.back().second->rows.size();
  }
}

}  // namespace reprise::vision
