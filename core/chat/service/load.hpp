// From settings to a Service: find the model, choose its plugins, plan the memory, read the
// weights.
#pragma once

#include <memory>
#include <string>

#include "core/chat/service/service.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// Finds or downloads the configured model and makes it ready for requests. `runtime` must outlive
/// the result. Throws Error.
std::unique_ptr<Service> load_service(Runtime& runtime);

struct ServicePlan {
  std::string name;
  ChatTemplates templates;
  ServiceMemory memory;
};

/// Goes as far as load_service does before it reads a weight, and changes no tier. Throws Error.
ServicePlan plan_service(Runtime& runtime);

}  // namespace reprise
