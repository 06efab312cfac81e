// Steps that go wrong on the card.
#include <dlfcn.h>

#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// One layer of attention over its input. Of equal rows, it gives that row.
class Attention {
 public:
  Attention() : model(on_gpu(graph(), {1024, 64, 64, 4096, 3})) {}

  float step(sdk::Sequence& sequence, std::uint32_t count, float value) {
    const std::vector<std::int32_t> tokens(count);
    const Logits rows(std::size_t{count} * 64, value);
    Logits last(64);
    sequence.reserve(count);
    const sdk::Feed one{&sequence, tokens, 1, last.data(), 0, 0, rows.data()};
    model.step({&one, 1});
    return last[0];
  }

  ggml::Model model;

 private:
  static sdk::Graph graph() {
    sdk::Graph graph;
    sdk::append(graph, {.op = "input", .width = 64});
    sdk::append(graph, {"attention", {0, 0, 0}, {}, {{"head_size", {64}}, {"scale", {0.125}}}});
    return graph;
  }
};

/// How one of ggml's backends tells of a failure.
struct Complaint {
  const char* error;
  bool aborts;
  bool lacks_memory;
};

/// While it lasts, the first queue that is given a graph runs it, and complains through the real
/// ggml. That queue refuses all later work.
class ComplainingQueue {
 public:
  explicit ComplainingQueue(Complaint complaint) {
    complaint_ = complaint;
    broken_ = nullptr;
  }

 private:
  template <class Function>
  static Function* of_ggml(const char* name) {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(ggml::ggml_version), &library);
    return reinterpret_cast<Function*>(dlsym(dlopen(library.dli_fname, RTLD_NOW), name));
  }
  static ggml_status compute(ggml_backend_t queue, ggml_cgraph* graph) {
    if (queue == broken_) return GGML_STATUS_FAILED;
    const ggml_status status = real_(queue, graph);
    if (broken_ != nullptr) return status;
    broken_ = queue;
    of_ggml<void(ggml_log_level, const char*, ...)>("ggml_log_internal")(GGML_LOG_LEVEL_ERROR,
                                                                         "%s\n", complaint_.error);
    if (complaint_.aborts) {
      of_ggml<void(const char*, int, const char*, ...)>("ggml_abort")(__FILE__, 1, "CUDA error");
    }
    return status;
  }

  static inline Complaint complaint_;
  static inline ggml_backend_t broken_ = nullptr;
  static inline decltype(&compute) real_ = nullptr;
  Replaced<decltype(compute)> compute_{ggml::ggml_backend_graph_compute, compute, real_};
};

}  // namespace

TEST_CASE("a sequence whose values overflow fails its step, and spoils no other") {
  Attention layer;
  const auto [sound, wild] = std::pair(layer.model.create(), layer.model.create());
  layer.step(*sound, 1, 0.5);
  for (const float value : {INFINITY, NAN}) {
    CHECK_THROWS_WITH(layer.step(*wild, 5, value), ContainsSubstring("overflow"));
    CHECK(std::abs(layer.step(*sound, 1, 0.5) - 0.5) < 0.01);
  }
  CHECK(std::abs(layer.step(*wild, 1, 0.25) - 0.25) < 0.01);
}

TEST_CASE("a failure that ggml only logs, or would abort for, fails one step and no later one") {
  const Complaint complaint = GENERATE(
      Complaint{"CUDA error: out of memory", true, true},
      Complaint{"CUDA error: the resource allocation failed", true, true},
      Complaint{"error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)",
                false, true},
      Complaint{"ggml_metal_synchronize: error: command buffer 0 failed with status 5", false,
                false});
  CAPTURE(complaint.error);
  Attention layer;
  const auto [sound, unlucky] = std::pair(layer.model.create(), layer.model.create());
  layer.step(*sound, 1, 0.5);
  const ComplainingQueue queue(complaint);
  try {
    layer.step(*unlucky, 5, NAN);  // What a failed graph leaves may be any bits.
    FAIL("the step passed");
  } catch (const sdk::Failure& failure) {
    CHECK((failure.status() == REPRISE_FULL) == complaint.lacks_memory);
    CHECK_THAT(failure.what(),
               ContainsSubstring(complaint.lacks_memory ? "out of memory" : "failed a step"));
  }
  CHECK(std::abs(layer.step(*sound, 1, 0.5) - 0.5) < 0.01);
  CHECK(std::abs(layer.step(*unlucky, 1, 0.25) - 0.25) < 0.01);
}
