#pragma once

#include <memory>

#include "core/engine/store/open.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise::test {

/// The plugin that a server loads unless `use.policy` names another.
struct DefaultPolicy {
  PluginRegistry plugins{{install_folder() / "lib/reprise/plugins"}, {}};
  std::unique_ptr<sdk::Rules> rules = open_policy(plugins, "density");
};

}  // namespace reprise::test
