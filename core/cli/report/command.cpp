#include "core/cli/report/command.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include "core/cli/check/sample.hpp"
#include "core/cli/report/document.hpp"
#include "core/cli/report/job.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/machine.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

using Clock = std::chrono::steady_clock;

/// Folders are named whole, since they may have spaces.
Secrets secrets_of(const Runtime& runtime) {
  const ServerSettings& server = runtime.settings.server;
  Secrets secrets = {{server.api_key, "KEY"}, {environment_variable("HF_TOKEN"), "KEY"}};
  for (const auto& entry : server.keys) secrets.emplace_back(entry.second, "KEY");
  std::vector<std::string> folders = {install_folder(), environment_variable("HOME")};
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    folders.push_back(plugin->file().parent_path());
    for (const LoadedPlugin::Option& option : plugin->options()) {
      if (option.declared->type == REPRISE_OPTION_SECRET) secrets.emplace_back(option.text, "KEY");
      if (option.declared->type == REPRISE_OPTION_PATH) folders.push_back(option.text);
    }
  }
  if (const passwd* user = getpwuid(getuid())) {
    folders.emplace_back(user->pw_dir);
    secrets.emplace_back(user->pw_name, "USER");
  }
  secrets.emplace_back(environment_variable("USER"), "USER");
  for (const std::string& folder : folders) {
    if (folder.size() > 1) secrets.emplace_back(folder, "/...");
  }
  // One may hold another.
  std::ranges::stable_sort(secrets, std::greater(), [](const auto& it) { return it.first.size(); });
  return secrets;
}

/// Those to check come first, and then those to time, the smallest first.
std::vector<Sample> chosen_samples(std::vector<Sample> all, const std::vector<std::string>& only) {
  for (const std::string& name : only) {
    if (std::ranges::count(all, name, &Sample::name) > 0) continue;
    std::vector<std::string> names(all.size());
    std::ranges::transform(all, names.begin(), &Sample::name);
    throw Error(
        fmt::format("--only: no model is named {}; choose from {}", quote(name), join(names)));
  }
  std::erase_if(all, [&](const Sample& it) {
    return !only.empty() && std::ranges::count(only, it.name) == 0;
  });
  if (all.empty()) throw Error("no family has samples beside its plugin; install Reprise again");
  std::ranges::stable_sort(all, {}, [](const Sample& it) {
    return it.timed.empty() ? 0 : check::weight_bytes(generate(it, it.repeats));
  });
  return all;
}

class Reporter {
 public:
  Reporter(const Runtime& runtime, const Overrides& overrides, const Options& options)
      : runtime_(runtime),
        overrides_(overrides),
        options_(options),
        document_(secrets_of(runtime)) {}

  int run() {
    const check::Samples found = check::read_samples(runtime_.plugins.all());
    const std::vector<Sample> samples = chosen_samples(found.all, options_.only);
    describe_system();
    for (const std::string& family : found.families_without)
      document_.add_cut(fmt::format("the family {}, which has no samples", family));
    if (!options_.only.empty()) document_.add_cut("all models but " + join(options_.only));
    if (choose_backend()) try_samples(samples);
    const auto took = std::chrono::ceil<std::chrono::seconds>(Clock::now() - start_);
    document_.add_fact("Time", fmt::format("{} s, of {} s", took.count(), options_.seconds));
    const int status = document_.failures() > 0 ? 1 : is_incomplete_ ? 2 : 0;
    const std::string verdict =
        status == 1   ? "FAILED: see the failures."
        : status == 2 ? "Incomplete: nothing failed, but the checks need more --seconds."
                      : "Passed.";
    document_.write(options_.output, verdict);
    fmt::print("\n{}\nThe report is {}; attach it to an issue.\n", verdict,
               printable(options_.output));
    return status;
  }

 private:
  void describe_system() {
    document_.add_fact("Reprise", options_.version + ", compiler " __VERSION__);
    document_.add_fact("System", operating_system());
    document_.add_fact("Processor", fmt::format("{}, {} threads, {} of memory", processor_name(),
                                                usable_processors(), format_size(usable_memory())));
    for (const std::string& it : display_drivers()) document_.add_fact("Driver", it);
  }

