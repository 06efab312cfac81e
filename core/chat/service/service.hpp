// A model that is ready for requests. load.hpp makes one from the settings.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/chat/service/loaded_model.hpp"
#include "core/chat/service/model_host.hpp"
#include "core/chat/service/service_memory.hpp"
#include "core/engine/scheduler/engine.hpp"
#include "core/engine/store/store.hpp"

namespace reprise {

/// What /health and /metrics show, as of one moment.
struct ServiceStatus {
  EngineStatus requests;
  CacheStatus cache;
  std::vector<TierStatus> tiers;  ///< The fastest first.
  Capacity capacity;
};

/// What a service's pipeline and engine work with. Each member may use those above it.
struct ServiceResources {
  std::unique_ptr<sdk::Rules> policy;
  ServiceMemory memory;
  std::unique_ptr<ModelHost> models;  ///< For the plugins that need a model of their own.
  std::shared_ptr<Store> store;       ///< Null without tiers. Other models may share it.
  std::unique_ptr<Runner> runner;     ///< Only the engine's thread may step it.
};

/// Owns the two halves of a served model, and ends them in the right order: the pipeline, which
/// turns conversations into tokens and back, and the engine, which continues tokens. Any thread may
/// use both. The engine ends first and hands its work to the store, and waits until all is written.
class Service final : public LoadedModel {
 public:
  /// Starts the engine. `encoder` is null if the model takes no pictures; it may use the pipeline.
  Service(ServiceResources resources, ModelInfo model, ChatPipeline::Stages stages,
          std::unique_ptr<PictureEncoder> encoder, Engine::Options options);
  ~Service() override { Service::stop(); }

  const ModelInfo& model() const override { return pipeline_.model(); }
  const ChatPipeline& pipeline() const { return pipeline_; }
  /// Only until `stop`.
  Engine& engine() const { return *engine_; }
  const ServiceMemory& memory() const override { return resources_.memory; }

  /// The counts are the whole service's, and the lists of recent events `owner`'s alone. It waits
  /// for neither a step nor a tier. Only until `stop`.
  ServiceStatus status(std::string_view owner) const;

  void interrupt() override { pipeline_.stop_compressing(); }
  /// The pipeline lasts, so that the last replies can still be remembered.
  void stop() override;

 private:
  ServiceResources resources_;
  ChatPipeline pipeline_;
  std::unique_ptr<PictureEncoder> encoder_;
  std::unique_ptr<Engine> engine_;
  std::shared_ptr<void> pool_credit_;  ///< While it lasts, requests may borrow the KV pool.
};

struct Generated {
  std::string text;
  ReplyEnd end;
  double seconds = 0;
  double read_seconds = 0;  ///< Until the first event.
};

/// Runs one request to its end, and waits. Throws Error if it is refused or fails.
Generated generate(Engine& engine, Request request);

}  // namespace reprise
