#include "core/chat/service/model_files.hpp"

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/gguf_head.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"

namespace reprise {

Judge plugins_judge(Runtime& runtime, const GraphChoice& choice) {
  return [&runtime, choice](const Checkpoint& model) {
    const PluginHandle<reprise_family> family = runtime.plugins.family(model.architecture);
    // A part's tensors may be in another file.
    if (model.format == REPRISE_FORMAT_GGUF && choice.part.empty()) {
      const ModelGraph graph(model, family, WeightFormat::as_stored, choice);
    }
    load_tokenizer(model, runtime.plugins);
  };
}

std::string configured_name(const ModelConfig& model) {
  return model.name.empty() ? name_of_source(model.settings.model.source.front()) : model.name;
}

LocatedModel locate_served_model(Runtime& runtime) {
  if (runtime.models.size() > 1) {
    std::vector<std::string> names;
    names.reserve(runtime.models.size());
    for (const ModelConfig& model : runtime.models) names.push_back(configured_name(model));
    throw Error("this command takes one model; name one of " + join(names));
  }
  return locate_model(runtime.settings.model.source, plugins_judge(runtime));
}

LocatedModel pull_served_model(Runtime& runtime) {
  LocatedModel model = pull_model(runtime.settings.model.source, plugins_judge(runtime));
  // The drafter has the name of the part that it runs.
  if (model.id && runtime.settings.drafter == REPRISE_PART_MTP) open_with_head(model, true);
  return model;
}

Checkpoint open_with_head(const LocatedModel& located, bool check) {
  Checkpoint model = open_checkpoint(located.path);
  if (model.format != REPRISE_FORMAT_GGUF || holds_head(model)) return model;
  const auto fits = [&model](const Checkpoint& head) { with_head(model, head); };
  const auto head = located.id ? locate_head(*located.id, located.path, fits, check)
                               : find_sidecar(model, choose_head);
  if (!head) return model;
  log::info("multi-token head: " + head->string());
  return with_head(std::move(model), open_checkpoint(*head));
}

}  // namespace reprise
