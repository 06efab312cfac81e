#include "core/cli/report/job.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/cli/check/process.hpp"
#include "core/cli/report/agreement.hpp"
#include "core/cli/report/speed.hpp"
#include "core/cli/report/survey.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

void start_program(const Job& job, int notes) {
  std::vector<std::string> words = {install_folder() / "bin/reprise", "report",
                                    "--child=" + job.name,
                                    fmt::format("--seconds={}", job.time.count())};
  if (!job.overrides.profile.empty()) words.push_back("--profile=" + job.overrides.profile);
  for (const std::string& it : job.overrides.assignments) words.push_back("--set=" + it);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& it) { return it.data(); });
  dup2(notes, STDOUT_FILENO);
  execv(arguments[0], arguments.data());
  fmt::print(stderr, "cannot start {}: {}\n", words[0], std::strerror(errno));
  _exit(1);
}

void work(const std::string& name, const Overrides& overrides, std::chrono::seconds time,
          const Notify& notify) {
  Runtime runtime = start_runtime(overrides);
  if (name == kSurveyJob) {
    log::set_level(log::Level::debug);  // Drivers name themselves there.
    return survey(runtime, notify);
  }
  const std::vector<Sample> samples = check::read_samples(runtime.plugins.all()).all;
  const auto sample = std::ranges::find(samples, name, &Sample::name);
  if (sample == samples.end()) throw Error("no family has a sample named " + quote(name));
  if (sample->timed.empty()) return check_agreement(runtime, *sample, notify);
  measure_speed(runtime, *sample, time, notify);
}

}  // namespace

JobEnd run_in_child(const Job& job, const Notify& notify) {
  using check::Process;
  Process child(std::bind_front(start_program, job), Process::Output::kept);
  std::string doing = "starting";
  const auto end = [&](JobEnd::Kind kind, const std::string& how) {
    return JobEnd{kind, "in " + doing + (how.empty() ? "" : ": " + how), child.last_output()};
  };
  while (const auto line =
             child.next(std::min(job.deadline, Process::Clock::now() + job.timeout))) {
    const Json fields = parse_json(*line, "a child's note");
    const Note note{fields.at(0).get<Note::Kind>(), fields.at(1).get<std::vector<std::string>>()};
    if (note.kind == Note::Kind::done) return end(JobEnd::Kind::done, "");
    if (note.kind == Note::Kind::failed) return end(JobEnd::Kind::failed, note.texts.at(0));
    if (note.kind == Note::Kind::doing) {
      doing = note.texts.at(0);
    } else {
      notify(note);
    }
  }
  if (!child.fate().empty()) return end(JobEnd::Kind::failed, child.fate());
  if (Process::Clock::now() >= job.deadline) return end(JobEnd::Kind::late, "");
  return end(JobEnd::Kind::failed,
             fmt::format("it did not return within {} s (--timeout)", job.timeout.count()));
}

void do_job(const std::string& name, const Overrides& overrides, std::chrono::seconds time) {
  // What a plugin prints must not land among the notes.
  const int notes = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  const Notify notify = [notes](const Note& note) {
    check::send_line(notes, dump_json(Json::array({note.kind, note.texts})));
  };
  try {
    work(name, overrides, time, notify);
    notify({Note::Kind::done});
  } catch (const std::exception& failure) {
    notify({Note::Kind::failed, {failure.what()}});
  }
  _exit(0);  // Drivers can be slow to shut down.
}

}  // namespace reprise::report
