#include "core/cli/bench_kv.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/service/model_files.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/cli/check/divergence.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"

namespace reprise {
namespace {

/// A model that takes one token at a time, as in decoding.
class Reader {
 public:
  Reader(Runtime& runtime, const Checkpoint& checkpoint, const std::string& kv) {
    runtime.settings.kv = kv;
    runner_ = load_model(runtime, runtime.plugins.backend(runtime.settings.backend), checkpoint);
    sequence_ = runner_->create();
  }

  std::uint64_t token_bytes() const { return runner_->capacity().token_bytes; }

  /// The log-probabilities of the next token.
  std::vector<float> read(Token token) {
    if (token >= static_cast<Token>(runner_->capacity().vocabulary))
      throw Error("the text has a token that the model lacks; use another");
    if (!sequence_->reserve(1)) throw Error("the pool is full; raise memory.limit");
    std::vector<float> row(runner_->capacity().vocabulary);
    const Feed feed{sequence_.get(), {&token, 1}, row};
    runner_->step({&feed, 1});
    const float highest = std::ranges::max(row);
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit - highest);
    if (!std::isfinite(sum))
      throw Error("the model's logits are not numbers; check the quantizer with `reprise check`");
    for (float& logit : row) logit = static_cast<float>(double{logit} - highest - std::log(sum));
    return row;
  }

 private:
  std::unique_ptr<Runner> runner_;
  std::unique_ptr<Sequence> sequence_;
};

Token draw(const std::vector<float>& row, std::mt19937& random) {
  double left = std::generate_canonical<double, 32>(random);
  std::size_t token = 0;
  while (token + 1 < row.size() && (left -= std::exp(row[token])) > 0) ++token;
  return static_cast<Token>(token);
}

}  // namespace

int bench_kv(Runtime& runtime, const BenchOptions& options) {
  for (const std::string& name : options.kv) {
    runtime.settings.kv = name;
    chosen_kv(runtime);  // A wrong name is refused before the others are measured.
  }
  const Checkpoint checkpoint = open_checkpoint(locate_served_model(runtime).path);
  std::vector<Token> tokens =
      bench_tokens(*load_tokenizer(checkpoint, runtime.plugins), options.text, "Once");
  const std::size_t count = options.text.empty()
                                ? options.prefill
                                : std::min<std::size_t>(tokens.size(), options.prefill);
  if (count == 0) throw Error("there is nothing to measure; give --prefill above 0");
  runtime.settings.model.context =
      runtime.settings.model.context.value_or(std::max<std::size_t>(count, 2));
  runtime.settings.server.slots = 1;
  runtime.settings.memory_cache = 0;
  runtime.settings.memory_limit /= 2;
  log::info("two copies of the model run side by side, each within half of memory.limit");

  Json results = Json::array();
  if (!options.json)
    fmt::print("kv           bytes/token     mean KL  same top token   ({} tokens)\n", count);
  for (const std::string& name : options.kv) {
    // Side by side, since all the rows of logits would take more memory than a second model.
    Reader reference(runtime, checkpoint, "off");
    Reader quantized(runtime, checkpoint, name);
    std::mt19937 random;
    check::Divergence sum;
    for (std::size_t i = 0; i < count; ++i) {
      const std::vector<float> wanted = reference.read(tokens[i]);
      sum.add(wanted, quantized.read(tokens[i]));
      if (i + 1 == tokens.size()) tokens.push_back(draw(wanted, random));
    }
    const double kl = sum.mean();
    const double same_top = sum.same_top();
    results.push_back({{"kv", name},
                       {"token_bytes", quantized.token_bytes()},
                       {"kl", kl},
                       {"same_top", same_top}});
    if (!options.json)
      fmt::print("{:<12} {:>11} {:>11.3g} {:>14.1f}%\n", name, quantized.token_bytes(), kl,
                 100 * same_top);
  }
  if (options.json) fmt::print("{}\n", dump_json({{"tokens", count}, {"results", results}}, 2));
  return 0;
}

}  // namespace reprise
