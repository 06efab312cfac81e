// The ops that are code of ours. Only ggml's CPU backend can call that.
#include "lowering.hpp"

namespace reprise::ggml {
namespace {

void run_custom(ggml_tensor* result, int thread, int threads, void* context) {
  const auto& node = *static_cast<const sdk::Node*>(context);
  const auto row = [](const ggml_tensor* x, std::int64_t index) {
    return static_cast<float*>(x->data) + index * x->ne[0];
  };
  for (std::int64_t index = thread; index < result->ne[1]; index += threads) {
    const float* inputs[GGML_MAX_SRC] = {};
    for (std::size_t i = 0; i < node.inputs.size(); ++i) inputs[i] = row(result->src[i], index);
    node.function(inputs, row(result, index));
  }
}

}  // namespace

ggml_tensor* Lowering::custom() {
  Tensors inputs;
  for (std::size_t i = 0; i < node().inputs.size(); ++i) inputs.push_back(matrix(i));
  return ggml_custom_4d(c(), GGML_TYPE_F32, node().width, count_, 1, 1, inputs.data(),
                        static_cast<int>(inputs.size()), run_custom, GGML_N_TASKS_MAX,
                        const_cast<sdk::Node*>(&node()));
}

ggml_tensor* Lowering::ngram_embed() {
  ggml_tensor* tokens = matrix(0);
  return ggml_custom_4d(c(), GGML_TYPE_F32, node().width, count_, 1, 1, &tokens, 1,
                        TableReader::run, GGML_N_TASKS_MAX, &readers_.emplace_back(node()));
}

void Lowering::check_reads() {
  std::exception_ptr failure;
  for (TableReader& reader : readers_) {
    if (const std::exception_ptr own = reader.take_failure()) failure = own;
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace reprise::ggml
