#include "core/cli/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/chat/service/model_files.hpp"
#include "core/cli/bench_ceilings.hpp"
#include "core/cli/bench_ops.hpp"
#include "core/cli/bench_subjects.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/log.hpp"

namespace reprise {
namespace {

struct Measure {
  std::string work;
  std::uint32_t depth;
  std::uint32_t tokens;
  std::uint32_t streams = 1;
  std::vector<double> rates = {};  ///< Of all streams together.

  void run(Subjects& subjects) {
    if (work == "fill") {
      if (rates.empty())
        rates = {streams * static_cast<double>(tokens) / subjects.set_depth(depth + tokens)};
      return;
    }
    subjects.set_depth(depth);
    rates.push_back(streams * static_cast<double>(tokens) /
                    subjects.feed(streams, tokens, work == "decode" ? 1 : tokens));
  }

  double median() const {
    std::vector<double> sorted = rates;
    std::ranges::sort(sorted);
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }
};

std::vector<Measure> list_measures(const BenchOptions& options) {
  std::vector<Measure> measures;
  std::uint32_t reached = 0;
  for (const std::uint32_t depth : std::set(options.depths.begin(), options.depths.end())) {
    // Getting there is a long prefill, and worth a row. It happens only once.
    if (depth > reached && options.streams == 1 && options.prefill + options.decode > 0) {
      measures.push_back({"fill", reached, depth - reached});
    }
    reached = depth;
    if (options.prefill > 0) measures.push_back({"prefill", depth, options.prefill});
    if (options.decode > 0) measures.push_back({"decode", depth, options.decode});
    if (options.decode > 0 && options.streams > 1) {
      measures.push_back({"decode", depth, options.decode, options.streams});
    }
  }
  if (options.streams > 1 && options.decode == 0) {
    throw Error("--streams measures decoding; give --decode above 0");
  }
  if (measures.empty() || options.repeats == 0) {
    throw Error("there is nothing to measure; give --repeats, and --prefill or --decode, above 0");
  }
  return measures;
}

/// An automatic context becomes as long as the measures need, even beyond the trained length.
void fit_context(const std::vector<Measure>& measures, std::optional<std::uint32_t>& context) {
  std::uint64_t needed = 0;
  for (const Measure& each : measures)
    needed = std::max(needed, std::uint64_t{each.depth} + each.tokens);
  if (needed > context.value_or(INT32_MAX)) {
    throw Error(
        fmt::format("the measures need {} tokens, more than model.context; raise it, or "
                    "lower --depth",
                    needed));
  }
  if (!context) context = static_cast<std::uint32_t>(needed);
}

/// How near a measure comes to what the machine allows.
struct Yardstick {
  Ceilings ceilings;
  TokenWork work;
  Capacity capacity;

