// The chat with a model that this process has loaded.
#include "core/cli/chat.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/cli/chat_session.hpp"
#include "core/lib/base/log.hpp"
#include "core/server/anthropic/billing_line.hpp"

namespace reprise::chatting {
namespace {

/// Hands events from the engine's thread to this one, which may block on the terminal.
class Mailbox {
 public:
  void push(ReplyEvent event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
    arrived_.notify_one();
  }

  /// A signal handler cannot wake a waiting thread, so this one looks now and then.
  ReplyEvent pop(const CancelFlag& cancel) {
    std::unique_lock lock(mutex_);
    do {
      if (should_stop()) *cancel = true;
    } while (!arrived_.wait_for(lock, std::chrono::milliseconds(50),
                                [this] { return !events_.empty(); }));
    ReplyEvent event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<ReplyEvent> events_;
};

Conversation conversation_of(const ChatOptions& options, const std::vector<Exchange>& exchanges) {
  Conversation conversation;
  if (!options.system.empty()) conversation.messages.push_back({Role::system, options.system});
  for (const Exchange& exchange : exchanges) {
    conversation.messages.push_back({Role::user, exchange.message});
    conversation.messages.push_back({Role::assistant, exchange.reply, exchange.reasoning});
  }
  conversation.messages.pop_back();
  return conversation;
}

void reply_here(const Service& service, const ChatOptions& options,
                std::vector<Exchange>& exchanges) {
  ChatRequest chat{service.pipeline().default_request(), conversation_of(options, exchanges)};
  Request& request = chat.request;
  request.sampling.temperature = options.temperature.value_or(request.sampling.temperature);
  request.sampling.seed = options.seed.value_or(request.sampling.seed);
  request.max_tokens = options.max_tokens;
  drop_billing_lines(chat.conversation.messages, chat.request.report.warnings);
  const ChatTurn turn = service.pipeline().begin_turn(chat);

  const auto mailbox = std::make_shared<Mailbox>();
  const CancelFlag cancel = service.engine().submit(
      std::move(request), [mailbox](ReplyEvent event) { mailbox->push(std::move(event)); });
  ReplyParser parser = turn.parser();
  std::string reply;
  while (true) {
    const ReplyEvent event = mailbox->pop(cancel);
    if (const auto* more = std::get_if<ReplyText>(&event)) {
      reply += more->text;
      parser.read(more->text, more->tokens);
      show(more->text);
    } else if (const auto* end = std::get_if<ReplyEnd>(&event)) {
      show("\n");
      parser.finish(end->reason != ReplyEnd::Reason::end_token);
      const ParsedReply& parsed = parser.message();
      turn.end(reply, *end, &parsed);
      exchanges.back().reply = parsed.content;
      exchanges.back().reasoning = parsed.reasoning;
      return summarize({fmt::format("reused {}, read {}, wrote {}", end->report.reused,
                                    end->report.read, end->reply_tokens),
                        end->reason == ReplyEnd::Reason::cancelled,
                        end->reason == ReplyEnd::Reason::length, end->report.warnings});
    } else if (const auto* failure = std::get_if<ReplyFailure>(&event)) {
      show("\n");
      throw Error(failure->message);
    }
  }
}

}  // namespace
}  // namespace reprise::chatting

namespace reprise {

int run_chat(const Service& service, const ChatOptions& options) {
  service.pipeline().require_template();
  // The engine's line for each request would land in the middle of a reply; the summary has its
  // facts.
  if (log::is_shown(log::Level::info) && !log::is_shown(log::Level::debug)) {
    log::set_level(log::Level::warning);
  }
  chatting::run_session(service.pipeline().model().name, options, [&](auto& exchanges) {
    chatting::reply_here(service, options, exchanges);
  });
  return 0;
}

}  // namespace reprise
