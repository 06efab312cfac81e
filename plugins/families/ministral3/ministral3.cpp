// Ministral 3 and Devstral 2: Llama with YaRN, whose queries grow past the original length.
#include <reprise/family.hpp>

#include "../shared/llama_layers.hpp"

namespace {

using namespace reprise::sdk;
using namespace reprise::families;

class Ministral3 : public Family {
 public:
  Ministral3() : Family({"mistral3", "ministral3"}) {}

  Manifest manifest() const override {
    return {"ministral3", REPRISE_VERSION, "Ministral 3 and Devstral 2, for text"};
  }

  Graph describe(Host /*host*/, const Checkpoint& checkpoint) const override {
    auto [settings, options] = TextModel(checkpoint);
    const Name slope_key{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"};
    refuse_variants(settings, {slope_key.hugging_face});
    options.yarn.takes_mscale = true;
    Decoder model(settings, std::move(options));
    model.graph().other_parts = {"vision_tower.",
                                 "multi_modal_projector.",
                                 "model.vision_tower.",
                                 "model.multi_modal_projector.",
                                 "v.",
                                 "mm."};
    // The second name is Ollama's.
    const double slope =
        settings.find_number(settings.either(slope_key, {"rope.scaling_beta", ""})).value_or(0);
    if (slope == 0) return llama_layers(model, settings.is_gguf());
    const double period = settings.count({"rope.scaling.original_context_length",
                                          "rope_parameters.original_max_position_embeddings"});
    return llama_layers(model, settings.is_gguf(), [&](Value queries) {
      return model.append(
          {"scale_by_position", {queries}, {}, {{"slope", {slope}}, {"period", {period}}}});
    });
  }
};

}  // namespace

REPRISE_PLUGIN(Ministral3)
