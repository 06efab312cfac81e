// Sets up what a model needs for pictures. This is a picture's path:
//
//  1. PictureCache decodes the file (core/lib/image), finds the picture's key, and has the model's
//     ImageProcessor lay out its tokens. The result is a Picture (core/engine/model/picture.hpp).
//  2. The chat template writes one placeholder for it, which core/chat/transcript/pictures.hpp
//     replaces by those tokens. From there on they are cached like any others.
//  3. If the scheduler has to prefill them, PromptPictures (core/engine/scheduler) asks the
//     VisionEncoder, which has the processor cut patches and runs the vision graph on them.
#pragma once

#include <memory>
#include <string>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/vision/image_processor.hpp"
#include "core/chat/vision/picture_reader.hpp"
#include "core/engine/memory/ledger.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/scheduler/picture_encoder.hpp"

namespace reprise {

/// Describes a model's vision encoder, from its own files or from the mmproj file beside a GGUF
/// file. Throws Error.
std::unique_ptr<const ModelGraph> describe_vision_encoder(Runtime& runtime,
                                                          const Checkpoint& checkpoint);

/// Takes the served model's vision encoder and image processor, if it has them, through the stages
/// of a start.
class Vision {
 public:
  /// Describes the encoder, opens its processor, and has the loader plan for pictures. Throws Error
  /// for an mmproj file that is bad or another model's, and for a processor that is missing or
  /// refuses the model.
  Vision(Runtime& runtime, PluginHandle<reprise_backend> backend, const Checkpoint& checkpoint,
         ModelLoader& loader);

  /// Adds the memory for the largest picture.
  void add_to(MemoryNeeds& needs) const;
  /// Only until `load`.
  bool has_encoder() const { return graph_ != nullptr; }

  struct Loaded {
    std::unique_ptr<PictureReader> reader;
    /// It is null if the reader refuses every picture.
    std::unique_ptr<PictureEncoder> encoder;
  };
  /// Pixels are charged to `payer` on the ledger. Only with tiers are the weights hashed. Throws
  /// Error.
  Loaded load(std::shared_ptr<const Tokenizer> tokenizer, const std::shared_ptr<Ledger>& ledger,
              const std::string& payer, bool has_tiers);

 private:
  bool describe(Runtime& runtime, const Checkpoint& checkpoint, const ModelGraph& served);
  void open_processor(Runtime& runtime, const ModelGraph& served);

  PluginHandle<reprise_backend> backend_;
  std::string refusal_;  ///< Why the model takes no pictures; empty if it does.
  std::unique_ptr<const ModelGraph> graph_;
  std::shared_ptr<const vision::ImageProcessor> processor_;
  Token placeholder_ = 0;
  std::uint32_t whole_run_tokens_ = 0;  ///< See PictureEncoder.
  reprise_limits limits_{};
  reprise_footprint footprint_{};
};

}  // namespace reprise
