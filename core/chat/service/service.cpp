#include "core/chat/service/service.hpp"

#include <chrono>
#include <functional>
#include <future>

#include "core/chat/miss/explainer.hpp"

namespace reprise {

Service::Service(ServiceResources resources, ModelInfo model, ChatPipeline::Stages stages,
                 std::unique_ptr<PictureEncoder> encoder, Engine::Options options)
    : resources_(std::move(resources)),
      pipeline_(std::move(model), std::move(stages)),
      encoder_(std::move(encoder)) {
  options.encoder = encoder_.get();
  options.cache.explainer = &miss::explainer();
  const Tokenizer& tokenizer = pipeline_.tokenizer();
  TokenText text{tokenizer.size(), std::bind_front(&Tokenizer::shown, &tokenizer)};
  engine_ = std::make_unique<Engine>(*resources_.runner, std::move(text), std::move(options));
  pool_credit_ = lend_pool(resources_.runner->capacity(), *engine_, resources_.memory.ledger);
}

ServiceStatus Service::status(std::string_view owner) const {
  return {engine_->activity(), engine_->status(owner),
          resources_.store ? resources_.store->status() : std::vector<TierStatus>(),
          resources_.runner->capacity()};
}

void Service::stop() {
  // The compressor and the ledger's credit both call the engine.
  pipeline_.stop_compressing();
  pool_credit_.reset();
  engine_.reset();
}

Generated generate(Engine& engine, Request request) {
  using Clock = std::chrono::steady_clock;
  struct Progress {
    std::string text;
    std::optional<Clock::time_point> first;
    std::promise<ReplyEvent> last;
  };
  const auto progress = std::make_shared<Progress>();
  std::future<ReplyEvent> pending = progress->last.get_future();
  const auto start = Clock::now();
  engine.submit(std::move(request), [progress](ReplyEvent event) {
    if (!progress->first) progress->first = Clock::now();
    if (const auto* more = std::get_if<ReplyText>(&event)) {
      progress->text += more->text;
    } else if (!std::holds_alternative<PromptScores>(event)) {
      progress->last.set_value(std::move(event));
    }
  });
  const ReplyEvent last = pending.get();
  const auto until = [&](Clock::time_point time) {
    return std::chrono::duration<double>(time - start).count();
  };
  if (const auto* failure = std::get_if<ReplyFailure>(&last)) throw Error(failure->message);
  return {progress->text, std::get<ReplyEnd>(last), until(Clock::now()), until(*progress->first)};
}

}  // namespace reprise
