#include "core/cli/report/speed.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "core/cli/bench_subjects.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

// These three are llama-bench's defaults.
constexpr std::uint32_t kPrefillTokens = 512;
constexpr std::uint32_t kDecodeTokens = 128;
constexpr std::size_t kRuns = 5;

constexpr std::uint32_t kDepth = 4096;
constexpr std::uint32_t kStreams = 4;
constexpr std::uint32_t kTimedContext = kDepth + kPrefillTokens;
/// What is left of a test on the slowest device.
constexpr std::uint32_t kFewestPrefill = 16;
constexpr std::uint32_t kFewestDecode = 2;

/// A time that runs from its making.
class Allowance {
 public:
  explicit Allowance(double seconds) : seconds_(seconds) {}

  double spent() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  double left() const { return seconds_ - spent(); }
  Allowance share(double part) const { return Allowance(left() * part); }

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Test {
  bool decodes;
  std::uint32_t streams = 1;
  std::uint32_t depth = 0;

  std::uint32_t fewest() const { return decodes ? kFewestDecode : kFewestPrefill; }
  std::uint32_t whole() const { return decodes ? kDecodeTokens : kPrefillTokens; }

  std::string name(std::uint32_t tokens) const {
    return fmt::format("{}{}{}{}", decodes ? "tg" : "pp", tokens,
                       depth > 0 ? fmt::format(" @ d{}", depth) : "",
                       streams > 1 ? fmt::format(" x {}", streams) : "");
  }
  /// Returns the seconds.
  double run(Subjects& subjects, std::uint32_t tokens) const {
    subjects.set_depth(depth);
    return subjects.feed(streams, tokens, decodes ? 1 : tokens);
  }
  /// Returns the seconds of the fewest tokens. A first run compiles kernels, so if there is time
  /// it is a second one's.
  double try_out(Subjects& subjects, const Allowance& time) const {
    const double first = run(subjects, fewest());
    return 2 * first < time.left() ? run(subjects, fewest()) : first;
  }
};

std::string mean_and_deviation(const std::vector<double>& rates) {
  const auto count = static_cast<double>(rates.size());
  const double mean = std::accumulate(rates.begin(), rates.end(), 0.0) / count;
  if (rates.size() == 1) return fmt::format("{:.2f}", mean);
  double squares = 0;
  for (const double rate : rates) squares += (rate - mean) * (rate - mean);
  return fmt::format("{:.2f} ± {:.2f}", mean, std::sqrt(squares / (count - 1)));
}

class Timing {
 public:
  Timing(Runtime& runtime, const Sample& sample, double seconds, const Notify& notify)
      : time_(seconds),
        runtime_(runtime),
        sample_(sample),
        notify_(notify),
        backend_(runtime.plugins.backend(runtime.settings.backend)) {
    Settings& settings = runtime.settings;
    settings.model.weights = WeightFormat::as_stored;
    settings.model.context = kTimedContext;
    settings.server.slots = kStreams;
  }

  void run() {
    const std::uint32_t fitting = repeats_in_memory();
    if (fitting == 0) return cut("all of it, for lack of memory");
    const std::uint32_t repeats = repeats_in_time(fitting);
    if (repeats < sample_.repeats) {
      cut(fmt::format("{} of its {} layers, for lack of {}",
                      (sample_.repeats - repeats) * sample_.period,
                      sample_.repeats * sample_.period, repeats < fitting ? "time" : "memory"));
    }
    if (repeats > 1) load(repeats);
    notify_({Note::Kind::fact, {"Ran on", runner_->description()}});
    notify_({Note::Kind::fact, {"Numerics", runner_->numerics()}});
    double prefill_rate = 0;
    {
      Subjects subjects(*runner_, kStreams);
      prefill_rate = measure(subjects, {false}, time_.share(0.3));
      measure(subjects, {true}, time_.share(0.25));
      measure(subjects, {true, kStreams}, time_.share(0.3));
    }
    measure_at_depth(prefill_rate);
  }

 private:
  void cut(const std::string& what) const { notify_({Note::Kind::cut, {what}}); }
  double bytes_of(std::uint32_t repeats) const {
    return static_cast<double>(fixed_bytes_ + repeats * period_bytes_);
  }

  /// The rest of the memory is for scratch, margins and weights that grow as they are packed.
  std::uint32_t repeats_in_memory() const {
    notify_({Note::Kind::doing, {"planning"}});
    const MemoryNeeds needs = ModelLoader(runtime_, backend_, generate(sample_, 1)).needs();
    std::uint64_t room = needs.limit;
    for (const Device& device : needs.devices)
      room = device.shares_host ? std::min(room, device.limit) : device.limit;
    const auto kept =
        static_cast<double>(needs.token_bytes * kTimedContext + needs.state_bytes * kStreams);
    std::uint32_t repeats = sample_.repeats;
    while (repeats > 0 &&
           1.15 * bytes_of(repeats) + kept * repeats + (512 << 20) > static_cast<double>(room)) {
      --repeats;
    }
    return repeats;
  }

