// Stands between the backend and ggml, and counts what really goes to the card.
#pragma once

#include <cstring>
#include <map>
#include <utility>

#include "plugins/backends/ggml/api.hpp"

namespace reprise::test {

/// While it lasts, one of api.hpp's functions is another.
template <class Function>
class Replaced {
 public:
  Replaced(Function*& pointer, std::type_identity_t<Function*> other, Function*& real)
      : pointer_(pointer), real_(real = std::exchange(pointer, other)) {}
  Replaced(const Replaced&) = delete;
  ~Replaced() { pointer_ = real_; }

 private:
  Function*& pointer_;
  Function* real_;
};

struct Counts {
  std::size_t graphs_built = 0;
  std::size_t graphs_run = 0;
  std::map<ggml_op, std::size_t> launches = {};
  std::int64_t most_keys = 0;  ///< That one launch of attention read.
  std::size_t uploads = 0;
  std::size_t bytes_uploaded = 0;
};

/// One at a time, and only once ggml is loaded.
class Watch {
 public:
  /// The software GPU is slow, so a test that only counts may have it compute nothing.
  explicit Watch(bool computes = true) {
    counts = {};
    computes_ = computes;
  }

  static inline Counts counts;

 private:
  static ggml_cgraph* build(ggml_context* context, std::size_t size, bool gradients) {
    ++counts.graphs_built;
    return real_build_(context, size, gradients);
  }
  static ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    ++counts.graphs_run;
    for (int i = 0; i < ggml::ggml_graph_n_nodes(graph); ++i) {
      const ggml_tensor* op = ggml::ggml_graph_node(graph, i);
      ++counts.launches[op->op];
      if (op->op != GGML_OP_FLASH_ATTN_EXT) continue;
      counts.most_keys = std::max(counts.most_keys, op->src[1]->ne[1]);
    }
    return computes_ ? real_compute_(backend, graph) : GGML_STATUS_SUCCESS;
  }
  static void upload(ggml_tensor* tensor, const void* data, std::size_t offset, std::size_t size) {
    ++counts.uploads;
    counts.bytes_uploaded += size;
    real_upload_(tensor, data, offset, size);
  }
  /// What was never computed holds any bits, which may pass for an overflow.
  static void download(const ggml_tensor* tensor, void* data, std::size_t offset,
                       std::size_t size) {
    if (computes_) return real_download_(tensor, data, offset, size);
    std::memset(data, 0, size);
  }

  static inline bool computes_ = true;
  static inline decltype(&build) real_build_ = nullptr;
  static inline decltype(&compute) real_compute_ = nullptr;
  static inline decltype(&upload) real_upload_ = nullptr;
  static inline decltype(&download) real_download_ = nullptr;
  Replaced<decltype(build)> build_{ggml::ggml_new_graph_custom, build, real_build_};
  Replaced<decltype(compute)> compute_{ggml::ggml_backend_graph_compute, compute, real_compute_};
  Replaced<decltype(upload)> upload_{ggml::ggml_backend_tensor_set, upload, real_upload_};
  Replaced<decltype(download)> download_{ggml::ggml_backend_tensor_get, download, real_download_};
};

/// While it lasts, the device does the work of each graph that has this op, and then reports that
/// it failed.
class FailingDevice {
 public:
  explicit FailingDevice(ggml_op op = GGML_OP_MUL_MAT) { op_ = op; }

 private:
  static ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    const ggml_status status = real_(backend, graph);
    for (int i = 0; i < ggml::ggml_graph_n_nodes(graph); ++i) {
      if (ggml::ggml_graph_node(graph, i)->op == op_) return GGML_STATUS_FAILED;
    }
    return status;
  }

  static inline ggml_op op_ = GGML_OP_NONE;
  static inline decltype(&compute) real_ = nullptr;
  Replaced<decltype(compute)> compute_{ggml::ggml_backend_graph_compute, compute, real_};
};

/// While it lasts, the card gives so many more buffers for lasting tensors, and then none.
class FullCard {
 public:
  explicit FullCard(int buffers) { left_ = buffers; }

 private:
  static ggml_backend_buffer_t allocate(ggml_context* context, ggml_backend_buffer_type_t type) {
    return left_-- > 0 ? real_(context, type) : nullptr;
  }

  static inline int left_ = 0;
  static inline decltype(&allocate) real_ = nullptr;
  Replaced<decltype(allocate)> allocate_{ggml::ggml_backend_alloc_ctx_tensors_from_buft, allocate,
                                         real_};
};

}  // namespace reprise::test
