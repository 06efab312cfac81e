#include "products.hpp"

#include <algorithm>

namespace reprise::xdna {
namespace {

/// Raise this with any change to the results.
constexpr int kNumericsRevision = 1;

/// A scale is for a row of a kernel's tile, which may be a whole row of the input.
constexpr sdk::Arithmetic kArithmetic{.float_products = REPRISE_PRECISION_INT8,
                                      .quantized_products = REPRISE_PRECISION_INT8,
                                      .sums = REPRISE_PRECISION_F32,
                                      .rows = REPRISE_PRECISION_F32};

}  // namespace

Products::Products(sdk::Host host, std::span<const sdk::Offer> offers) : host_(host) {
  const Settings settings(host);
  const Placement placement = place(offers, settings);
  const std::lock_guard lock(driver_mutex());
  Held held{TailCache::open(settings, placement.kernel)};
  for (std::size_t i = 0; i < offers.size(); ++i) {
    if (placement.share.least_rows[i] == 0) continue;
    const std::vector<sdk::Tensor>& weights = offers[i].node.weights;
    held.products.emplace(
        i, Product{{weights[0], placement.kernel.shape},
                   offers[i].read_matrix,
                   weights.size() > 1 ? weights[1].floats() : std::vector<float>(weights[0].rows()),
                   placement.cached[i] ? held.cache->get(offers[i], counts_) : nullptr});
  }
  traits_ = {
      true, "xdna/" + std::to_string(kNumericsRevision) + '/' + placement.kernel.shape.name(),
      std::to_string(held.products.size()) + " products on " + held.cache->kernel().device_name(),
      kArithmetic};
  host.log(held.products.empty() ? REPRISE_LOG_WARNING : REPRISE_LOG_INFO,
           placement.summary + (held.products.empty() ? "; see plugin.xdna.force" : ""));
  held_ = std::make_unique<Held>(std::move(held));
}

Products::~Products() {
  host_.log(REPRISE_LOG_INFO, std::to_string(counts_.launches) + " launches, " +
                                  std::to_string(counts_.uploads) + " uploads of weights, " +
                                  std::to_string(counts_.dequantizations) + " dequantizations");
  const std::lock_guard lock(driver_mutex());
  held_.reset();
}

void Products::run(const reprise_op_call& call) {
  const std::lock_guard lock(driver_mutex());
  const auto& [tiling, read, bias, cached] = held_->products.at(call.offer);
  const Kernel& kernel = held_->cache->kernel();
  for (std::size_t row = 0; row < call.rows; ++row) {
    std::ranges::copy(bias, call.output + row * call.output_stride);
  }
  for (std::size_t out = 0; out < tiling.output_tiles; ++out) {
    if (!cached) pack_strip(kernel, tiling, read, out, held_->passing, counts_);
    const Strip& strip = cached ? (*cached)[out] : held_->passing;
    for (std::size_t in = 0; in < tiling.input_tiles; ++in) {
      add_tile(call, tiling, strip[in], in * kernel.shape().inputs, out * kernel.shape().outputs);
    }
  }
}

void Products::add_tile(const reprise_op_call& call, const Tiling& tiling, const Tile& tile,
                        std::size_t first_input, std::size_t first_output) {
  const Kernel& kernel = held_->cache->kernel();
  const Shape& shape = kernel.shape();
  const std::size_t inputs = std::min(shape.inputs, tiling.inputs - first_input);
  const std::size_t outputs = std::min(shape.outputs, tiling.outputs - first_output);
  std::vector<float> scratch(shape.inputs);
  for (std::size_t first = 0; first < call.rows; first += shape.tokens) {
    const std::size_t rows = std::min<std::size_t>(shape.tokens, call.rows - first);
    // The usual case has one A for all of a matrix's strips.
    if (first_output == 0 || tiling.input_tiles > 1 || call.rows > shape.tokens) {
      row_scales_.resize(rows);
      for (std::size_t row = 0; row < rows; ++row) {
        const float* x = call.inputs[0] + (first + row) * call.input_strides[0] + first_input;
        row_scales_[row] = quantize({x, inputs}, scratch, &kernel.a()[row * shape.inputs], 1);
      }
      kernel.upload_a();
    }
    const auto sums = kernel.multiply(tile.codes);
    ++counts_.launches;
    for (std::size_t row = 0; row < rows; ++row) {
      float* y = call.output + (first + row) * call.output_stride + first_output;
      for (std::size_t i = 0; i < outputs; ++i) {
        y[i] +=
            static_cast<float>(sums[row * shape.outputs + i]) * row_scales_[row] * tile.scales[i];
      }
    }
  }
}

}  // namespace reprise::xdna
