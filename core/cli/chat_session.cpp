#include "core/cli/chat_session.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "core/cli/line_editor.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::chatting {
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

/// Empty if there is no home to keep it in.
std::filesystem::path history_file() {
  const std::string state = environment_variable("XDG_STATE_HOME");
  if (state.empty() && environment_variable("HOME").empty()) return {};
  return expand_home(state.empty() ? "~/.local/state" : state) / "reprise/chat-history";
}

/// The next message that is not blank, from the editor or else a line; empty at the end of the
/// input.
std::optional<std::string> read_message(std::optional<LineEditor>& editor) {
  while (!leaving) {
    interrupted = false;
    std::optional<std::string> line;
    if (editor) {
      line = editor->read();
    } else if (!std::getline(std::cin, line.emplace())) {
      break;
    }
    if (line) {
      if (line->starts_with("\xEF\xBB\xBF")) line->erase(0, 3);
      line->resize(trim_end(*line).size());
      if (!line->empty()) return line;
    } else if (interrupted && !leaving) {
      put(stderr, "\n/exit or Ctrl-D leaves.\n");
    } else {
      put(stderr, "\n");
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

bool should_stop() { return interrupted || leaving; }

void show(std::string_view text) {
  std::string harmless;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\n\t"), text.size());
    harmless.append(printable(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  put(stdout, harmless);
}

void summarize(const Summary& summary) {
  std::vector<std::string> parts;
  if (!summary.counts.empty()) parts.push_back(summary.counts);
  if (summary.stopped) parts.emplace_back("stopped");
  if (summary.cut_off) parts.emplace_back("cut off at the token limit");
  if (!parts.empty()) put(stderr, '[' + join(parts, "; ") + "]\n");
  for (const std::string& warning : summary.warnings) log::warning(warning);
}

void run_session(const std::string& model, const ChatOptions& options, const Replier& replier) {
  const bool interactive = isatty(STDIN_FILENO) != 0;
  catch_signals(interactive);
  std::optional<LineEditor> editor;
  if (interactive) {
    editor.emplace(options.history ? history_file() : "", should_stop);
    put(stderr, fmt::format("Chatting with {}. Ctrl-C stops a reply, /clear starts over, /exit "
                            "leaves.\n",
                            printable(model)));
  }
  std::vector<Exchange> exchanges;
  for (auto line = read_message(editor); line && *line != "/exit"; line = read_message(editor)) {
    if (*line == "/clear") {
      exchanges.clear();
      continue;
    }
    if (editor) editor->remember(*line);
    exchanges.push_back({*line});
    try {
      replier(exchanges);
    } catch (const Error& error) {
      // A script's later lines would be answered out of context; a person can try something else.
      if (!interactive) throw;
      log::error(fmt::format("{} (/clear starts over)", error.what()));
      exchanges.pop_back();
    }
  }
}

}  // namespace reprise::chatting
