// The backend that REPRISE_TEST_BACKEND names, or vulkan.
#pragma once

#include "plugins/backends/cuda/cuda.hpp"
#include "plugins/backends/ggml/engine.hpp"
#include "plugins/backends/ggml/model.hpp"
#include "plugins/backends/metal/metal.hpp"
#include "plugins/backends/vulkan/vulkan.hpp"
#include "tests/support/catch.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"
#include "tests/unit/plugins/ggml/watch.hpp"

namespace reprise::test {

/// GPUs multiply and add up in 16 bits, and quantize activations in their own ways.
inline constexpr double kOneOp = 0.015;
inline constexpr double kWholeModel = 0.06;

inline const ggml::Kind& tested_kind() {
  const char* name = std::getenv("REPRISE_TEST_BACKEND");
  for (const ggml::Kind* kind : {&cuda::kKind, &metal::kKind}) {
    if (name != nullptr && name == std::string_view(kind->name)) return *kind;
  }
  return vulkan::kKind;
}

/// The software GPU takes a minute for a million pairs of query and key. Where a test needs more,
/// ggml's CPU backend plays the card, unless there is a real one.
inline const ggml::Kind& fast_kind() {
  static const ggml::Kind processor{"cpu", "", nullptr, "", 0, 0};
  return std::getenv("REPRISE_TEST_BACKEND") != nullptr ? tested_kind() : processor;
}

/// CUDA has no kernels for some of the small sizes here.
inline ggml::Options gpu_options() {
  return {.library = ggml::built_library(),
          .kv_room = 256,
          .attention_on_cpu = &tested_kind() == &cuda::kKind,
          .threads = 1};
}

inline ggml::Model on_gpu(const sdk::Graph& graph, const sdk::Limits& limits,
                          const ggml::Options& options = gpu_options(),
                          const ggml::Kind& kind = tested_kind()) {
  return {ggml::Device(kind, options), graph, limits};
}

inline double error_at(const Logits& got, const Logits& all, std::size_t first) {
  const auto rows = std::span(all).subspan(first * kVocabulary, got.size());
  return worst_error(got, {rows.begin(), rows.end()}, kVocabulary);
}

inline sdk::Footprint footprint(const sdk::Graph& graph, const sdk::Limits& limits,
                                const ggml::Options& options = gpu_options()) {
  return ggml::plan_model(tested_kind(), options, graph, limits);
}

}  // namespace reprise::test
