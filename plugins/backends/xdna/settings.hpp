#pragma once

#include <cstdint>
#include <reprise/plugin.hpp>
#include <string>

namespace reprise::xdna {

/// The plugin's options.
struct Settings {
  explicit Settings(sdk::Host host)
      : driver(host.option("driver")),
        device(static_cast<std::uint32_t>(host.integer_option("device"))),
        kernels(host.option("kernels")),
        force(host.option("force") == "true"),
        launch_work(host.integer_option("launch_work")),
        cache(host.option("cache")),
        cache_floor(host.integer_option("cache_floor")) {
    if (cache != "auto" && cache_floor > 0) {
      throw sdk::Failure("plugin.xdna.cache_floor has no effect while plugin.xdna.cache is " +
                         cache + "; remove one of the two");
    }
  }

  std::string driver;
  std::uint32_t device;
  std::string kernels;
  bool force;
  std::uint64_t launch_work;
  std::string cache;
  std::uint64_t cache_floor;
};

}  // namespace reprise::xdna
