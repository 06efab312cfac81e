#include "core/cli/check/real_model.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "core/chat/tokenizer/text_assets.hpp"
#include "core/cli/check/rounding.hpp"
#include "core/lib/base/logits.hpp"

namespace reprise::check {
namespace {

constexpr std::uint64_t kLeastTrainedWeights = 50'000'000;
/// The smallest trained models take under one bit for a byte of the prose.
constexpr double kMostBits = 1.6;
/// To repeat a text, a model must know the order of its tokens, and then it is all but certain.
constexpr double kMostBitsAgain = 0.25;

struct Surprise {
  double first = 0;  ///< In bits for a byte.
  double again = 0;
};

double bits_for(Token token, std::span<const float> logits) try {
  return -score(logits, token, 0, logits.size()).chosen.value / std::numbers::ln2;
} catch (const NonFiniteLogits&) {
  return INFINITY;  // Its message would blame the weights.
}

/// `tokens` end with the prose twice over. The start of each copy is anyone's guess, and left out.
Surprise surprise_at(const std::vector<Token>& tokens, const Tokenizer& tokenizer,
                     const sdk::Graph& graph, const PluginHandle<reprise_backend>& backend) {
  const std::size_t width = graph.nodes.back().width;
  require(std::cmp_less(std::ranges::max(tokens), width), "the model lacks some of its tokens");
  const Trial trial = trial_for_text(backend, graph, tokens.size());
  const Floats logits = trial.feed(trial.create(), tokens);
  const std::size_t length = std::string_view(kProse).size();
  double bits[2] = {};
  double bytes[2] = {};
  std::size_t back = 0;
  for (std::size_t at = tokens.size() - 1; at > 0; --at) {
    const std::size_t size = tokenizer.piece(tokens[at]).size();
    back += size;
    if (back > 2 * length) break;
    if (back % length == 0 || back % length > length - 20) continue;
    bits[back / length] += bits_for(tokens[at], std::span(logits).subspan((at - 1) * width, width));
    bytes[back / length] += static_cast<double>(size);
  }
  return {bits[1] / bytes[1], bits[0] / bytes[0]};
}

}  // namespace

std::vector<Token> text_tokens(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<Token> tokens = tokenizer.encode({text});
  add_prefix(tokenizer, tokens);
  return tokens;
}

std::vector<Token> short_text(const Subject& subject, const Checkpoint& checkpoint,
                              const ModelGraph& model) {
  std::vector<Token> tokens(64);
  if (subject.has_model) {
    tokens = text_tokens(*load_tokenizer(checkpoint, subject.runtime.plugins), kProse);
  } else {
    std::minstd_rand random;
    for (Token& token : tokens) token = static_cast<Token>(random() % 11);  // Any model has these.
  }
  tokens.resize(std::min<std::size_t>({tokens.size(), model.trained_context(), 64}));
  return tokens;
}

Trial trial_for_text(const PluginHandle<reprise_backend>& backend, const sdk::Graph& graph,
                     std::size_t tokens) {
  reprise_limits limits = kTrialLimits;
  limits.step_tokens = limits.step_outputs = std::max<std::size_t>(tokens, limits.step_tokens);
  limits.pool_tokens = limits.context = std::max(limits.step_tokens, limits.context);
  limits.state_slots = 1;
  return {backend, graph, limits};
}

void require_same_results(const Subject& subject, const PluginHandle<reprise_backend>& backend,
                          const sdk::Graph& graph, const sdk::Graph& trusted, Tokens tokens,
                          const std::string& what) {
  const std::size_t width = trusted.nodes.back().width;
  require(graph.nodes.back().width == width, what + ": the rows have another width");
  // Whatever gives embeddings takes its text whole.
  const std::size_t single = graph.attributes.contains(REPRISE_GRAPH_POOLING) ? 0 : 4;

  // A device may have no room for two of them.
  sdk::Arithmetic arithmetic;
  const auto rows_on = [&](const PluginHandle<reprise_backend>& on, const sdk::Graph& it,
                           std::size_t alone) {
    const Trial trial = trial_for_text(on, it, tokens.size());
    arithmetic = trial.arithmetic().with(arithmetic);
    const auto sequence = trial.create();
    Floats rows = trial.feed(sequence, tokens.first(tokens.size() - alone));
    std::ranges::copy(trial.feed(sequence, tokens.last(alone), 1), std::back_inserter(rows));
    return rows;
  };
  const Floats got = rows_on(backend, graph, single);
  const Floats wanted = rows_on(cpu_backend(subject), trusted, 0);
  const RoundedGraph rounded(trusted, arithmetic, tokens.size(), tokens.size());
  const auto bounds = rounded.bounds(rows_on(cpu_backend(subject), rounded.graph(), 0), wanted);
  // The worst row says little: rounding may choose another expert for a token.
  require_within("error", usual_row_error(got, wanted, width), bounds.usual_row, what);
}

bool knows_english(const Checkpoint& checkpoint) {
  std::uint64_t weights = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    std::uint64_t values = 1;
    for (const std::uint64_t extent : tensor.shape) values *= extent;
    weights += values;
  }
  return weights >= kLeastTrainedWeights;
}

void require_predictions(const Subject& subject, const Checkpoint& checkpoint,
                         const sdk::Graph& graph, const PluginHandle<reprise_backend>& backend) {
  if (graph.attributes.contains(REPRISE_GRAPH_POOLING)) throw Skipped("the model gives embeddings");
  if (!knows_english(checkpoint)) throw Skipped("the model is too small to know English");
  const TextAssets text =
      load_text_assets(checkpoint, load_tokenizer(checkpoint, subject.runtime.plugins));
  const Tokenizer& tokenizer = *text.tokenizer;
  const std::string twice = std::string(kProse) + "\n" + kProse;
  Surprise best = surprise_at(text_tokens(tokenizer, twice), tokenizer, graph, backend);
  // Some models that were tuned for chat can no longer continue a bare text.
  if ((best.first > kMostBits || best.again > kMostBitsAgain) && !text.chat_template.empty()) {
    const ChatTemplate frame(text.chat_template, "the model's chat template", text.special_tokens);
    const std::string shown =
        frame
            .render({.messages = {{Role::user, "Write a simple story of four sentences, twice."},
                                  {Role::assistant, twice}},
                     .add_generation_prompt = false})
            .prompt.text;
    if (const std::size_t at = shown.find(twice); at != shown.npos) {
      const Surprise framed = surprise_at(text_tokens(tokenizer, shown.substr(0, at) + twice),
                                          tokenizer, graph, backend);
      best = {std::min(best.first, framed.first), std::min(best.again, framed.again)};
    }
  }
  require_within("loss", best.first, kMostBits, "plain English, in bits a byte");
  require_within("loss on a repeat", best.again, kMostBitsAgain, "plain English, in bits a byte");
}

}  // namespace reprise::check
