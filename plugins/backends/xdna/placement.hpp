// Which products go to the NPU, on which kernel, and whose weights stay there. It reads no weights.
//
// A model has one kernel, and its matrices are cut and padded to that shape: changing between two
// hardware contexts is reported to cost as much as six launches.
#pragma once

#include <reprise/delegate.hpp>
#include <string>
#include <vector>

#include "kernel_files.hpp"
#include "settings.hpp"

namespace reprise::xdna {

/// A matrix, as so many of a kernel's B.
struct Tiling {
  Tiling(const sdk::Tensor& matrix, const Shape& kernel)
      : inputs(matrix.columns()),
        outputs(matrix.rows()),
        input_tiles((inputs + kernel.inputs - 1) / kernel.inputs),
        output_tiles((outputs + kernel.outputs - 1) / kernel.outputs) {}

  std::size_t tiles() const { return input_tiles * output_tiles; }

  std::size_t inputs;
  std::size_t outputs;
  std::size_t input_tiles;
  std::size_t output_tiles;
};

struct Placement {
  KernelFile kernel;
  sdk::Share share;
  std::vector<bool> cached;  ///< For each offer.
  std::string summary;       ///< What applied, and why.
};

Placement place(std::span<const sdk::Offer> offers, const Settings& settings);

}  // namespace reprise::xdna
