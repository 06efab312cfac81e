#include "core/cli/chat.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <deque>
#include <iostream>
#include <mutex>

#include "core/chat/pipeline/chat_turn.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/anthropic/billing_line.hpp"

namespace reprise {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<bool> leaving = false;

/// The handler ends a pending read too. A signal that is ignored, as under nohup, stays so.
void catch_signal(int number, void (*handler)(int), int flags) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(number, &action, nullptr);
}

/// In a terminal, Ctrl-C only stops a reply. The other signals end the chat in good order, so that
/// its cache is written; a second one has its usual effect.
void catch_signals(bool interactive) {
  const auto leave = [](int /*signal*/) { leaving = interrupted = true; };
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM})
    catch_signal(number, leave, number == SIGPIPE ? 0 : SA_RESETHAND);
  if (interactive)
    catch_signal(
        SIGINT, [](int /*signal*/) { interrupted = true; }, 0);
}

void put(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

/// Keeps line breaks and tabs, and shows other control characters rather than obeying them.
std::string harmless(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\n\t"), text.size());
    result.append(printable(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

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
      if (interrupted || leaving) *cancel = true;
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

void print_summary(const ReplyEnd& end) {
  std::string line = fmt::format("[reused {}, read {}, wrote {}", end.report.reused,
                                 end.report.read, end.reply_tokens);
  if (end.reason == ReplyEnd::Reason::cancelled) line += "; stopped";
  if (end.reason == ReplyEnd::Reason::length) line += "; cut off at the token limit";
  put(stderr, line + "]\n");
  for (const std::string& warning : end.report.warnings) log::warning(warning);
}

/// Streams the reply as the model writes it, and returns it as a message. Throws Error if there is
/// none.
Message show_reply(const Service& service, const ChatOptions& options, Conversation conversation) {
  ChatRequest chat{service.pipeline().default_request(), std::move(conversation)};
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
      put(stdout, harmless(more->text));
    } else if (const auto* end = std::get_if<ReplyEnd>(&event)) {
      put(stdout, "\n");
      parser.finish(end->reason != ReplyEnd::Reason::end_token);
      const ParsedReply& parsed = parser.message();
      turn.end(reply, *end, &parsed);
      print_summary(*end);
      return {Role::assistant, parsed.content, parsed.reasoning};
    } else if (const auto* failure = std::get_if<ReplyFailure>(&event)) {
      put(stdout, "\n");
      throw Error(failure->message);
    }
  }
}

/// The next line that is not blank; empty at the end of the input.
std::optional<std::string> read_message(bool interactive) {
  while (!leaving) {
    interrupted = false;
    if (interactive) put(stderr, "\n> ");
    std::string line;
    if (std::getline(std::cin, line)) {
      if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
      line.erase(line.find_last_not_of(" \t\r") + 1);
      interrupted = false;
      if (!line.empty()) return line;
    } else if (interrupted && !leaving) {
      std::cin.clear();
      std::clearerr(stdin);
      put(stderr, "\n/exit or Ctrl-D leaves.\n");
    } else {
      if (interactive) put(stderr, "\n");
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

int run_chat(const Service& service, const ChatOptions& options) {
  service.pipeline().require_template();
  // The engine's line for each request would land in the middle of a reply; the summary has its
  // facts.
  if (log::is_shown(log::Level::info) && !log::is_shown(log::Level::debug)) {
    log::set_level(log::Level::warning);
  }
  const bool interactive = isatty(STDIN_FILENO) != 0;
  catch_signals(interactive);
  if (interactive) {
    put(stderr, fmt::format("Chatting with {}. Ctrl-C stops a reply, /clear starts over, /exit "
                            "leaves.\n",
                            printable(service.pipeline().model().name)));
  }
  Conversation opening;
  if (!options.system.empty()) opening.messages.push_back({Role::system, options.system});

  Conversation conversation = opening;
  for (auto line = read_message(interactive); line && *line != "/exit";
       line = read_message(interactive)) {
    if (*line == "/clear") {
      conversation = opening;
      continue;
    }
    conversation.messages.push_back({Role::user, *line});
    try {
      conversation.messages.push_back(show_reply(service, options, conversation));
    } catch (const Error& error) {
      // A script's later lines would be answered out of context; a person can try something else.
      if (!interactive) throw;
      log::error(fmt::format("{} (/clear starts over)", error.what()));
      conversation.messages.pop_back();
    }
  }
  return 0;
}

}  // namespace reprise
