// A backend on the model that --model names.
#include "core/cli/check/real_model.hpp"
#include "core/cli/check/scene.hpp"

namespace reprise::check {
namespace {

void agrees_with_cpu(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  const ModelGraph model = subject.describe(checkpoint);
  require_same_results(subject, backend_of(subject), model.graph(), model.graph(),
                       short_text(subject, checkpoint, model), "the model's results");
}

void predicts_on_backend(const Subject& subject) {
  const Checkpoint checkpoint = subject.checkpoint();
  require_predictions(subject, checkpoint, subject.describe(checkpoint).graph(),
                      backend_of(subject));
}

}  // namespace

Rules backend_model_rules(const Subject& subject) {
  return {{"the model's results agree with those of cpu", [&] { agrees_with_cpu(subject); }},
          {"the model predicts plain text", [&] { predicts_on_backend(subject); }}};
}

}  // namespace reprise::check
