// The dense-tail cache: packed weights that stay on the device while any model uses them.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "packing.hpp"

namespace reprise::xdna {

using PackedMatrix = std::vector<Strip>;

/// It outlives what it has given out. Callers hold driver_mutex().
class TailCache {
 public:
  TailCache(Device device, const KernelFile& file) : kernel_(std::move(device), file) {}

  /// The one that models share if they have the same device and kernel.
  static std::shared_ptr<TailCache> open(const Settings& settings, const KernelFile& file);

  const Kernel& kernel() const { return kernel_; }
  /// Packs the offer's matrix, unless one of the same content is here. Its name plays no part.
  std::shared_ptr<const PackedMatrix> get(const sdk::Offer& offer, Counts& counts);

 private:
  using Digest = std::pair<std::uint64_t, std::uint64_t>;
  static Digest digest_of(const sdk::Tensor& matrix);

  Kernel kernel_;
  std::map<Digest, std::weak_ptr<const PackedMatrix>> matrices_;
};

}  // namespace reprise::xdna
