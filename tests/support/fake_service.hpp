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
inline Service fake_service(std::unique_ptr<PictureReader> pictures,
                            const std::function<void(FakeRunner&)>& adjust) {
  Service service{"fake", seam_tokenizer(true)};
  service.memory.ledger = std::make_shared<Ledger>(1 << 30);
  service.memory.plan.context = 2048;
  service.memory.history_bytes = 1 << 20;
  service.grammars = std::make_unique<Grammars>(service.tokenizer, std::vector{kEndToken});
  service.chat.chat_template = std::make_unique<ChatTemplate>(kFakeTemplate, "the template",
                                                              std::map<std::string, std::string>());
  service.chat.prompt_builder = std::make_unique<PromptBuilder>(
      *service.chat.chat_template, *service.tokenizer, PromptBuilder::Options{.memory = 1 << 20});
  service.pictures = std::move(pictures);
  auto runner = std::make_unique<FakeRunner>(
      Capacity{.vocabulary = static_cast<std::uint32_t>(service.tokenizer->size()),
               .context = service.memory.plan.context,
               .step_tokens = 512,
               .step_outputs = 64,
               .pool_tokens = 8192,
               .token_bytes = 8});
  adjust(*runner);
  service.runner = std::move(runner);
  service.engine = std::make_unique<Engine>(*service.runner, *service.tokenizer,
                                            Engine::Options{.end_tokens = {kEndToken}});
  return service;
}

}  // namespace reprise::test
