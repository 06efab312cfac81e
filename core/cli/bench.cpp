#include "core/cli/bench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "core/base/error.hpp"
#include "core/base/json.hpp"
#include "core/hub/locate.hpp"
#include "core/service/load_model.hpp"

namespace reprise {
namespace {

/// One sequence that is fed random tokens.
class Subject {
 public:
  explicit Subject(Runner& runner)
      : runner_(runner),
        sequence_(runner.create()),
        state_(runner.capacity().state_bytes),
        logits_(runner.capacity().vocabulary) {
    sequence_->export_state(state_);
  }

  /// Feeds `count` tokens, and wants logits after every `per_output` of them. Returns the seconds.
  double feed(std::uint32_t count, std::uint32_t per_output) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random_() % logits_.size());
    const auto start = std::chrono::steady_clock::now();
    for (std::uint32_t done = 0; done < count;) {
      const std::uint32_t chunk =
          std::min({count - done, per_output, runner_.capacity().step_tokens});
      if (!sequence_->reserve(chunk)) throw Error("the pool is full; raise memory.limit");
      const bool wanted = (done + chunk) % per_output == 0;
      const Feed feed{sequence_.get(), std::span(tokens).subspan(done, chunk),
                      std::span(logits_).first(wanted ? logits_.size() : 0)};
      runner_.step({&feed, 1});
      done += chunk;
    }

    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// Depths must not fall from one call to the next, since a recurrent state is kept for only one.
  void set_depth(std::uint32_t depth) {
    sequence_->truncate(depth_);
    sequence_->import_state(state_);
    if (depth > depth_) feed(depth - depth_, depth - depth_);
    sequence_->export_state(state_);
    depth_ = depth;
  }

 private:
  Runner& runner_;
  std::unique_ptr<Sequence> sequence_;
  std::uint32_t depth_ = 0;
  std::vector<std::byte> state_;
  std::vector<float> logits_;
  std::mt19937 random_;
};

struct Measure {
  std::string work;
  std::uint32_t depth;
  std::uint32_t tokens;
  std::vector<double> rates = {};

  void run(Subject& subject, std::uint32_t repeats) {
    for (std::uint32_t i = 0; i < repeats; ++i) {
      subject.set_depth(depth);
      rates.push_back(tokens / subject.feed(tokens, work == "decode" ? 1 : tokens));
    }
  }

  double median() const {
    std::vector<double> sorted = rates;
    std::ranges::sort(sorted);
    return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }
};

std::vector<Measure> list_measures(const BenchOptions& options) {
  std::vector<Measure> measures;
  for (const std::uint32_t depth : std::set(options.depths.begin(), options.depths.end())) {
    if (options.prefill > 0) measures.push_back({"prefill", depth, options.prefill});
    if (options.decode > 0) measures.push_back({"decode", depth, options.decode});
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

}  // namespace

int bench(Runtime& runtime, const BenchOptions& options) {
  std::vector<Measure> measures = list_measures(options);
  fit_context(measures, runtime.settings.model.context);
  const auto backend = runtime.plugins.backend(runtime.settings.backend);
  const LocatedModel model = locate_model(runtime.settings.model.source);
  const auto runner = load_model(runtime, backend, open_checkpoint(model.path));

  Subject subject(*runner);
  subject.feed(1, 1);  // wakes the threads and the device
  Json results = Json::array();
  if (!options.json) fmt::print("work      depth  tokens   tokens/s  (slowest to fastest)\n");
  for (Measure& measure : measures) {
    measure.run(subject, options.repeats);
    results.push_back({{"work", measure.work},
                       {"depth", measure.depth},
                       {"tokens", measure.tokens},
                       {"tokens_per_second", measure.median()},
                       {"runs", measure.rates}});
    if (options.json) continue;
    const auto [slowest, fastest] = std::ranges::minmax(measure.rates);
    fmt::print("{:<7} {:>7} {:>7} {:>10.1f}  ({:.1f} to {:.1f})\n", measure.work, measure.depth,
               measure.tokens, measure.median(), slowest, fastest);
  }
  if (options.json) {
    const Json report = {
        {"model", model.name}, {"backend", runner->description()}, {"results", results}};
    fmt::print("{}\n", dump_json(report, 2));
  }
  return 0;
}

}  // namespace reprise
