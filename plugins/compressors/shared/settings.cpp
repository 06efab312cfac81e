#include "settings.hpp"

#include <algorithm>
#include <locale>
#include <sstream>

namespace reprise::compressors {
namespace {

constexpr double kCeilingShare = 0.9;

/// Leaves what follows the number in `rest`. Gives -1 if there is none.
double leading_number(const std::string& text, std::string& rest) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double number = 0;
  if (!(stream >> number)) return -1;
  std::getline(stream, rest);
  return number;
}

double number_option(sdk::Host host, const char* name) {
  std::string rest;
  return leading_number(host.option(name), rest);
}

Length length_option(sdk::Host host, const char* name) {
  std::string unit;
  const double number = leading_number(host.option(name), unit);
  if (unit == "%" && number > 0 && number <= 100) return {0, number / 100};
  if (unit.empty() && number >= 1 && number <= UINT32_MAX) {
    const auto tokens = static_cast<std::int64_t>(number);
    if (static_cast<double>(tokens) == number) return {tokens};
  }
  throw sdk::Failure(
      std::string(name) +
      R"( must be a whole number of tokens, or a share of the context such as "80%")");
}

ModelSettings read_model(sdk::Host host) {
  const std::string residency = host.option("residency");
  return {host.option("model"), static_cast<std::uint32_t>(host.integer_option("layers")),
          host.option("backend"),
          residency == "auto"
              ? Residency::automatic
              : (residency == "persistent" ? Residency::persistent : Residency::request)};
}

}  // namespace

std::vector<sdk::Option> declare_options(Scope scope) {
  constexpr std::int32_t kText = REPRISE_OPTION_STRING;
  constexpr std::int32_t kShare = REPRISE_OPTION_NUMBER;
  constexpr std::int32_t kCount = REPRISE_OPTION_INTEGER;
  const bool aged = scope == Scope::aged_and_oversized;
  std::vector<sdk::Option> options{
      {"high_water", kText, "80%",
       "Longer prompts are compressed: tokens, or a share of the context"},
      {"low_water", kText, "40%",
       aged ? "What an epoch compresses the prompt to" : "New messages beyond this are oversized"},
      {"keep", kShare, "0.35", "The most that is kept of a text that is cut", {}, 0.01, 0.95},
      {"shortest", kCount, "512", "Texts of fewer bytes are never cut", {}, 64, 1 << 30},
      {"anchors", kShare, "0.25", "The most that anchors take of what is kept", {}, 0, 1},
      {"scorer", kText, "names", "What ranks the lines of a text", {"names", "attention"}},
      {"model", kText, "", "The attention scorer's model; empty for the one that is served"},
      {"layers", kCount, "7", "How many of that model's first layers run", {}, 1, 1024},
      {"backend", kText, "auto",
       "Where it runs: \"auto\" is beside the served model, else the CPU"},
      {"residency", kText, "auto", "When it is loaded", {"auto", "persistent", "request"}}};
  if (!aged) return options;
  options.insert(
      options.end(),
      {{"oversized", kText, "50%", "New messages beyond this length are cut at once"},
       {"hot_messages", kCount, "2", "How many of the latest messages stay whole", {}, 1, 1 << 20},
       {"least_keep",
        kShare,
        "0.1",
        "What the oldest texts keep, before turns are dropped",
        {},
        0,
        1},
       {"drop_turns", REPRISE_OPTION_BOOLEAN, "true", "Drop whole old turns as the last stage"}});
  return options;
}

Settings read_settings(sdk::Host host, Scope scope) {
  Settings settings{.scope = scope,
                    .high_water = length_option(host, "high_water"),
                    .low_water = length_option(host, "low_water"),
                    .keep = number_option(host, "keep"),
                    .anchors = number_option(host, "anchors"),
                    .shortest = static_cast<std::size_t>(host.integer_option("shortest")),
                    .uses_model = host.option("scorer") == "attention",
                    .model = read_model(host)};
  if (!settings.uses_model && settings.model != ModelSettings{}) {
    host.log(REPRISE_LOG_WARNING,
             R"(model, layers, backend and residency have no effect unless scorer = "attention")");
  }
  settings.oversized = settings.low_water;
  if (scope == Scope::oversized) return settings;
  settings.oversized = length_option(host, "oversized");
  settings.hot_messages = static_cast<std::size_t>(host.integer_option("hot_messages"));
  settings.least_keep = std::min(number_option(host, "least_keep"), settings.keep);
  settings.drop_turns = host.option("drop_turns") == "true";
  return settings;
}

Marks marks_in(const Settings& settings, std::uint32_t context) {
  Marks marks{settings.low_water.within(context), settings.high_water.within(context),
              settings.oversized.within(context), 0, context};
  const std::string high = "high_water is " + std::to_string(marks.high) + " tokens";
  if (marks.high > marks.context) {
    throw sdk::Failure(high + ", but the context only " + std::to_string(context) +
                       "; lower it, or raise model.context");
  }
  if (marks.low >= marks.high) {
    throw sdk::Failure(high + " and low_water " + std::to_string(marks.low) +
                       "; set low_water below high_water");
  }
  marks.ceiling = std::max(marks.high, static_cast<std::int64_t>(kCeilingShare * context));
  return marks;
}

}  // namespace reprise::compressors
