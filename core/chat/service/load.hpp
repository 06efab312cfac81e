// From settings to a Service: find the model, choose its plugins, plan the memory, read the
// weights.
#pragma once

#include <memory>
#include <string>

#include "core/chat/service/service.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

/// Makes the configured model ready for requests, and first finds or downloads it unless it is
/// `located`. `runtime` must outlive the result. Throws Error.
std::unique_ptr<Service> load_service(Runtime& runtime, const LocatedModel* located = nullptr);

/// Loads `located` as the one model of `runtime`, into a share of a server's memory. Throws Error.
std::unique_ptr<Service> load_tenant(Runtime& runtime, const LocatedModel& located,
                                     const Tenancy& tenancy);

/// What a model would take, kept without its files or its tokenizer.
struct ServiceSurvey {
  /// Those of the model and its plugins. Their scratch is exact for each of `contexts`.
  MemoryNeeds needs;
  /// Ascending: model.context if that is given, and else eight to each doubling, up to the trained.
  std::vector<std::uint32_t> contexts;
  bool takes_pictures = false;
};

/// Reads no weight, and opens no tier. Throws Error.
ServiceSurvey survey_service(Runtime& runtime, const LocatedModel& located);

struct ServicePlan {
  std::string name;
  ChatTemplates templates;
  ServiceMemory memory;
};

/// Goes as far as load_service does before it reads a weight, and changes no tier. Throws Error.
ServicePlan plan_service(Runtime& runtime);

}  // namespace reprise
