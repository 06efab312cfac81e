// SmolVLM and Idefics3 from a folder: Llama's layers beside a vision encoder. Their GGUF files have
// the architecture "llama", so that family serves those.
#include <reprise/image_processor.h>

#include <reprise/family.hpp>

#include "../shared/llama_layers.hpp"
#include "../shared/smolvlm_vision.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

class SmolVlm : public Family {
 public:
  SmolVlm() : Family({"idefics3", "smolvlm"}) {}

  Manifest manifest() const override {
    return {"smolvlm", REPRISE_VERSION, "SmolVLM, and models of its shape"};
  }

  Graph describe(Host /*host*/, const Checkpoint& whole) const override {
    const Checkpoint text = whole.within("text_config.");
    const Name kind{"", "model_type"};
    if (const auto found = text.find_text(kind); found && found != "llama")
      text.unsupported(kind, *found);
    refuse_variants(text);
    Decoder model(text, {.folder_scope = "model.text_model."});
    model.graph().other_parts = {"model.vision_model.", "model.connector."};
    if (const auto token = whole.find_token({"<image>", "image_token_id"}))
      model.graph().attributes[REPRISE_PICTURE_TOKEN] = {*token};
    return llama_layers(model, false);
  }

  Graph describe_part(Host host, const Checkpoint& checkpoint,
                      const std::string& part) const override {
    if (part == REPRISE_PART_VISION) return SmolVlmVision(checkpoint).describe();
    return Family::describe_part(host, checkpoint, part);
  }
};

}  // namespace

REPRISE_PLUGIN(SmolVlm)
