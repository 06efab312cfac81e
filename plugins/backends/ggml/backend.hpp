// The plugin class that `cuda`, `metal` and `vulkan` share.
#pragma once

#include <reprise/backend.hpp>

#include "kind.hpp"

namespace reprise::ggml {

class Backend : public sdk::Backend {
 public:
  explicit Backend(Kind kind) : kind_(std::move(kind)) {}

  sdk::Manifest manifest() const override;
  sdk::Verdict probe(sdk::Host host) const override;
  sdk::Abilities abilities() const override {
    return {.drafts = true, .taps = true, .pictures = true, .layered_kv = true};
  }
  sdk::Device device(sdk::Host host) const override;
  void accept(sdk::Host host, const sdk::Node& node) const override;
  sdk::Footprint plan(sdk::Host host, const sdk::Graph& graph,
                      const sdk::Limits& limits) const override;
  std::unique_ptr<sdk::Model> load(sdk::Host host, const sdk::Graph& graph,
                                   const sdk::Limits& limits) const override;

 private:
  Kind kind_;
};

}  // namespace reprise::ggml
