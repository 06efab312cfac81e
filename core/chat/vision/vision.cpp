#include "core/chat/vision/vision.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/vision/picture_cache.hpp"
#include "core/chat/vision/vision_encoder.hpp"
#include "core/engine/model/weights_digest.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/checkpoint/digest_memo.hpp"

namespace reprise {
namespace {

constexpr const char* kWithoutPictures = "or set model.picture_tokens to 0";

/// For a model that takes only text: it refuses every picture, for one reason.
class RefusingReader : public PictureReader {
 public:
  explicit RefusingReader(std::string reason) : reason_(std::move(reason)) {}

  std::shared_ptr<const Picture> read(std::string_view /*base64*/, std::string_view where,
                                      const Partition& /*partition*/) override {
    refuse(where, reason_);
  }

 private:
  std::string reason_;
};

Token placeholder_of(const ModelGraph& served) {
  const std::vector<double>& values = served.graph().attributes.at(REPRISE_PICTURE_TOKEN);
  if (values.size() == 1 && values[0] >= 0 && values[0] < served.vocabulary())
    return static_cast<Token>(values[0]);
  throw Error(fmt::format(
      "the model's picture token is not in its vocabulary; download the model again, {}",
      kWithoutPictures));
}

bool looks_ahead(const ModelGraph& served) {
  return std::ranges::any_of(served.graph().nodes, [](const sdk::Node& node) {
    return node.op == "attention" && node.integer("lookahead", 0) != 0;
  });
}

}  // namespace

std::unique_ptr<const ModelGraph> describe_vision_encoder(Runtime& runtime,
                                                          const Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> projector = find_projector(checkpoint);
  return std::make_unique<const ModelGraph>(projector ? open_checkpoint(*projector) : checkpoint,
                                            runtime.plugins.family(checkpoint.architecture),
                                            WeightFormat::as_stored,
                                            GraphChoice{.part = REPRISE_PART_VISION});
}

Vision::Vision(Runtime& runtime, PluginHandle<reprise_backend> backend,
               const Checkpoint& checkpoint, ModelLoader& loader)
    : backend_(std::move(backend)) {
  if (!describe(runtime, checkpoint, loader.graph())) return;
  placeholder_ = placeholder_of(loader.graph());
  open_processor(runtime, loader.graph());
  const std::uint32_t patches = processor_->traits().tile_patches;
  limits_ = {.size = sizeof limits_,
             .context = patches,
             .step_tokens = patches,
             .step_outputs = processor_->traits().tile_tokens,
             .state_slots = 1,
             .pictures = 1};
  if (looks_ahead(loader.graph())) whole_run_tokens_ = processor_->traits().tile_tokens;
  try {
    // Its feeds must end at resume points, and those may lie inside a picture.
    if (whole_run_tokens_ > 0 && loader.needs().state_bytes > 0) {
      throw Error(
          "a model with a recurrent state cannot look ahead in a picture; leave the picture out");
    }
    footprint_ = plan_on_backend(backend_, *graph_, limits_);
    loader.allow_pictures(whole_run_tokens_);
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
  if (!served.graph().attributes.contains(REPRISE_PICTURE_TOKEN)) {
    return refuse(
        "this model takes only text; leave the picture out, or serve one with a vision encoder");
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
    graph_ = describe_vision_encoder(runtime, checkpoint);
  } catch (const Error& error) {
    if (projector) throw Error(fmt::format("{}; {}", error.what(), kWithoutPictures));
    log::warning(fmt::format("pictures will be refused: {}", error.what()));
    return refuse("the model's folder has no usable vision encoder; the server's log says why");
  }
  const std::uint32_t width = served.graph().nodes.front().width;
  if (graph_->vocabulary() == width) return true;
  throw Error(fmt::format(
      "{} gives embeddings of {} values, but the model takes {}; use the model's own mmproj file, "
      "{}",
      projector.value_or(checkpoint.path).string(), graph_->vocabulary(), width, kWithoutPictures));
}

void Vision::open_processor(Runtime& runtime, const ModelGraph& served) {
  const std::string& named = graph_->graph().image_processor;
  try {
    processor_ = std::make_shared<const vision::ImageProcessor>(
        runtime.plugins.get<reprise_image_processor>(
            named.empty() ? REPRISE_DEFAULT_IMAGE_PROCESSOR : named,
            REPRISE_IMAGE_PROCESSOR_INTERFACE),
        vision::image_setup(served, *graph_, runtime.settings.model.picture_tokens));
  } catch (const Error& error) {
    throw Error(fmt::format("{}, {}", error.what(), kWithoutPictures));
  }
  if (processor_->traits().input_width == graph_->input_width()) return;
  throw Error(
      fmt::format("the vision encoder does not take the patches of image processor {}; tell the "
                  "author of family "
                  "{}",
                  processor_->name(), graph_->family()));
}

void Vision::add_to(MemoryNeeds& needs) const {
  if (!graph_) return;
  needs.consumers.push_back({.name = "vision encoder (model.picture_tokens)",
                             .fixed_bytes = footprint_.weight_bytes + footprint_.scratch_bytes +
                                            limits_.pool_tokens * footprint_.token_bytes,
                             .device = needs.device});
  const sdk::ImageTraits& traits = processor_->traits();
  const auto bytes_of_rows = [](std::uint64_t count, std::uint64_t width) {
    return count * (width * sizeof(float) + kPositionAxes * sizeof(std::int32_t));
  };
  const std::uint64_t encoded = bytes_of_rows(traits.picture_tokens, graph_->vocabulary());
  const std::uint64_t patches = bytes_of_rows(traits.tile_patches, traits.input_width);
  needs.consumers.push_back({.name = "pictures",
                             .fixed_bytes = traits.scratch_bytes + patches +
                                            (vision::VisionEncoder::kKeptPictures + 1) * encoded +
                                            vision::PictureCache::kMemoryBytes,
                             .slot_bytes = encoded});
}

Vision::Loaded Vision::load(std::shared_ptr<const Tokenizer> tokenizer,
                            const std::shared_ptr<Ledger>& ledger, const std::string& payer,
                            bool has_tiers) {
  if (!graph_) return {std::make_unique<RefusingReader>(refusal_)};
  const WeightsDigest digest(*graph_);
  auto runner = std::make_unique<BackendRunner>(backend_, std::move(graph_), limits_, footprint_);
  const Key weights = has_tiers ? digest.finish(default_digest_memo()) : Key{};
  KeyBuilder identity("reprise.tower/1");
  identity.key(weights).text(runner->numerics());
  identity.bytes(std::as_bytes(std::span(processor_->traits().identity)));
  vision::PictureCache::Model model{processor_, std::move(tokenizer), identity.finish(),
                                    placeholder_};
  log::info(fmt::format("pictures: {} (image processor {})", processor_->traits().summary,
                        processor_->name()));
  return {
      std::make_unique<vision::PictureCache>(std::move(model), ledger, payer),
      std::make_unique<vision::VisionEncoder>(std::move(runner), processor_, whole_run_tokens_)};
}

}  // namespace reprise
