// ggml's functions, as pointers that library.cpp fills in at run time.
//
// Linking to ggml would keep a plugin from loading where it is missing, and would put its package's
// folder on our search path, with that package's C++ runtime. Within this namespace the pointers
// hide ggml's own declarations, so calls read as usual. One that is not listed fails to link.
#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <memory>

// clang-format off
#define REPRISE_GGML_FUNCTIONS(X) \
  X(ggml_set_abort_callback) \
  X(ggml_abs) X(ggml_add) X(ggml_arange) X(ggml_argsort) X(ggml_argsort_top_k) \
  X(ggml_backend_alloc_ctx_tensors_from_buft) X(ggml_backend_alloc_ctx_tensors_from_buft_size) \
  X(ggml_backend_buffer_clear) X(ggml_backend_buffer_free) X(ggml_backend_buffer_set_usage) \
  X(ggml_backend_buft_alloc_buffer) X(ggml_backend_dev_buffer_type) X(ggml_backend_dev_get_props) \
  X(ggml_backend_dev_init) X(ggml_backend_dev_supports_op) X(ggml_backend_free) \
  X(ggml_backend_graph_compute) X(ggml_backend_reg_dev_count) X(ggml_backend_reg_dev_get) \
  X(ggml_backend_reg_get_proc_address) X(ggml_backend_sched_alloc_graph) \
  X(ggml_backend_sched_free) X(ggml_backend_sched_get_buffer_size) \
  X(ggml_backend_sched_new) X(ggml_backend_sched_reserve) \
  X(ggml_backend_sched_reserve_size) X(ggml_backend_sched_reset) \
  X(ggml_backend_sched_set_tensor_backend) \
  X(ggml_backend_tensor_copy) X(ggml_backend_tensor_get) X(ggml_backend_tensor_memset) \
  X(ggml_backend_tensor_set) X(ggml_backend_view_init) X(ggml_build_forward_expand) X(ggml_cast) \
  X(ggml_clamp) X(ggml_concat) X(ggml_cont) X(ggml_cpy) X(ggml_div) \
  X(ggml_flash_attn_ext) X(ggml_flash_attn_ext_add_sinks) X(ggml_free) X(ggml_gated_delta_net) \
  X(ggml_gelu) X(ggml_gelu_erf) X(ggml_get_first_tensor) X(ggml_get_next_tensor) X(ggml_get_rows) \
  X(ggml_get_type_traits) X(ggml_graph_n_nodes) X(ggml_graph_overhead_custom) X(ggml_init) \
  X(ggml_is_contiguous) X(ggml_log_set) X(ggml_mul) X(ggml_mul_mat) X(ggml_mul_mat_id) \
  X(ggml_nbytes) X(ggml_nelements) X(ggml_new_graph_custom) X(ggml_new_tensor_2d) \
  X(ggml_new_tensor_3d) X(ggml_norm) X(ggml_op_desc) X(ggml_pad) X(ggml_permute) X(ggml_relu) \
  X(ggml_repeat_4d) X(ggml_reshape_2d) X(ggml_reshape_3d) X(ggml_reshape_4d) X(ggml_rms_norm) \
  X(ggml_rope_ext) X(ggml_row_size) X(ggml_scale) X(ggml_scale_bias) \
  X(ggml_set_rows) X(ggml_sgn) X(ggml_sigmoid) X(ggml_silu) X(ggml_soft_max) \
  X(ggml_softplus) X(ggml_sqrt) X(ggml_ssm_conv) X(ggml_sub) X(ggml_sum_rows) X(ggml_swiglu_split) \
  X(ggml_tanh) X(ggml_tensor_overhead) X(ggml_transpose) X(ggml_version) X(ggml_view_1d) \
  X(ggml_view_2d) X(ggml_view_3d) \
  X(ggml_backend_buffer_get_base) X(ggml_backend_buffer_get_size) \
  X(ggml_backend_buft_get_alignment) X(ggml_backend_buft_get_alloc_size) \
  X(ggml_backend_dev_host_buffer_type) X(ggml_backend_dev_memory) X(ggml_backend_tensor_alloc) \
  X(ggml_dup_tensor) X(ggml_gallocr_free) X(ggml_gallocr_new) X(ggml_gallocr_reserve_n_size) \
  X(ggml_graph_node) \
  X(ggml_backend_buffer_is_host) X(ggml_backend_synchronize) X(ggml_backend_tensor_copy_async) \
  X(ggml_exp) X(ggml_gallocr_alloc_graph) X(ggml_pool_2d) X(ggml_set_output) X(ggml_top_k)
// clang-format on

namespace reprise::ggml {

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define REPRISE_DECLARE(name) inline decltype(&::name) name = nullptr;
REPRISE_GGML_FUNCTIONS(REPRISE_DECLARE)
#undef REPRISE_DECLARE

struct Free {
  void operator()(ggml_context* it) const { ggml_free(it); }
  void operator()(ggml_backend* it) const { ggml_backend_free(it); }
  void operator()(ggml_backend_buffer* it) const { ggml_backend_buffer_free(it); }
  void operator()(ggml_gallocr* it) const { ggml_gallocr_free(it); }
  void operator()(ggml_backend_sched* it) const { ggml_backend_sched_free(it); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Free>;

}  // namespace reprise::ggml
