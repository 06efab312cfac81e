#include "core/chat/vision/vision.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/chat/vision/vision_encoder.hpp"
#include "core/engine/model/digest_memo.hpp"
#include "core/engine/model/weights_digest.hpp"
#include "core/lib/base/error.hpp"

namespace reprise {
namespace {

constexpr const char* kWithoutPictures = "or set model.picture_tokens to 0";

double tower_number(const ModelGraph& tower, const std::string& name, double least, double most,
                    std::size_t index = 0) {
  const auto& attributes = tower.graph().attributes;
  const auto found = attributes.find(name);
  if (found == attributes.end() || index >= found->second.size() ||
      !(found->second[index] >= least && found->second[index] <= most)) {
    throw Error(fmt::format(
        "the vision tower's {} is missing or out of range; download the model again, {}", name,
        kWithoutPictures));
  }
  return found->second[index];
}

vision::PatchFormat format_of(const ModelGraph& tower, std::uint32_t most_tokens) {
  vision::PatchFormat format{static_cast<std::uint32_t>(tower_number(tower, "patch_size", 1, 256)),
                             static_cast<std::uint32_t>(tower_number(tower, "merge_size", 1, 8))};
  for (std::size_t colour = 0; colour < vision::kColours; ++colour) {
    format.mean.at(colour) = static_cast<float>(tower_number(tower, "mean", -10, 10, colour));
    format.deviation.at(colour) = static_cast<float>(tower_number(tower, "std", 1e-3, 1e3, colour));
  }
  const double area = format.token_side() * format.token_side();
  const double trained = tower_number(tower, "max_pixels", area, 1e15) / area;
  format.most_tokens = static_cast<std::uint32_t>(std::min<double>(most_tokens, trained));
  format.least_pixels = tower_number(tower, "min_pixels", 0, 1e15);
  if (format.input_width() != tower.input_width()) {
    throw Error(fmt::format(
        "the vision tower does not take patches of its own size; tell the author of family {}",
        tower.family()));
  }
  return format;
}

}  // namespace

Vision::Vision(Runtime& runtime, PluginHandle<reprise_backend> backend,
               const Checkpoint& checkpoint, ModelLoader& loader)
    : backend_(std::move(backend)) {
  if (!describe(runtime, checkpoint, loader.graph())) return;
  format_ = format_of(*graph_, runtime.settings.model.picture_tokens);
  const std::uint32_t patches = format_.most_tokens * format_.merge * format_.merge;
  limits_ = {.size = sizeof limits_,
             .context = patches,
             .step_tokens = patches,
             .step_outputs = format_.most_tokens,
             .state_slots = 1,
             .pictures = 1};
  try {
    footprint_ = plan_on_backend(backend_, *graph_, limits_);
    loader.allow_pictures();
  } catch (const Error& error) {
    refusal_ = error.what();
    graph_.reset();
    log::warning("pictures will be refused: " + refusal_);
    return;
  }
  limits_.pool_tokens = Capacity{.token_grain = footprint_.token_grain}.in_grains(patches);
}

/// Sets the graph, or else the refusal.
bool Vision::describe(Runtime& runtime, const Checkpoint& checkpoint, const ModelGraph& served) {
  const auto refuse = [this](std::string reason) {
    refusal_ = std::move(reason);
    return false;
  };
  if (!served.graph().attributes.contains("picture_token")) {
    return refuse(
        "this model takes only text; leave the picture out, or serve one with a vision tower");
  }
  if (runtime.settings.model.picture_tokens == 0) {
    return refuse("model.picture_tokens is 0; raise it, or leave the picture out");
  }
  const std::optional<std::filesystem::path> projector = find_projector(checkpoint);
  if (!projector && checkpoint.format == REPRISE_FORMAT_GGUF) {
    return refuse(
        fmt::format("there is no mmproj file beside {}, so it takes only text; put the model's "
                    "mmproj file there",
                    checkpoint.path.filename().string()));
  }
  try {
    graph_ = std::make_unique<const ModelGraph>(
        projector ? open_checkpoint(*projector) : checkpoint,
        runtime.plugins.family(checkpoint.architecture), WeightFormat::as_stored,
        GraphChoice{.part = REPRISE_PART_VISION});
  } catch (const Error& error) {
    if (projector) throw Error(fmt::format("{}; {}", error.what(), kWithoutPictures));
    log::warning(fmt::format("pictures will be refused: {}", error.what()));
    return refuse("the model's folder has no usable vision tower; the server's log says why");
  }
  const std::uint32_t width = served.graph().nodes.front().width;
  if (graph_->vocabulary() == width) return true;
  throw Error(fmt::format(
      "{} gives embeddings of {} values, but the model takes {}; use the model's own mmproj file, "
      "{}",
      projector.value_or(checkpoint.path).string(), graph_->vocabulary(), width, kWithoutPictures));
}

void Vision::add_to(MemoryNeeds& needs) const {
  if (!graph_) return;
  needs.consumers.push_back({.name = "vision tower (model.picture_tokens)",
                             .fixed_bytes = footprint_.weight_bytes + footprint_.scratch_bytes +
                                            limits_.pool_tokens * footprint_.token_bytes,
                             .device = needs.device});
  const std::uint64_t encoded =
      std::uint64_t{format_.most_tokens} * graph_->vocabulary() * sizeof(float);
  // The patches, and the resized pixels that they are cut from.
  const std::uint64_t patches =
      std::uint64_t{limits_.step_tokens} * format_.input_width() * (sizeof(float) + 2);
  needs.consumers.push_back({.name = "pictures",
                             .fixed_bytes = patches +
                                            (vision::VisionEncoder::kKeptPictures + 1) * encoded +
                                            vision::PictureCache::kMemoryBytes,
                             .slot_bytes = encoded});
}

Vision::Loaded Vision::load(const std::shared_ptr<Ledger>& ledger, const std::string& owner,
                            bool has_tiers) {
  if (!graph_) return {vision::refusing_reader(refusal_)};
  const WeightsDigest digest(*graph_);
  auto runner = std::make_unique<BackendRunner>(backend_, std::move(graph_), limits_, footprint_);
  const Key weights = has_tiers ? digest.finish(default_digest_memo()) : Key{};
  KeyBuilder identity("reprise.tower/1");
  identity.key(weights).text(runner->numerics());
  identity.bytes(std::as_bytes(std::span(format_.mean)))
      .bytes(std::as_bytes(std::span(format_.deviation)));
  auto picture_cache =
      std::make_unique<vision::PictureCache>(format_, identity.finish(), ledger, owner);
  auto encoder = std::make_unique<vision::VisionEncoder>(std::move(runner), *picture_cache);
  log::info(fmt::format("pictures: up to {} tokens each, of {} x {} pixels", format_.most_tokens,
                        format_.token_side(), format_.token_side()));
  return {std::move(picture_cache), std::move(encoder)};
}

}  // namespace reprise
