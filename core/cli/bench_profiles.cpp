#include "core/cli/bench_profiles.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/chat/service/load.hpp"
#include "core/engine/config/config.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

struct Leg {
  double prefill = 0;  ///< Tokens a second, as is the next.
  double decode = 0;
  std::string hash;
};

Leg run_leg(const Overrides& overrides, const BenchOptions& options) {
  Runtime runtime = start_runtime(overrides);
  // What a tier holds from earlier would be reused, and the read would not be timed.
  runtime.settings.tiers.clear();
  const auto service = load_service(runtime);
  const std::vector<Token> text =
      bench_tokens(service->pipeline().tokenizer(), options.text,
                   "The keeper of the lighthouse wrote down the weather every morning, and read it "
                   "back at night. ");
  Request request{
      .cacheable = false, .sampling = {.temperature = 0}, .max_tokens = 1, .ignore_eos = true};
  request.prompt = {text[0]};
  generate(service->engine(), request);  // wakes the threads and the device
  const std::size_t length =
      options.text.empty() ? options.prefill : std::min<std::size_t>(options.prefill, text.size());
  while (request.prompt.size() < length)
    request.prompt.push_back(text[request.prompt.size() % text.size()]);
  request.max_tokens = options.decode;
  request.logprobs = 0;  // so that the first token is an event, even if it has no text
  const Generated reply = generate(service->engine(), request);
  return {reply.end.report.read / reply.read_seconds,
          (reply.end.reply_tokens - 1) / (reply.seconds - reply.read_seconds),
          to_hex(KeyBuilder("").text(reply.text).finish()).substr(0, 16)};
}

}  // namespace

int bench_profiles(const Overrides& overrides, const BenchOptions& options) {
  if (options.prefill == 0 || options.decode < 2)
    throw Error("--against takes --prefill above 0 and --decode above 1");
  Overrides sides[] = {overrides, overrides};
  sides[1].profile = options.against;
  for (const Overrides& side : sides) load_config(side);

  Json legs = Json::array();
  Leg sums[2];
  std::set<std::string> hashes;
  if (!options.json) fmt::print("profile   prefill/s   decode/s  text\n");
  for (const int side : {0, 1, 1, 0}) {
    const Leg leg = run_leg(sides[side], options);
    sums[side].prefill += leg.prefill;
    sums[side].decode += leg.decode;
    hashes.insert(leg.hash);
    const char* name = side == 0 ? "A" : "B";
    legs.push_back(
        {{"profile", name}, {"prefill", leg.prefill}, {"decode", leg.decode}, {"hash", leg.hash}});
    if (!options.json)
      fmt::print("{:<7} {:>11.1f} {:>10.1f}  {}\n", name, leg.prefill, leg.decode, leg.hash);
  }
  const double prefill = sums[1].prefill / sums[0].prefill;
  const double decode = sums[1].decode / sums[0].decode;
  if (options.json) {
    fmt::print("{}\n", dump_json({{"runs", legs},
                                  {"prefill_ratio", prefill},
                                  {"decode_ratio", decode},
                                  {"same_text", hashes.size() == 1}},
                                 2));
  } else {
    fmt::print("B / A   {:>11.2f} {:>10.2f}  {}\n", prefill, decode,
               hashes.size() == 1 ? "the same" : "DIFFERS");
  }
  return 0;
}

}  // namespace reprise
