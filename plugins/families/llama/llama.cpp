#include <reprise/image_processor.h>

#include <reprise/family.hpp>

#include "../shared/llama_layers.hpp"
#include "../shared/smolvlm_vision.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

/// Qwen2 is Llama with biases, and `linear` takes a bias wherever there is one. SmolVLM's GGUF
/// files say that they are Llama too, and only their vocabulary tells them apart.
class Llama : public Family {
 public:
  Llama() : Family({"llama", "qwen2"}) {}

  Manifest manifest() const override {
    return {"llama", REPRISE_VERSION, "Llama 3, SmolLM2, Qwen2.5 and models of their shape"};
  }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    // Conversion to GGUF reorders Llama's query and key rows, but not Qwen2's.
    const bool adjacent_pairs = checkpoint.is_gguf() && checkpoint.architecture() == "llama";
    refuse_variants(checkpoint);
    Decoder model(checkpoint);
    if (adjacent_pairs && checkpoint.find_token({"<fake_token_around_image>", ""})) {
      if (const auto token = checkpoint.find_token({"<image>", ""}))
        model.graph().attributes[REPRISE_PICTURE_TOKEN] = {*token};
    }
    return llama_layers(model, adjacent_pairs);
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_VISION) return SmolVlmVision(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(Llama)
