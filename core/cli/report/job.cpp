#include "core/cli/report/job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/cli/check/process.hpp"
#include "core/cli/report/agreement.hpp"
#include "core/cli/report/speed.hpp"
#include "core/cli/report/survey.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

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
  Process child({"report", "--child=" + job.name, fmt::format("--seconds={}", job.time.count())},
                job.overrides, Process::Output::kept);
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
  const int notes = check::take_line_to_parent();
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
