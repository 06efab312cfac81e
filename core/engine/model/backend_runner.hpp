// The host's side of the backend interface.
#pragma once

#include <reprise/backend.h>

#include <memory>
#include <string>

#include "core/engine/model/model_graph.hpp"
#include "core/engine/model/runner.hpp"
#include "core/engine/plugin/handle.hpp"

namespace reprise {

/// What a graph will need on a backend. Throws Error if the backend cannot run all of it.
reprise_footprint plan_on_backend(const PluginHandle<reprise_backend>& backend,
                                  const ModelGraph& graph, const reprise_limits& limits);

class BackendRunner : public Runner {
 public:
  BackendRunner(PluginHandle<reprise_backend> backend, std::unique_ptr<const ModelGraph> graph,
                const reprise_limits& limits, const reprise_footprint& footprint);

  const Capacity& capacity() const override { return capacity_; }
  std::unique_ptr<Sequence> create() override;
  void step(std::span<const Feed> feeds) override;

  const ModelGraph& graph() const { return *graph_; }
  const reprise_model* model() const { return model_.get(); }
  /// Such as "cpu (avx2, 8 threads)".
  const std::string& description() const { return description_; }
  /// See reprise_traits.
  const std::string& numerics() const { return numerics_; }

 private:
  PluginHandle<reprise_backend> backend_;
  std::unique_ptr<const ModelGraph> graph_;
  std::unique_ptr<reprise_model, void (*)(reprise_model*)> model_;
  PoolLoans loans_;
  Capacity capacity_;
  std::string description_;
  std::string numerics_;
};

}  // namespace reprise
