#include "core/cli/check/child.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <reprise/error.hpp>

#include "core/cli/check/rules.hpp"

namespace reprise::check {
namespace {

constexpr const char* kLoading = "it loads, with a sound descriptor";

/// From the child. Small enough for a pipe to pass it whole.
struct Note {
  enum Kind : char { begin, ok, broken, skipped, bad_settings, finished } kind;
  char text[511];
};

void send(int pipe, Note::Kind kind, std::string_view text = {}) {
  Note note{kind};
  sdk::copy_text(text, note.text);
  if (write(pipe, &note, sizeof note) != sizeof note) _exit(1);
}

void try_rule(int pipe, const Subject& subject, const Rule& rule) {
  subject.remark.clear();
  send(pipe, Note::begin, rule.name);
  try {
    rule.run();
    send(pipe, Note::ok, subject.remark);
  } catch (const Skipped& reason) {
    send(pipe, Note::skipped, reason.what());
  } catch (const std::exception& failure) {
    send(pipe, Note::broken, failure.what());
  }
}

/// Loading counts as the first rule.
void run_child(int pipe, const ChildOptions& options, std::size_t done) {
  // What a plugin prints must not land in the report.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Overrides overrides = options.overrides;
  overrides.assignments.insert(overrides.assignments.begin(), "log.level=error");
  Runtime runtime = start_runtime(overrides, options.plugin);
  const auto& all = runtime.plugins.all();
  if (all.empty() || all[0]->file() != options.plugin) {
    return send(pipe, Note::broken, runtime.plugins.skipped().at(0).reason);
  }
  if (done == 0) send(pipe, Note::ok);
  const auto model = std::ranges::find(runtime.effective, "model.source", &Setting::key);
  const Subject subject{runtime, *all[0], !model->is_default};
  const Rules rules = all_rules(subject);
  for (std::size_t i = done == 0 ? 0 : done - 1; i < rules.size(); ++i)
    try_rule(pipe, subject, rules[i]);
}

class Child {
 public:
  Child(const ChildOptions& options, std::size_t done) {
    int ends[2];
    std::fflush(nullptr);
    if (pipe(ends) != 0 || (id_ = fork()) < 0) {
      throw Error(fmt::format("cannot start a process: {}; try again", std::strerror(errno)));
    }
    if (id_ == 0) {
      try {
        run_child(ends[1], options, done);
        send(ends[1], Note::finished);
      } catch (const std::exception& failure) {
        send(ends[1], Note::bad_settings, failure.what());
      }
      _exit(0);
    }
    close(ends[1]);
    pipe_ = ends[0];
  }
  Child(const Child&) = delete;
  ~Child() {
    if (id_ > 0) end();
    close(pipe_);
  }

  /// Empty if the child has died or hangs; `fate` then says which.
  std::optional<Note> next(std::chrono::seconds timeout, std::string& fate) {
    pollfd waiting{pipe_, POLLIN, 0};
    const bool is_silent = poll(&waiting, 1, static_cast<int>(timeout.count() * 1000)) == 0;
    Note note{};
    if (!is_silent && read(pipe_, &note, sizeof note) == sizeof note) return note;
    const int status = end();
    fate = is_silent ? fmt::format("it did not return within {} s (--timeout)", timeout.count())
           : WIFSIGNALED(status)
               ? fmt::format("it crashed: {}", strsignal(WTERMSIG(status)))
               : fmt::format("it ended the process, with {}", WEXITSTATUS(status));
    return {};
  }

 private:
  int end() {
    int status = 0;
    kill(id_, SIGKILL);
    waitpid(std::exchange(id_, 0), &status, 0);
    return status;
  }

  pid_t id_ = 0;
  int pipe_ = -1;
};

}  // namespace

void check_in_child(const ChildOptions& options,
                    const std::function<void(const Outcome&)>& report) {
  for (std::size_t done = 0;; ++done) {
    Child child(options, done);
    std::string rule = kLoading;
    std::string fate;
    while (const std::optional<Note> note = child.next(options.timeout, fate)) {
      if (note->kind == Note::finished) return;
      if (note->kind == Note::bad_settings) throw Error(note->text);
      if (note->kind == Note::begin) {
        rule = note->text;
        continue;
      }
      report({rule,
              note->kind == Note::ok       ? "ok"
              : note->kind == Note::broken ? "broken"
                                           : "skipped",
              note->text});
      ++done;
    }
    report({rule, "broken", fate});
    if (rule == kLoading) return;
  }
}

}  // namespace reprise::check
