#include "core/chat/service/generate.hpp"

#include <chrono>
#include <future>

namespace reprise {

Generated generate(const Service& service, Request request) {
  using Clock = std::chrono::steady_clock;
  struct Progress {
    std::string text;
    std::optional<Clock::time_point> first;
    std::promise<ReplyEvent> last;
  };
  const auto progress = std::make_shared<Progress>();
  std::future<ReplyEvent> pending = progress->last.get_future();
  const auto start = Clock::now();
  service.engine->submit(std::move(request), [progress](ReplyEvent event) {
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
