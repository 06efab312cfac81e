#pragma once

#include <memory>
#include <string>

#include "core/memory/plan.hpp"
#include "core/model/checkpoint.hpp"
#include "core/plugin/runtime.hpp"
#include "core/service/backend_runner.hpp"

namespace reprise {

struct BackendMemory {
  std::optional<Device> device;  ///< Named as the backend. Empty if it runs in the host's memory.
  std::uint64_t host_bytes = 0;  ///< What its driver takes of the host's memory.
};

/// Throws Error.
BackendMemory memory_of(const PluginHandle<reprise_backend>& backend);

/// use.kv; its table is null for "off". Throws Error.
PluginHandle<reprise_kv_quantizer> chosen_kv(Runtime& runtime);

/// A checkpoint on its way to a backend. Each call throws Error.
class ModelLoader {
 public:
  /// Describes the checkpoint through its family, and asks the backend what it will need. Reads no
  /// matrix. `runtime` must outlive the loader.
  ModelLoader(Runtime& runtime, PluginHandle<reprise_backend> backend,
              const Checkpoint& checkpoint);

  /// Without tiers. It may be planned with until `load`.
  MemoryNeeds needs() const;
  /// It passes to the runner.
  const ModelGraph& graph() const { return *graph_; }

  /// How keys and values are held, such as "f16". It differs whenever their bytes would.
  std::string kv_layout() const;

  /// Once. Logs what was loaded, and where.
  std::unique_ptr<BackendRunner> load(const MemoryPlan& plan);

 private:
  reprise_limits limits(std::uint32_t context) const;

  const Settings& settings_;
  PluginHandle<reprise_backend> backend_;
  PluginHandle<reprise_kv_quantizer> kv_;
  std::unique_ptr<const ModelGraph> graph_;
  reprise_footprint footprint_{};
};

/// Plans a checkpoint's memory, with no tiers, and loads it, logging each decision. Throws Error.
std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint);

}  // namespace reprise
