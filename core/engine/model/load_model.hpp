// Takes a checkpoint to a Runner in two stages, so that memory can be planned in between: first it
// is described and measured, and then its weights are read.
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

/// The memory that a backend has and takes before any model is loaded.
struct BackendMemory {
  std::optional<Device> device;  ///< Named as the backend. Empty if it runs in the host's memory.
  std::uint64_t host_bytes = 0;  ///< What its driver takes of the host's memory.
};

/// Asks a backend about its device. Throws Error if it cannot tell.
BackendMemory memory_of(const PluginHandle<reprise_backend>& backend);

/// Returns the quantizer of use.kv: layered for a pair, and with no table for "off". Throws Error.
PluginHandle<reprise_kv_quantizer> chosen_kv(Runtime& runtime);

/// A checkpoint on its way to a backend. The `allow_` calls come first, then `needs`, and then
/// `load`, all on the main thread. Each call may throw Error.
class ModelLoader {
 public:
  /// Describes the checkpoint through its family, and asks the backend what step it would like and
  /// what it will need. Reads no matrix. `runtime` must outlive the loader.
  ModelLoader(Runtime& runtime, PluginHandle<reprise_backend> backend,
              const Checkpoint& checkpoint);

  /// Plans for drafts of this depth, and for the rows of the node named `tap`
  /// unless that is empty. Returns their width. If it throws, nothing has changed.
  std::uint32_t allow_drafts(std::uint32_t depth, const std::string& tap);

  /// Plans for feeds with pictures, and for steps that take `whole_run_tokens` more than usual. If
  /// it throws, nothing has changed.
  void allow_pictures(std::uint32_t whole_run_tokens);

  /// Plans to keep windows apart, if the model has any and the backend can. Whoever steps the
  /// runner must then look after the window pages, as the cache does.
  void allow_windows();

  /// Plans for steps of so many tokens, in place of those that the backend would like.
  void set_step_tokens(std::uint32_t tokens);
  std::uint32_t step_tokens() const { return step_tokens_; }

  /// Plans for shortlists of the first `known` ids, if the backend gives any.
  void allow_shortlists(std::size_t known);

  /// Returns the limits, without a pool, for `context` or else for the longest one that may be
  /// chosen. They point into the loader.
  reprise_limits limits(std::optional<std::uint32_t> context = {}) const;
  /// Returns the model's needs, to which the caller adds those of tiers and other consumers. They
  /// call back into the loader, so they can be planned with only until `load`.
  MemoryNeeds needs() const;
  /// Returns the graph. `load` hands it to the runner, and references to it stay valid.
  const ModelGraph& graph() const { return *graph_; }

  /// Returns how keys and values are held, such as "f16". It differs whenever their bytes would,
  /// and so has the build id of a quantizer from plugins.path.
  std::string kv_layout() const;

  /// Reads the weights into the backend, and logs what was loaded. It may be called only once.
  std::unique_ptr<BackendRunner> load(const MemoryPlan& plan);

 private:
  const Settings& settings_;
  PluginHandle<reprise_backend> backend_;
  PluginHandle<reprise_kv_quantizer> kv_;
  std::unique_ptr<const ModelGraph> graph_;
  std::uint32_t step_tokens_ = kDefaultStepTokens;
  std::uint32_t draft_tokens_ = 0;
  std::uint32_t whole_run_tokens_ = 0;
  std::uint32_t known_tokens_ = 0;
  std::vector<std::uint32_t> taps_;
  bool pictures_ = false;
  bool windows_ = false;
  reprise_footprint footprint_{};
};

/// Plans a checkpoint's memory, with no tiers, and loads it, logging the sums. Throws Error.
std::unique_ptr<BackendRunner> load_model(Runtime& runtime,
                                          const PluginHandle<reprise_backend>& backend,
                                          const Checkpoint& checkpoint);

}  // namespace reprise
