#include "core/cli/check/child.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "core/cli/check/process.hpp"
#include "core/cli/check/rules.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

constexpr const char* kLoading = "it loads, with a sound descriptor";

/// The first character of a line from the child.
enum class Note : char { begin = 'a', measure, ok, broken, skipped, bad_settings, finished };

void send(int pipe, Note note, std::string_view text = {}) {
  send_line(pipe, static_cast<char>(note) + printable(text));
}

void try_rule(int pipe, const Subject& subject, const Rule& rule) {
  subject.remark.clear();
  send(pipe, Note::begin, rule.name);
  const auto end = [&](Note note, std::string_view detail) {
    for (const Measure& it : take_measures())
      send(pipe, Note::measure, fmt::format("{} {} {}", it.figure, it.bound, it.quantity));
    send(pipe, note, detail);
  };
  try {
    rule.run();
    end(Note::ok, subject.remark);
  } catch (const Skipped& reason) {
    end(Note::skipped, reason.what());
  } catch (const std::exception& failure) {
    end(Note::broken, failure.what());
  }
}

Measure read_measure(const std::string& text) {
  char* rest = nullptr;
  const double figure = std::strtod(text.c_str(), &rest);
  const double bound = std::strtod(rest, &rest);
  return {rest + 1, figure, bound};
}

/// Loading counts as the first rule.
void run_child(int pipe, const ChildOptions& options, std::size_t done) {
  Overrides overrides = options.overrides;
  overrides.assignments.insert(overrides.assignments.begin(), "log.level=error");
  Runtime runtime = start_runtime(overrides, options.plugin);
  const auto& all = runtime.plugins.all();
  if (all.empty() || all[0]->file() != options.plugin) {
    return send(pipe, Note::broken, runtime.plugins.skipped().at(0).reason);
  }
  const auto model = std::ranges::find(runtime.effective, "model.source", &Setting::key);
  const Subject subject{runtime, *all[0], !model->is_default};
  if (subject.has_model) subject.checkpoint();  // If it does not open, no plugin is to blame.
  if (done == 0) send(pipe, Note::ok);
  Rules rules = all_rules(subject);
  const auto is_unwanted = [&](const Rule& it) {
    return it.name.find(options.only) == it.name.npos;
  };
  rules.erase(std::remove_if(rules.begin() + kCommonRules - 1, rules.end(), is_unwanted),
              rules.end());
  require(options.only.empty() || rules.size() >= kCommonRules,
          fmt::format("no rule for this plugin has {} in its name; leave out --only to see them",
                      quote(options.only)));
  for (std::size_t i = done == 0 ? 0 : done - 1; i < rules.size(); ++i)
    try_rule(pipe, subject, rules[i]);
}

std::vector<std::string> child_arguments(const ChildOptions& options, std::size_t done) {
  std::vector<std::string> words{"check", options.plugin, fmt::format("--child={}", done)};
  if (!options.only.empty()) words.push_back("--only=" + options.only);
  for (const Assignment& flag : options.overrides.flags)
    words.insert(words.end(), {flag.origin, std::get<std::string>(flag.value)});
  return words;
}

}  // namespace

void try_rules(const ChildOptions& options, std::size_t done) {
  const int pipe = take_line_to_parent();
  try {
    run_child(pipe, options, done);
    send(pipe, Note::finished);
  } catch (const std::exception& failure) {
    send(pipe, Note::bad_settings, failure.what());
  }
  _exit(0);  // Drivers can be slow to shut down.
}

void check_in_child(const ChildOptions& options,
                    const std::function<void(const Outcome&)>& report) {
  for (std::size_t done = 0;; ++done) {
    Process child(child_arguments(options, done), options.overrides, Process::Output::to_stderr);
    std::string rule = kLoading;
    std::vector<Measure> measures;
    while (const auto line = child.next(Process::Clock::now() + options.timeout)) {
      const auto note = static_cast<Note>(line->at(0));
      const std::string text = line->substr(1);
      if (note == Note::finished) return;
      if (note == Note::bad_settings) throw Error(text);
      if (note == Note::begin) {
        rule = text;
        continue;
      }
      if (note == Note::measure) {
        measures.push_back(read_measure(text));
        continue;
      }
      const char* result = note == Note::ok ? "ok" : note == Note::broken ? "broken" : "skipped";
      report({rule, result, text, std::exchange(measures, {})});
      ++done;
    }
    report({rule, "broken",
            child.fate().empty()
                ? fmt::format("it did not return within {} s (--timeout)", options.timeout.count())
                : child.fate()});
    if (rule == kLoading) return;
  }
}

}  // namespace reprise::check