  /// Of the settings, only these bear on the results.
  void describe_settings() {
    const auto add = [&](const Setting& it) {
      document_.add_fact("Setting", it.key + " = " + it.shown);
    };
    for (const Setting& it : runtime_.effective) {
      if ((it.key == "use.kv" || it.key.starts_with("memory.")) && !it.is_default) add(it);
    }
    for (const auto& it : runtime_.plugins.find(backend_, REPRISE_BACKEND_INTERFACE).options()) {
      if (!it.is_default) add(it.setting);
    }
  }

  bool choose_backend() {
    const JobEnd end = attend(kSurveyJob, deadline_);
    if (end.kind != JobEnd::Kind::done) {
      is_incomplete_ = true;
      return false;
    }
    document_.set_start_log(end.output);
    describe_settings();
    overrides_.assignments.push_back("use.backend=" + backend_);
    return true;
  }

  /// The checks leave a quarter of the time to the timed samples. Each of those shares what is left
  /// with the ones after it, and leaves some for overruns.
  void try_samples(const std::vector<Sample>& samples) {
    const Clock::time_point checks_end =
        samples.back().timed.empty() ? deadline_ : start_ + (deadline_ - start_) * 3 / 4;
    auto left = std::ssize(samples);
    for (const Sample& sample : samples) {
      if (sample.timed.empty()) {
        if (attend(sample.name, checks_end).kind == JobEnd::Kind::late) is_incomplete_ = true;
      } else {
        attend(sample.name, deadline_, (deadline_ - Clock::now()) * 9 / 10 / left);
      }
      --left;
    }
  }

  JobEnd attend(const std::string& name, Clock::time_point deadline, Clock::duration time = {}) {
    using std::chrono::seconds;
    if (Clock::now() >= deadline) {
      cut(name, "all of it, for lack of time");
      return {JobEnd::Kind::late};
    }
    // A driver may take the whole machine down.
    document_.write(options_.output, "Unfinished: it stopped in " + printable(name) + '.');
    const Job job{name, overrides_, std::max(std::chrono::floor<seconds>(time), seconds(1)),
                  seconds(options_.timeout), deadline};
    JobEnd end = run_in_child(job, [&](const Note& note) { take(name, note); });
    if (end.kind == JobEnd::Kind::failed) fail(name, end.reason, end.output);
    if (end.kind == JobEnd::Kind::late) cut(name, "the rest, as the time ended " + end.reason);
    return end;
  }

  void take(const std::string& job, const Note& note) {
    const std::string& first = note.texts.at(0);
    if (note.kind == Note::Kind::fact) {
      document_.add_fact(first, note.texts.at(1), job);
    } else if (note.kind == Note::Kind::chosen) {
      backend_ = first;
    } else if (note.kind == Note::Kind::cut) {
      cut(job, first);
    } else if (note.kind == Note::Kind::wrong) {
      fail(job, first, "");
    } else {
      document_.add_row(note.kind, note.texts);
      show(join(note.texts, " | "));
    }
  }

  void cut(const std::string& job, const std::string& what) {
    document_.add_cut(job + ": " + what);
    show(job + ": cut " + what);
  }

  void fail(const std::string& job, const std::string& how, const std::string& output) {
    const std::string line = job + " FAILED " + how;
    document_.add_failure(line, output);
    show(line);
  }

  static void show(const std::string& line) {
    fmt::print("{}\n", printable(line));
    std::fflush(stdout);
  }

  const Runtime& runtime_;
  Overrides overrides_;
  const Options& options_;
  Document document_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_ = start_ + std::chrono::seconds(options_.seconds);
  std::string backend_;
  bool is_incomplete_ = false;
};

}  // namespace

int run(Overrides overrides, const Options& options) {
  if (!options.child.empty())
    do_job(options.child, overrides, std::chrono::seconds(options.seconds));
  if (!options.backend.empty()) overrides.assignments.push_back("use.backend=" + options.backend);
  const Runtime runtime = start_runtime(overrides);
  return Reporter(runtime, overrides, options).run();
}

}  // namespace reprise::report
