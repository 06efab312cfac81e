#include "core/chat/vision/vision_encoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

#include "core/lib/base/base64.hpp"
#include "core/lib/base/log.hpp"

namespace reprise::vision {

VisionEncoder::VisionEncoder(std::unique_ptr<Runner> model,
                             std::shared_ptr<const ImageProcessor> processor,
                             std::uint32_t whole_run_tokens)
    : model_(std::move(model)),
      processor_(std::move(processor)),
      whole_run_tokens_(whole_run_tokens),
      thread_([this] { serve(); }) {}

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
      bool given_up = false;
      try {
        given_up = !run(*picture, *result);
      } catch (const std::exception& error) {
        result->fault = fmt::format("a picture could not be encoded: {}", error.what());
      }
      lock.lock();
      // Somebody may have asked for it again since, so the next round decides.
      if (given_up) continue;
      result->done = true;
      if (result->fault.empty()) keep(picture->key, result);
    }
    tasks_.pop_front();
  }
}

/// Whether to leave the picture under way, whose result this thread holds too.
bool VisionEncoder::should_give_up() {
  const std::lock_guard lock(mutex_);
  const auto is_awaited = [](const Task& task) { return !task.result.expired(); };
  return stopping_ || (tasks_.front().result.use_count() == 1 &&
                       std::any_of(tasks_.begin() + 1, tasks_.end(), is_awaited));
}

/// Returns false if it gave up between two tiles.
bool VisionEncoder::run(const Picture& picture, Encoding& result) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<sdk::ImageSpan> tiles = processor_->lay_out(picture.width, picture.height).spans;
  std::erase_if(tiles, [](const sdk::ImageSpan& span) { return !span.is_tile(); });
  if (!std::ranges::equal(tiles, picture.runs, {}, &sdk::ImageSpan::token_count,
                          &EmbeddingRun::count)) {
    throw Error(fmt::format("image processor {} has changed its layout; tell its author",
                            processor_->name()));
  }
  const ImageProcessor::Resized resized = processor_->resize(
      image::decode(decode_base64(picture.file), [](std::uint64_t /*pixels*/) {}));

  const std::size_t width = model_->capacity().vocabulary;
  result.rows.resize(picture.rows() * width);
  result.positions.resize(tiles.size());
  for (std::uint32_t index = 0; index < tiles.size(); ++index) {
    if (should_give_up()) return false;
    const EmbeddingRun& run = picture.runs[index];
    run_tile(processor_->cut(resized, index, tiles[index].patch_count),
             std::span(result.rows).subspan(run.first_row * width, run.count * width));
    result.positions[index] = std::move(tiles[index].positions);
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info(fmt::format("encoded a picture of {} x {} pixels as {} tokens in {:.1f} s",
                        picture.width, picture.height, picture.tokens(), took.count()));
  return true;
}

void VisionEncoder::run_tile(const ImageProcessor::Patches& patches, std::span<float> rows) {
  const std::vector<Token> tokens(patches.positions.size() / kPositionAxes);
  const std::unique_ptr<Sequence> sequence = model_->create();
  if (!sequence->reserve(tokens.size())) {
    throw Error("the device is out of memory for this picture; close other programs that use it");
  }
  const Feed feed{.sequence = sequence.get(),
                  .tokens = tokens,
                  .logits = rows,
                  .inputs = patches.inputs,
                  .positions = patches.positions};
  model_->step({&feed, 1});
}

void VisionEncoder::keep(const Key& key, std::shared_ptr<Encoding> result) {
  const std::uint64_t most_values =
      kKeptPictures * processor_->traits().picture_tokens * model_->capacity().vocabulary;
  kept_values_ += result->rows.size();
  kept_.emplace_front(key, std::move(result));
  for (; kept_values_ > most_values; kept_.pop_back()) {
    kept_values_ -= kept_.back().second->rows.size();
  }
}

}  // namespace reprise::vision