  /// A step of decoding reads the weights once, and each stream's keys, values and state.
  double share(const Measure& it) const {
    if (it.work != "decode") {
      if (ceilings.operations_per_second == 0) return 0;
      return it.median() * (work.operations - work.head_operations) /
             ceilings.operations_per_second;
    }
    const double own =
        work.tokens_read(it.depth + it.tokens / 2.0) * capacity.token_bytes + capacity.state_bytes;
    return it.median() * (work.weight_bytes / it.streams + own) / ceilings.bytes_per_second;
  }
};

Json report_ceilings(const Ceilings& it, bool print) {
  if (print) {
    fmt::print("on {} processors: {:.1f} GB/s from memory, {:.0f} G int8 operations/s ({})\n",
               it.threads, it.bytes_per_second / 1e9, it.operations_per_second / 1e9,
               it.instructions);
  }
  return {{"processors", it.threads},
          {"bytes_per_second", it.bytes_per_second},
          {"operations_per_second", it.operations_per_second},
          {"instructions", it.instructions}};
}

/// `single` is the same work in one stream.
Json report_measure(const Measure& measure, const Measure& single,
                    const std::optional<Yardstick>& yardstick, bool print) {
  Json result = {{"work", measure.work},
                 {"depth", measure.depth},
                 {"tokens", measure.tokens},
                 {"streams", measure.streams},
                 {"tokens_per_second", measure.median()},
                 {"runs", measure.rates}};
  std::string note;
  if (measure.streams > 1) {
    const double ratio = measure.median() / single.median();
    result["times_one_stream"] = ratio;
    note = fmt::format(" in {} streams, {:.2f} times one", measure.streams, ratio);
  }
  if (yardstick) {
    const double share = yardstick->share(measure);
    result["share_of_ceiling"] = share;
    note += fmt::format(", {:.0f}% of the {}", 100 * share,
                        measure.work == "decode" ? "bandwidth" : "int8 rate");
  }
  if (!print) return result;
  const auto [slowest, fastest] = std::ranges::minmax(measure.rates);
  fmt::print("{:<7} {:>7} {:>7} {:>10.1f}  ({:.1f} to {:.1f}){}\n", measure.work, measure.depth,
             measure.tokens, measure.median(), slowest, fastest, note);
  return result;
}

Json report_step(const TimedStep& step, bool print) {
  const auto row = [&](const std::string& name, const std::string& nodes, double seconds) {
    if (!print) return;
    fmt::print("{:<18} {:>6} {:>10.3f} {:>6.1f}%\n", name, nodes, 1e3 * seconds,
               100 * seconds / step.seconds);
  };
  if (print) {
    fmt::print("\n{}: a step of {} at depth {}\nop, timed apart     nodes         ms   share\n",
               step.work, step.tokens, step.depth);
  }
  Json ops = Json::array();
  double rest = step.seconds;
  for (const OpTime& it : step.ops) {
    const double seconds = std::max(it.seconds, 0.0);
    rest -= seconds;
    ops.push_back({{"op", it.op}, {"nodes", it.nodes}, {"seconds", seconds}});
    row(it.op, std::to_string(it.nodes), seconds);
  }
  row(rest < 0 ? "saved together" : "in no op", "", rest);
  row("the whole step", "", step.seconds);
  return {{"work", step.work},       {"depth", step.depth}, {"tokens", step.tokens},
          {"seconds", step.seconds}, {"ops", ops},          {"rest_seconds", rest}};
}

/// Times single steps of a measure's work, for its ops to be held against.
TimedStep time_step(Subjects& subjects, const Measure& measure, std::uint32_t most_tokens,
                    std::uint32_t repeats) {
  const bool decodes = measure.work == "decode";
  TimedStep step{measure.work, measure.depth, decodes ? 1 : std::min(measure.tokens, most_tokens),
                 INFINITY};
  for (std::uint32_t i = 0; i < runs_of(step.tokens, repeats); ++i) {
    subjects.set_depth(step.depth);
    step.seconds = std::min(step.seconds, subjects.step(step.tokens));
  }
  return step;
}

/// Returns the measures' results, and adds the steps whose ops are to be timed.
Json run_measures(Runner& runner, std::vector<Measure>& measures,
                  const std::optional<Yardstick>& yardstick, const BenchOptions& options,
                  std::vector<TimedStep>& steps) {
  Subjects subjects(runner, options.streams);
  subjects.feed(1, 1, 1);  // wakes the threads and the device
  Json results = Json::array();
  if (!options.json) fmt::print("work      depth  tokens   tokens/s  (slowest to fastest)\n");
  for (auto first = measures.begin(); first != measures.end();) {
    const auto end = std::find_if(first + 1, measures.end(), [&](const Measure& it) {
      return it.depth != first->depth || it.work == "fill";
    });
    // In turns, so that a machine that slows down does not favour one of them.
    for (std::uint32_t i = 0; i < options.repeats; ++i) {
      for (Measure& measure : std::span(first, end)) measure.run(subjects);
    }
    for (; first != end; ++first) {
      results.push_back(report_measure(*first, first->streams > 1 ? first[-1] : *first, yardstick,
                                       !options.json));
      if (!options.ops || first->work == "fill" || first->streams > 1) continue;
      steps.push_back(time_step(subjects, *first, runner.capacity().step_tokens, options.repeats));
    }
  }
  return results;
}

std::unique_ptr<BackendRunner> load_with_shortlists(Runtime& runtime,
                                                    const PluginHandle<reprise_backend>& backend,
                                                    const Checkpoint& checkpoint) {
  ModelLoader loader(runtime, backend, checkpoint);
  loader.allow_shortlists(loader.graph().vocabulary());
  runtime.plugins.warn_of_unused_options();
  const MemoryNeeds needs = loader.needs();
  const MemoryPlan plan = plan_memory(needs);
  for (const Account& it : plan_accounts(needs, plan)) log::info("memory: " + it.describe());
  return loader.load(plan);
}

}  // namespace

std::vector<Token> bench_tokens(const Tokenizer& tokenizer, const std::filesystem::path& file,
                                const char* otherwise) {
  constexpr std::uint64_t kLargestText = 16 << 20;
  const std::string text = file.empty() ? otherwise : read_text_file(file, kLargestText);
  std::vector<Token> tokens = tokenizer.encode({text, {{0, text.size()}}});
  if (tokens.empty()) throw Error("the text has no tokens; give --text another file");
  tokens.insert(tokens.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  return tokens;
}

int bench(Runtime& runtime, const BenchOptions& options) {
  if (!options.text.empty()) throw Error("--text has no effect here; add --kv or --against");
  std::vector<Measure> measures = list_measures(options);
  fit_context(measures, runtime.settings.model.context);
  runtime.settings.server.slots = std::max(runtime.settings.server.slots, options.streams);
  const auto backend = runtime.plugins.backend(runtime.settings.backend);
  const LocatedModel model = locate_served_model(runtime);
  const Checkpoint checkpoint = open_checkpoint(model.path);
  // Before the model is in memory. A device has ceilings of its own.
  const bool on_host = options.ceilings && !memory_of(backend).device;
  const Ceilings ceilings = on_host ? measure_ceilings() : Ceilings{};
  auto runner = load_with_shortlists(runtime, backend, checkpoint);
  std::optional<Yardstick> yardstick;
  if (on_host) yardstick = {ceilings, TokenWork(runner->graph().graph()), runner->capacity()};

  Json report = {{"model", model.name},
                 {"backend", runner->description()},
                 {"shortlist", runner->capacity().shortlist},
                 {"ceilings", on_host ? report_ceilings(ceilings, !options.json) : Json()}};
  std::vector<TimedStep> steps;
  report["results"] = run_measures(*runner, measures, yardstick, options, steps);
  runner.reset();  // The ops' graphs take its place in memory.
  report["steps"] = Json::array();
  if (!steps.empty()) {
    try {
      time_ops(backend, ModelLoader(runtime, backend, checkpoint), options.repeats, steps);
      for (const TimedStep& step : steps)
        report["steps"].push_back(report_step(step, !options.json));
    } catch (const std::runtime_error& failure) {
      log::warning(
          fmt::format("there is no time by op, as backend {} did not run an op by itself: {}",
                      backend.name, failure.what()));
    }
  }
  if (options.json) fmt::print("{}\n", dump_json(report, 2));
  return 0;
}

}  // namespace reprise
