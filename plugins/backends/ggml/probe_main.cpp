// ggml-probe NAME FOLDER DEVICE: for survey.cpp, lists the cards of ggml's backend NAME, and then
// computes on the one that DEVICE chooses.
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <reprise/error.hpp>

#include "library.hpp"
#include "messages.hpp"
#include "survey.hpp"

namespace reprise::ggml {
namespace {

constexpr std::int64_t kInputs = 256;
/// Neither fills its last tile: Mesa 26.2's software GPU multiplies only whole tiles rightly.
constexpr std::int64_t kOutputs = 84;
constexpr std::int64_t kPromptTokens = 33;
/// The sums are whole numbers of up to 256. Rounding moves one by less than this.
constexpr float kTolerance = 0.5F;

/// At once, since the driver may end the process. Its own lines may lack their end.
void report(std::string_view start, const std::string& rest = "") {
  std::cout << '\n' << start << rest << '\n' << std::flush;
}

/// A crash is an answer here, and comes at every start: it is to leave no core file or crash
/// report.
void end_quietly_on_crashes() {
  ggml_set_abort_callback([](const char* message) { report(kErrorLine, message); });
  for (const int crash : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    std::signal(crash, [](int) { _exit(1); });
  }
}

/// Rows of -1, 0 and 1, which every type holds all but exactly.
std::vector<float> pattern(std::int64_t rows, std::int64_t step) {
  std::vector<float> values(rows * kInputs);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<float>((i * step + i / 7 + i * i / 11) % 3 - 1);
  }
  return values;
}

bool is_product(const std::vector<float>& found, const std::vector<float>& weights,
                const std::vector<float>& inputs) {
  for (std::int64_t i = 0; i < std::ssize(found); ++i) {
    const auto row = weights.begin() + i % kOutputs * kInputs;
    const auto input = inputs.begin() + i / kOutputs * kInputs;
    const float error = found[i] - std::inner_product(row, row + kInputs, input, 0.0F);
    if (!(std::abs(error) < kTolerance)) return false;
  }
  return true;
}

void try_product(ggml_backend_dev_t device, ggml_backend* backend, ggml_type type,
                 std::int64_t tokens) {
  const Owned<ggml_context> context(ggml_init(
      {3 * ggml_tensor_overhead() + ggml_graph_overhead_custom(4, false), nullptr, true}));
  ggml_tensor* matrix = ggml_new_tensor_2d(context.get(), type, kInputs, kOutputs);
  ggml_tensor* given = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, kInputs, tokens);
  ggml_tensor* result = ggml_mul_mat(context.get(), matrix, given);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 4, false);
  ggml_build_forward_expand(graph, result);
  const Owned<ggml_backend_buffer> buffer(ggml_backend_alloc_ctx_tensors_from_buft(
      context.get(), ggml_backend_dev_buffer_type(device)));
  if (!buffer) throw sdk::Failure("it has no free memory");

  const std::vector<float> weights = pattern(kOutputs, 1);
  const std::vector<float> inputs = pattern(tokens, 5);
  std::vector<std::byte> held(ggml_nbytes(matrix));
  ggml_get_type_traits(type)->from_float_ref(weights.data(), held.data(), std::ssize(weights));
  ggml_backend_tensor_set(matrix, held.data(), 0, held.size());
  ggml_backend_tensor_set(given, inputs.data(), 0, ggml_nbytes(given));
  const ggml_status status = ggml_backend_graph_compute(backend, graph);
  std::vector<float> found(kOutputs * tokens);
  ggml_backend_tensor_get(result, found.data(), 0, ggml_nbytes(result));
  if (status != GGML_STATUS_SUCCESS || !is_product(found, weights, inputs)) {
    throw sdk::Failure("its result is wrong");
  }
}

/// A driver lists its cards even if it cannot load ggml's kernels, or they are for other cards.
/// That shows only at the first launch, where ggml ends the process.
void try_kernels(ggml_backend_dev_t device) {
  const Owned<ggml_backend> backend(ggml_backend_dev_init(device, nullptr));
  if (!backend) throw sdk::Failure("it does not start");
  // As in decoding: ggml's own kernel.
  try_product(device, backend.get(), GGML_TYPE_Q8_0, 1);
  // As in a prompt: the matrix units, and on CUDA cuBLAS, which has kernels and needs of its own.
  try_product(device, backend.get(), GGML_TYPE_F16, kPromptTokens);
}

const Library* open_or_report(const std::string& name, const std::string& folder) {
  try {
    open_library("cpu", folder);
    end_quietly_on_crashes();
    return &open_library(name, folder);
  } catch (const sdk::Failure& failure) {
    report(failure.status() == REPRISE_UNSUPPORTED ? kMissingLine : kUnloadableLine,
           failure.what());
    return nullptr;
  }
}

int probe(const std::string& name, const std::string& folder, const std::string& device) {
  try {
    set_message_sink(
        [](bool is_error, const std::string& line) { report(is_error ? kErrorLine : "", line); });
    const Library* library = open_or_report(name, folder);
    if (library == nullptr) return 1;
    for (const Card& card : library->cards) {
      report(kCardLine, std::to_string(card.total_bytes) + ' ' + std::to_string(card.free_bytes) +
                            (card.integrated ? " 1 " : " 0 ") + card.name);
    }
    report(kListedLine);
    if (library->cards.empty()) return 1;
    const std::size_t index = choose_card(name, library->cards, std::stoll(device));
    try_kernels(ggml_backend_reg_dev_get(library->registry, index));
    report(kComputedLine);
    return 0;
  } catch (const std::exception& error) {
    report(kErrorLine, error.what());
    return 1;
  }
}

}  // namespace
}  // namespace reprise::ggml

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: ggml-probe cuda|metal|vulkan FOLDER DEVICE\n";
    return 2;
  }
  std::_Exit(reprise::ggml::probe(argv[1], argv[2], argv[3]));  // Drivers can be slow to shut down.
}
