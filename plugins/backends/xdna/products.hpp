#pragma once

#include <map>
#include <memory>

#include "tail_cache.hpp"

namespace reprise::xdna {

/// One model's products on the NPU. It logs its placement when loaded, and its counts at the end.
class Products : public sdk::Ops {
 public:
  Products(sdk::Host host, std::span<const sdk::Offer> offers);
  ~Products() override;

  const sdk::Traits& traits() const override { return traits_; }
  void run(const reprise_op_call& call) override;

 private:
  struct Product {
    Tiling tiling;
    MatrixReader read;
    std::vector<float> bias;
    std::shared_ptr<const PackedMatrix> cached;  ///< Null if it is packed anew for each call.
  };
  /// All that touches the driver, so that it can end under the lock.
  struct Held {
    std::shared_ptr<TailCache> cache;
    std::map<std::size_t, Product> products = {};
    Strip passing = {};
  };

  void add_tile(const reprise_op_call& call, const Tiling& tiling, const Tile& tile,
                std::size_t first_input, std::size_t first_output);

  sdk::Host host_;
  sdk::Traits traits_;
  Counts counts_;
  std::vector<float> row_scales_;  ///< Of the A that was uploaded last.
  std::unique_ptr<Held> held_;
};

}  // namespace reprise::xdna
