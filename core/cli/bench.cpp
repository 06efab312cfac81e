#include "core/cli/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/chat/service/model_files.hpp"
#include "core/cli/bench_ceilings.hpp"
#include "core/cli/bench_subjects.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"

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
  const auto runner = load_model(runtime, backend, checkpoint);
  std::optional<Yardstick> yardstick;
  if (on_host) yardstick = {ceilings, TokenWork(runner->graph().graph()), runner->capacity()};
  const Json machine = on_host ? report_ceilings(ceilings, !options.json) : Json();

  Subjects subjects(*runner, options.streams);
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
    }
  }
  if (options.json) {
    const Json report = {{"model", model.name},
                         {"backend", runner->description()},
                         {"ceilings", machine},
                         {"results", results}};
    fmt::print("{}\n", dump_json(report, 2));
  }
  return 0;
}

}  // namespace reprise
