// What every kind of model is to the roster, once it is in memory.
#pragma once

#include "core/chat/pipeline/pipeline.hpp"
#include "core/chat/service/service_memory.hpp"

namespace reprise {

/// Any thread may call it. It is made and destroyed on the main thread.
class LoadedModel {
 public:
  LoadedModel() = default;
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  virtual ~LoadedModel() = default;

  virtual const ModelInfo& model() const = 0;
  virtual const ServiceMemory& memory() const = 0;

  /// Makes the requests that are being prepared give up their long work, so that they end soon.
  virtual void interrupt() = 0;
  /// Cancels every request, and waits until all that should outlast the model is in the tiers.
  /// Nobody may be starting a request. It may be called again.
  virtual void stop() = 0;
};

}  // namespace reprise
