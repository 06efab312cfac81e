// ggml-probe NAME FOLDER DEVICE: for survey.cpp, lists the cards of ggml's backend NAME, and then
// computes on the one that DEVICE chooses.
#include <array>
#include <cstdlib>
#include <iostream>
#include <reprise/error.hpp>

#include "library.hpp"
#include "survey.hpp"

namespace reprise::ggml {
namespace {

/// At once, since the driver may end the process. Its own lines may lack their end.
void report(std::string_view start, const std::string& rest = "") {
  std::cout << '\n' << start << rest << '\n' << std::flush;
}

/// A driver lists its cards even if it cannot load ggml's kernels, or they are for other cards.
/// That shows only at the first launch, where ggml ends the process.
void try_kernel(ggml_backend_dev_t device) {
  const Owned<ggml_backend> backend(ggml_backend_dev_init(device, nullptr));
  if (!backend) throw sdk::Failure("it does not start");
  const Owned<ggml_context> context(ggml_init(
      {2 * ggml_tensor_overhead() + ggml_graph_overhead_custom(2, false), nullptr, true}));
  std::array<float, 4> values = {1, -2, 3, 0.5};
  ggml_tensor* given = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, values.size(), 1);
  ggml_tensor* result = ggml_scale(context.get(), given, 2);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 2, false);
  ggml_build_forward_expand(graph, result);
  const Owned<ggml_backend_buffer> buffer(ggml_backend_alloc_ctx_tensors_from_buft(
      context.get(), ggml_backend_dev_buffer_type(device)));
  if (!buffer) throw sdk::Failure("it has no free memory");
  ggml_backend_tensor_set(given, values.data(), 0, sizeof values);
  const ggml_status status = ggml_backend_graph_compute(backend.get(), graph);
  ggml_backend_tensor_get(result, values.data(), 0, sizeof values);
  if (status != GGML_STATUS_SUCCESS || values != std::array<float, 4>{2, -4, 6, 1}) {
    throw sdk::Failure("its result is wrong");
  }
}

int probe(const std::string& name, const std::string& folder, const std::string& device) {
  std::string_view failure = kMissingLine;
  try {
    set_message_sink(
        [](bool is_error, const std::string& line) { report(is_error ? kErrorLine : "", line); });
    open_library("cpu", folder);
    const Library& library = open_library(name, folder);
    for (const Card& card : library.cards) {
      report(kCardLine, std::to_string(card.total_bytes) + ' ' + std::to_string(card.free_bytes) +
                            (card.integrated ? " 1 " : " 0 ") + card.name);
    }
    report(kListedLine);
    failure = kErrorLine;
    const std::size_t index = choose_card(name, library.cards, std::stoll(device));
    try_kernel(ggml_backend_reg_dev_get(library.registry, index));
    report(kComputedLine);
    return 0;
  } catch (const std::exception& error) {
    report(failure, error.what());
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