  /// Loads and tries the layers once, and returns how often they can be repeated if a load, two
  /// whole prefills and one whole decoding are to take half of the time.
  std::uint32_t repeats_in_time(std::uint32_t repeats) {
    const double loading = load(1);
    notify_({Note::Kind::doing, {"a first step"}});
    Subjects subjects(*runner_, 1);
    const double prefill = Test{false}.try_out(subjects, time_.share(0.3)) / kFewestPrefill;
    const double decode = Test{true}.try_out(subjects, time_.share(0.2)) / kFewestDecode;
    const double by_byte = (loading + kDecodeTokens * decode) / bytes_of(1);
    while (repeats > 1 && by_byte * bytes_of(repeats) + 2 * kPrefillTokens * prefill * repeats >
                              time_.left() / 2) {
      --repeats;
    }
    return repeats;
  }

  /// Returns the seconds that the weights took, without the start of the device.
  double load(std::uint32_t repeats) {
    notify_({Note::Kind::doing, {fmt::format("loading {} layers", repeats * sample_.period)}});
    runner_.reset();
    ModelLoader loader(runtime_, backend_, generate(sample_, repeats));
    const MemoryPlan plan = plan_memory(loader.needs());
    const double before = time_.spent();
    runner_ = loader.load(plan);
    repeats_ = repeats;
    return time_.spent() - before;
  }

  /// Returns the tokens a second of the last run, or 0 if there was no time for any.
  double measure(Subjects& subjects, const Test& test, const Allowance& time) const {
    const std::string name = test.name(test.whole());
    if (time.left() <= 0) {
      cut(name + ", for lack of time");
      return 0;
    }
    notify_({Note::Kind::doing, {name}});
    double took = test.try_out(subjects, time);
    std::uint32_t tokens = test.whole();
    while (tokens > test.fewest() && 2 * took * tokens / test.fewest() > time.left()) tokens /= 2;
    if (tokens < test.whole()) cut(fmt::format("{} to {} tokens, for lack of time", name, tokens));
    if (tokens > test.fewest()) took = test.run(subjects, tokens);
    // As in llama-bench, the run that warms up does not count, unless there is no other.
    std::vector<double> rates;
    while (rates.size() < kRuns && took < time.left()) {
      notify_({Note::Kind::doing, {name}});
      took = test.run(subjects, tokens);
      rates.push_back(test.streams * tokens / took);
    }
    const std::string runs = rates.empty() ? "1, cold" : std::to_string(rates.size());
    if (rates.empty()) rates.push_back(test.streams * tokens / took);
    notify_({Note::Kind::speed,
             {sample_.name, sample_.timed,
              fmt::format("{} of {}", repeats_ * sample_.period, sample_.repeats * sample_.period),
              format_size(static_cast<std::uint64_t>(bytes_of(repeats_))), test.name(tokens),
              mean_and_deviation(rates), runs}});
    return rates.back();
  }

  /// The depth doubles while there is time, and tokens are taken to cost half as much again.
  void measure_at_depth(double prefill_rate) {
    Subjects subjects(*runner_, 1);
    const Allowance time = time_.share(0.6);
    std::uint32_t depth = 0;
    for (std::uint32_t next = 256; next <= kDepth; next *= 2) {
      if (1.5 * (next - depth) > prefill_rate * time.left() || prefill_rate == 0) break;
      notify_({Note::Kind::doing, {fmt::format("reading to a depth of {}", next)}});
      prefill_rate = (next - depth) / subjects.set_depth(next);
      depth = next;
    }
    if (depth == 0) return cut("the tests at depth, for lack of time");
    if (depth < kDepth) cut(fmt::format("the depth of {} to {}, for lack of time", kDepth, depth));
    measure(subjects, {true, 1, depth}, time_.share(0.5));
    measure(subjects, {false, 1, depth}, time_.share(1));
  }

  Allowance time_;
  Runtime& runtime_;
  const Sample& sample_;
  const Notify& notify_;
  PluginHandle<reprise_backend> backend_;
  std::uint64_t fixed_bytes_ = check::weight_bytes(generate(sample_, 0));
  std::uint64_t period_bytes_ = check::weight_bytes(generate(sample_, 1)) - fixed_bytes_;
  std::unique_ptr<BackendRunner> runner_;
  std::uint32_t repeats_ = 0;  ///< Those of the runner.
};

}  // namespace

void measure_speed(Runtime& runtime, const Sample& sample, std::chrono::seconds time,
                   const Notify& notify) {
  Timing(runtime, sample, static_cast<double>(time.count()), notify).run();
}

}  // namespace reprise::report
