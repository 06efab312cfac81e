// A service with the real template, prompt builder and engine over a fake model (link
// reprise_server).
#pragma once

#include "core/chat/service/service.hpp"
#include "tests/support/constrained.hpp"
#include "tests/support/fake_runner.hpp"

namespace reprise::test {

inline constexpr const char* kFakeTemplate =
    "{% for m in messages %}<|pad|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|pad|>assistant\n{% endif %}";

/// `adjust` sees the model before the engine does.
inline std::unique_ptr<Service> fake_service(std::unique_ptr<PictureReader> pictures,
                                             const std::function<void(FakeRunner&)>& adjust,
                                             bool reads_ahead = false) {
  ChatPipeline::Stages stages{.tokenizer = seam_tokenizer(true),
                              .prompts = {.memory = 1 << 20},
                              .reads_ahead = reads_ahead,
                              .pictures = std::move(pictures)};
  stages.grammars = std::make_unique<Grammars>(stages.tokenizer, std::vector{kEndToken});
  stages.templates.plain = std::make_unique<ChatTemplate>(kFakeTemplate, "the template",
                                                          std::map<std::string, std::string>());
  const ModelInfo model{"fake", 2048, static_cast<std::uint32_t>(stages.tokenizer->size())};
  ServiceResources resources;
  resources.memory.ledger = std::make_shared<Ledger>(1 << 30);
  resources.memory.plan.context = model.context;
  resources.memory.response_bytes = 1 << 20;
  auto runner = std::make_unique<FakeRunner>(Capacity{.vocabulary = model.vocabulary,
                                                      .context = model.context,
                                                      .step_tokens = 512,
                                                      .step_outputs = 64,
                                                      .pool_tokens = 8192,
                                                      .token_bytes = 8});
  adjust(*runner);
  resources.runner = std::move(runner);
  return std::make_unique<Service>(std::move(resources), model, std::move(stages), nullptr,
                                   Engine::Options{.end_tokens = {kEndToken}});
}

}  // namespace reprise::test
