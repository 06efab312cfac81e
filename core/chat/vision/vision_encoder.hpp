// Runs a model's vision graph.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "core/chat/vision/image_processor.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"

namespace reprise::vision {

/// Encodes pictures one at a time on a thread of its own, as one can take many seconds. It keeps
/// the latest results, for prompts that are read again from before a picture.
///
/// It decodes a picture's file anew, in memory that the picture's request has charged. A picture
/// that nobody waits for any more is still finished, for a client that tries again, unless another
/// picture is waiting behind it.
class VisionEncoder : public PictureEncoder {
 public:
  /// The results that it keeps would hold this many pictures of the largest size.
  static constexpr std::uint64_t kKeptPictures = 8;

  VisionEncoder(std::unique_ptr<Runner> model, std::shared_ptr<const ImageProcessor> processor,
                std::uint32_t whole_run_tokens);
  /// Waits for the tile under way.
  ~VisionEncoder() override;

  std::shared_ptr<const Encoding> encode(const std::shared_ptr<const Picture>& picture) override;
  std::uint32_t whole_run_tokens() const override { return whole_run_tokens_; }

 private:
  struct Task {
    std::shared_ptr<const Picture> picture;
    std::weak_ptr<Encoding> result;
  };

  void serve();
  bool run(const Picture& picture, Encoding& result);
  void run_tile(const ImageProcessor::Patches& patches, std::span<float> rows);
  bool should_give_up();
  void keep(const Key& key, std::shared_ptr<Encoding> result);

  std::unique_ptr<Runner> model_;
  std::shared_ptr<const ImageProcessor> processor_;
  std::uint32_t whole_run_tokens_;

  std::mutex mutex_;  ///< Guards the members below.
  std::condition_variable wake_;
  std::deque<Task> tasks_;                                     ///< The first may be under way.
  std::list<std::pair<Key, std::shared_ptr<Encoding>>> kept_;  ///< The last used first.
  std::size_t kept_values_ = 0;
  bool stopping_ = false;
  std::thread thread_;  ///< Last, so that it starts when the rest is ready.
};

}  // namespace reprise::vision
