#include "core/service/load.hpp"

#include <fmt/core.h>

#include "core/base/file.hpp"
#include "core/hub/locate.hpp"
#include "core/service/load_model.hpp"
#include "core/text/tokenizer/text_assets.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kLargestTemplate = 1 << 20;

std::unique_ptr<const ChatTemplate> load_template(const std::filesystem::path& override_file,
                                                  const TextAssets& text) {
  if (!override_file.empty()) {
    return std::make_unique<ChatTemplate>(read_text_file(override_file, kLargestTemplate),
                                          override_file.string(), text.special_tokens);
  }
  if (text.chat_template.empty()) {
    log::warning("the model has no chat template; set model.template to chat with it");
    return nullptr;
  }
  return std::make_unique<ChatTemplate>(text.chat_template, "the model's chat template",
                                        text.special_tokens);
}

}  // namespace

Service load_service(Runtime& runtime) {
  // What is quick to refuse comes before the download and the weights.
  const Settings& settings = runtime.settings;
  const auto backend = runtime.plugins.backend(settings.backend);
  const LocatedModel located = locate_model(settings.model.source);
  const Checkpoint checkpoint = open_checkpoint(located.path);
  runtime.plugins.family(checkpoint.architecture);
  const TextAssets text = load_text_assets(checkpoint);

  Service service{located.name, text.tokenizer, load_template(settings.model.chat_template, text),
                  text.sampling};
  service.runner = load_model(runtime, backend, checkpoint);
  const std::uint32_t vocabulary = service.runner->capacity().vocabulary;
  if (text.tokenizer->size() > vocabulary) {
    log::warning(
        fmt::format("the tokenizer has {} tokens but the model only {}; a prompt with one "
                    "of the others will be refused",
                    text.tokenizer->size(), vocabulary));
  }
  service.engine = std::make_unique<Engine>(
      *service.runner, *service.tokenizer,
      Engine::Options{settings.server.slots, settings.server.queue, text.end_tokens});
  return service;
}

}  // namespace reprise
