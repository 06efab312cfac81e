#include "core/cli/report/agreement.hpp"

#include <fmt/format.h>

#include <cmath>
#include <reprise/kv_rows.hpp>

#include "core/cli/report/scenes.hpp"
#include "core/engine/model/load_model.hpp"

namespace reprise::report {
namespace {

constexpr std::array<const char*, kScenes> kSceneNames = {
    "prefill",  "decoding", "a batch of sequences", "drafts", "export, import and fork",
    "a picture"};

/// A fault that touches all rows shows in the median, and one that touches few in the worst.
struct Spread {
  double median;
  double worst;

  std::string text() const { return fmt::format("{:.3f} / {:.3f}", median, worst); }
};

std::optional<Spread> spread_of(std::vector<double> errors) {
  if (errors.empty()) return {};
  std::ranges::sort(errors);
  return Spread{errors[errors.size() / 2], errors.back()};
}

/// Devices round the inputs of products to bytes, and add up in 16 bits. Where a graph chooses
/// experts or blocks, that gives a few tokens others. A quantizer adds its own rounding. The bounds
/// are about twice the most that sound kernels were seen to give; a lost page gives 0.45 or more.
Spread bounds_for(const sdk::Graph& graph, const reprise_kv_quantizer* kv) {
  const bool chooses = std::ranges::any_of(
      graph.nodes, [](const sdk::Node& it) { return it.op == "route" || it.op == "select"; });
  double step = 0;
  for (sdk::Value node = 0; node < graph.nodes.size(); ++node) {
    if (!graph.nodes[node].op.ends_with("attention")) continue;
    const auto [keys, values] = sdk::quantizers_for(kv, graph, node);
    for (const reprise_kv_quantizer* it : {keys, values}) {
      if (it != nullptr)
        step = std::max(step, std::exp2(-8.0 * it->block_bytes / it->block_values));
    }
  }
  return {0.07 + 4 * step, (chooses ? 0.3 : 0.16) + 6 * step};
}

class Comparison {
 public:
  Comparison(Runtime& runtime, const Sample& sample, const Notify& notify)
      : runtime_(runtime),
        sample_(sample),
        notify_(notify),
        backend_(runtime.plugins.backend(runtime.settings.backend)),
        model_(generate(sample, sample.repeats)) {}

  void run() {
    auto graph =
        std::make_unique<const ModelGraph>(model_, runtime_.plugins.family(model_.architecture),
                                           WeightFormat::as_stored, GraphChoice{sample_.part});
    notify_({Note::Kind::doing, {"computing what to compare with"}});
    const Oracle oracle(runtime_.plugins, backend_.name, graph->graph());
    notify_({Note::Kind::fact, {"Compared with", oracle.name()}});
    if (!sample_.part.empty() || graph->graph().attributes.contains(REPRISE_GRAPH_POOLING)) {
      const auto scripts = encoder_scripts(oracle, is_vision());
      runtime_.settings.kv.clear();
      announce("loading");
      return judge(*load_encoder(std::move(graph)), play_encoder, scripts);
    }
    const auto scripts = decoder_scripts(oracle, sample_.pictures);
    std::vector<std::string> quantizers = sample_.kv;
    if (!runtime_.settings.kv.empty()) quantizers = {runtime_.settings.kv};
    quantizers.insert(quantizers.begin(), "");
    for (const std::string& kv : quantizers) {
      runtime_.settings.kv = kv;
      announce("loading");
      judge(*load_decoder(), play_decoder, scripts);
    }
  }

 private:
  bool is_vision() const { return sample_.part == REPRISE_PART_VISION; }

  std::string with_kv(const std::string& what) const {
    return runtime_.settings.kv.empty() ? what : what + " with use.kv " + runtime_.settings.kv;
  }
  void announce(const std::string& what) const { notify_({Note::Kind::doing, {with_kv(what)}}); }

  std::unique_ptr<BackendRunner> load_decoder() {
    runtime_.settings.model.weights = WeightFormat::as_stored;
    runtime_.settings.model.context = kSceneContext;
    runtime_.settings.server.slots = kSceneSlots;
    ModelLoader loader(runtime_, backend_, model_);
    if (sample_.pictures) loader.allow_pictures(kPictureTokens);
    if (backend_.table->keep != nullptr) loader.allow_drafts(kSceneDrafts, "");
    loader.allow_windows();
    loader.allow_shortlists(loader.graph().vocabulary());
    return loader.load(plan_memory(loader.needs()));
  }

  std::unique_ptr<BackendRunner> load_encoder(std::unique_ptr<const ModelGraph> graph) const {
    constexpr std::uint32_t kTokens = 256;
    reprise_limits limits{.size = sizeof limits,
                          .context = kTokens,
                          .step_tokens = kTokens,
                          .step_outputs = kTokens,
                          .state_slots = kSceneSlots,
                          .pictures = is_vision() ? 1 : 0};
    const reprise_footprint footprint = plan_on_backend(backend_, *graph, limits);
    limits.pool_tokens =
        kSceneSlots * Capacity{.token_grain = footprint.token_grain}.in_grains(kTokens);
    return std::make_unique<BackendRunner>(backend_, std::move(graph), limits, footprint);
  }

  void judge(BackendRunner& runner, decltype(play_decoder)& play,
             const std::vector<Script>& scripts) {
    notify_({Note::Kind::fact, {"Ran on", runner.description()}});
    // They have the versions of the backend's libraries. With windows they only gain a remark.
    if (runner.capacity().window == 0) notify_({Note::Kind::fact, {"Numerics", runner.numerics()}});
    const Spread bounds = bounds_for(runner.graph().graph(), chosen_kv(runtime_).table);
    const std::string& kv = runtime_.settings.kv;
    std::vector<std::string> row = {sample_.name, runner.graph().weight_types(),
                                    kv.empty() ? "off" : kv};
    SceneErrors errors;
    bool agrees = true;
    std::size_t judged = 0;
    // At once, since a wrong result may be the cause of a later crash.
    const auto judge_before = [&](Scene end) {
      for (; judged < end; ++judged) {
        const std::optional<Spread> found = spread_of(errors[judged]);
        row.push_back(found ? found->text() : "-");
        if (!found || (found->median <= bounds.median && found->worst <= bounds.worst)) continue;
        agrees = false;
        notify_({Note::Kind::wrong,
                 {fmt::format("in {}: the errors are {}, and the bounds {}",
                              with_kv(kSceneNames.at(judged)), found->text(), bounds.text())}});
      }
    };
    const auto begin = [&](Scene scene) {
      judge_before(scene);
      announce(kSceneNames.at(scene));
    };
    play(runner, scripts, begin, errors);
    judge_before(kScenes);
    row.insert(row.end(), {bounds.text(), agrees ? "ok" : "WRONG"});
    notify_({Note::Kind::errors, row});
    announce("unloading");
  }

  Runtime& runtime_;
  const Sample& sample_;
  const Notify& notify_;
  PluginHandle<reprise_backend> backend_;
  Checkpoint model_;
};

}  // namespace

void check_agreement(Runtime& runtime, const Sample& sample, const Notify& notify) {
  Comparison(runtime, sample, notify).run();
}

}  // namespace reprise::report
