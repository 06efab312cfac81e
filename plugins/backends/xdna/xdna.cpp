#include <cstdlib>

#include "products.hpp"

namespace reprise::xdna {
namespace {

class Xdna : public sdk::Delegate {
  sdk::Manifest manifest() const override {
    const char* kernels = std::getenv("HOME") != nullptr ? "~/.cache/reprise/xdna" : "";
    return {
        "xdna",
        REPRISE_VERSION,
        "Matrix products on an AMD Ryzen AI NPU, through XRT",
        {{"kernels", REPRISE_OPTION_PATH, kernels, "The folder of kernel files"},
         {"device", REPRISE_OPTION_INTEGER, "0", "The NPU's number", {}, 0, 63},
         {"launch_work",
          REPRISE_OPTION_INTEGER,
          "100000000",
          "A product with fewer multiply-adds than this for each launch stays on the CPU",
          {},
          1,
          1e12},
         {"force", REPRISE_OPTION_BOOLEAN, "false", "Send every product to the NPU, however small"},
         {"cache",
          REPRISE_OPTION_STRING,
          "auto",
          "Keep packed weights on the NPU; \"auto\" does for layers from cache_floor up",
          {"auto", "on", "off"}},
         {"cache_floor", REPRISE_OPTION_SIZE, "0",
          "The least that a cached layer's weights would take as floats"},
         {"driver", REPRISE_OPTION_PATH, "",
          "The library that calls XRT; empty for the one beside the plugin"}}};
  }

  /// Never chosen by "auto": it gives up exactness for a gain that has not been measured.
  sdk::Verdict probe(sdk::Host host) const override {
    const Settings settings(host);
    const std::lock_guard lock(driver_mutex());
    const std::string name = Device(settings.driver, settings.device).name();
    find_kernels(settings.kernels);
    return {name, -1};
  }

  sdk::Share plan(sdk::Host host, std::span<const sdk::Offer> offers) const override {
    return place(offers, Settings(host)).share;
  }

  std::unique_ptr<sdk::Ops> load(sdk::Host host,
                                 std::span<const sdk::Offer> offers) const override {
    return std::make_unique<Products>(host, offers);
  }
};

}  // namespace
}  // namespace reprise::xdna

REPRISE_PLUGIN(reprise::xdna::Xdna)
