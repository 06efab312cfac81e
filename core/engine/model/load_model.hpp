#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/memory/plan.hpp"
#include "core/engine/model/backend_runner.hpp"
#include "core/engine/plugin/runtime.hpp"
#include "core/lib/checkpoint/checkpoint.hpp"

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

  /// Before `needs`: plans for drafts of this depth, and for the rows of the node named `tap`
  /// unless that is empty. Returns their width. If it throws, nothing has changed.
  std::uint32_t allow_drafts(std::uint32_t depth, const std::string& tap);

  /// Likewise, for feeds with pictures.
  void allow_pictures();

  /// With no pool; for the longest context that may be chosen, unless one is given.
  reprise_limits limits(std::optional<std::uint32_t> context = {}) const;
  /// Without tiers. It may be planned with until `load`.
  MemoryNeeds needs() const;
  /// It passes to the runner.
  const ModelGraph& graph() const { return *graph_; }

  /// How keys and values are held, such as "f16". It differs whenever their bytes would.
  std::string kv_layout() const;

  /// Once. Logs what was loaded, and where.
  std::unique_ptr<BackendRunner> load(const MemoryPlan& plan);

 private:
  const Settings& settings_;
  PluginHandle<reprise_backend> backend_;
  PluginHandle<reprise_kv_quantizer> kv_;
  std::unique_ptr<const ModelGraph> graph_;
  std::uint32_t draft_tokens_ = 0;
  std::vector<std::uint32_t> taps_;
  bool pictures_ = false;
  reprise_footprint footprint_{};
};

/// Plans a checkpoint's memory, with no tiers, and loads it, logging each decision. Throws Error.
std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint);

}  // namespace reprise
