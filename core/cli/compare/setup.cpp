#include "core/cli/compare/setup.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/chat/embed/load_embedder.hpp"
#include "core/chat/service/model_files.hpp"
#include "core/cli/check/trial.hpp"

namespace reprise::compare {
namespace {

constexpr std::size_t kModelLogitRows = 512;
constexpr std::size_t kPieceLogitRows = 64;
/// Each side's rows, those of a step, and the backend's own.
constexpr std::size_t kCopiesOfLogits = 4;

}  // namespace

Setup::Setup(std::string name, const Overrides& overrides)
    : name_(std::move(name)),
      runtime_(start_runtime(overrides)),
      backend_(runtime_.plugins.backend(runtime_.settings.backend)),
      checkpoint_(open_checkpoint(locate_served_model(runtime_).path)) {
  if (gives_embeddings(runtime_, checkpoint_)) {
    throw Error(
        "the model gives embeddings, and no logits to compare; try a plugin on it with `reprise "
        "check PLUGIN --model`");
  }
}

void Setup::prepare(std::vector<Token> text) {
  text_ = std::move(text);
  const auto count = static_cast<std::uint32_t>(text_.size());
  Settings& settings = runtime_.settings;
  if (settings.model.context.value_or(count) < count) {
    throw Error(
        fmt::format("{} tokens are more than model.context; raise it, or lower --tokens", count));
  }
  settings.model.context = count;
  settings.server.slots = 1;
  settings.memory_cache = 0;
  loader_.emplace(runtime_, backend_, checkpoint_);
  const std::uint64_t vocabulary = loader_->graph().vocabulary();
  if (std::cmp_greater_equal(std::ranges::max(text_), vocabulary))
    throw Error("the text has a token that the model lacks; give --text another");

  MemoryNeeds needs = loader_->needs();
  needs.consumers.push_back(
      {"the logits that are compared",
       kCopiesOfLogits * std::min(text_.size(), kModelLogitRows) * vocabulary * sizeof(float)});
  limits_ = loader_->limits();
  limits_.pool_tokens = plan_memory(needs).pool_tokens();
  limits_.step_tokens = std::min(limits_.step_tokens, count);
}

sdk::KvQuantizers Setup::quantizers(sdk::Value attention) const {
  return sdk::quantizers_for(limits_.kv, graph(), attention);
}

std::string Setup::description() const {
  return fmt::format("family {}, weights {}, keys and values {}, on {}{}",
                     loader_->graph().family(), loader_->graph().weight_types(),
                     loader_->kv_layout(), backend_.name,
                     device_.empty() ? "" : " (" + device_ + ')');
}

Rows Setup::logits() {
  device_.clear();
  try {
    return run(graph(), text_, kModelLogitRows);
  } catch (const check::Skipped& refusal) {
    throw Error(fmt::format("backend {} cannot run this model: {}; set use.backend to another",
                            backend_.name, refusal.what()));
  }
}

Rows Setup::run(const Piece& piece, const std::vector<Rows>& inputs) {
  std::vector<Token> tokens = text_;
  if (!inputs.empty()) std::iota(tokens.begin(), tokens.end(), 0);
  const bool gives_logits = piece.nodes.back() + 1 == graph().nodes.size();
  return run(graph_of(graph(), piece, inputs), tokens,
             gives_logits ? kPieceLogitRows : tokens.size());
}

Rows Setup::run(const sdk::Graph& graph, const std::vector<Token>& tokens, std::size_t wanted) {
  wanted = std::min(wanted, tokens.size());
  reprise_limits limits = limits_;
  limits.step_outputs = std::min<std::size_t>(limits.step_tokens, wanted);
  const check::Trial trial(backend_, graph, limits);
  if (const char* device = trial.traits().device; device_.empty() && device != nullptr)
    device_ = device;
  const auto sequence = trial.create();
  const std::size_t prefilled = tokens.size() - decoded_of(tokens.size());
  const std::size_t unwanted = tokens.size() - wanted;
  std::vector<float> rows;
  rows.reserve(wanted * graph.nodes.back().width);
  for (std::size_t done = 0, count = 0; done < tokens.size(); done += count) {
    count = done < prefilled ? std::min<std::size_t>(limits.step_tokens, prefilled - done) : 1;
    reprise_feed feed = check::feed_of(sequence, std::span(tokens).subspan(done, count));
    feed.output_count = done + count - std::clamp(unwanted, done, done + count);
    const std::vector<check::Floats> results = trial.step({feed});
    rows.insert(rows.end(), results[0].begin(), results[0].end());
  }
  return std::make_shared<const std::vector<float>>(std::move(rows));
}

}  // namespace reprise::compare
