#include <algorithm>

#include "stage.hpp"

namespace reprise::cpu {
namespace {

struct BoundProduct {
  Matrix matrix;
  Product kernel;
  std::vector<float> bias;
  const std::byte* input;
  FloatRows output;
};

/// A run of one matrix's panels. A task is one of these for one tile of tokens.
struct Chunk {
  std::size_t product;
  std::size_t first_panel;
  std::size_t panels;
};

class ProductStage {
 public:
  ProductStage(const Bindings& bindings, const StagePlan& plan) : workers_(&bindings.workers) {
    std::size_t bytes_left = 0;
    for (const Instruction& instruction : plan.instructions) {
      const sdk::Node& node = bindings.node(instruction);
      const Matrix& matrix = bindings.weights.matrix(node);
      std::vector<float> bias;
      if (node.weights.size() > 1) {
        bias = node.weights[1].floats();
        bias.resize(matrix.panels() * kPanelRows);
      }
      products_.push_back({matrix, bindings.kernels.product(matrix.type()), std::move(bias),
                           bindings.bytes(instruction.inputs[0]),
                           bindings.floats(instruction.output)});
      bytes_left += matrix.bytes();
    }
    cut_into_chunks(bytes_left);
  }

  void operator()(std::span<const Row> rows) const {
    // A chunk's tiles are neighbours, so its weights come from memory once.
    const std::size_t tiles = divide_up(rows.size(), kTileTokens);
    workers_->for_each(chunks_.size() * tiles, [&](std::size_t task, std::size_t) {
      const std::size_t first_row = task % tiles * kTileTokens;
      multiply(chunks_[task / tiles], first_row, std::min(kTileTokens, rows.size() - first_row));
    });
  }

 private:
  /// Chunks shrink towards the end, where a thread that runs out of work would wait.
  void cut_into_chunks(std::size_t bytes_left) {
    for (std::size_t product = 0; product < products_.size(); ++product) {
      const Matrix& matrix = products_[product].matrix;
      for (std::size_t first = 0; first < matrix.panels();) {
        const std::size_t bytes = std::min(kTaskBytes, bytes_left / (2 * workers_->count()));
        const std::size_t panels =
            std::clamp<std::size_t>(bytes / matrix.panel_bytes(), 1, matrix.panels() - first);
        chunks_.push_back({product, first, panels});
        first += panels;
        bytes_left -= panels * matrix.panel_bytes();
      }
    }
  }

  void multiply(const Chunk& chunk, std::size_t first_row, std::size_t rows) const {
    const auto& [matrix, kernel, bias, input, output] = products_[chunk.product];
    const std::size_t column = chunk.first_panel * kPanelRows;
    ProductJob job{matrix.panel(chunk.first_panel),
                   chunk.panels,
                   matrix.blocks(),
                   input + first_row * matrix.blocks() * kernel.encoding->block_bytes,
                   rows,
                   bias.empty() ? nullptr : bias.data() + column};
    for (std::size_t t = 0; t < rows; ++t) job.outputs[t] = output[first_row + t] + column;
    kernel.multiply(job);
  }

  const Workers* workers_;
  std::vector<BoundProduct> products_;
  std::vector<Chunk> chunks_;
};

}  // namespace

Stage make_product_stage(const Bindings& bindings, const StagePlan& plan) {
  return ProductStage(bindings, plan);
}

}  // namespace reprise::cpu
