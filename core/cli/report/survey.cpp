#include "core/cli/report/survey.hpp"

#include <fmt/format.h>
#include <reprise/delegate.h>

#include "core/engine/model/load_model.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::report {
namespace {

std::string standing_of(LoadedPlugin& plugin, bool is_automatic) {
  const LoadedPlugin::Verdict& verdict = plugin.verdict();
  if (!verdict.usable) return verdict.absent ? "no such device" : "cannot run here";
  if (!is_automatic) return "can run";
  if (verdict.priority < 0) return "can run, but only when it is named";
  return fmt::format("can run, with priority {}", verdict.priority);
}

}  // namespace

void survey(Runtime& runtime, const Notify& notify) {
  const std::string& asked = runtime.settings.backend;
  const bool is_automatic = asked == "auto";
  for (LoadedPlugin* plugin : runtime.plugins.all()) {
    const bool is_backend = plugin->table(REPRISE_BACKEND_INTERFACE) != nullptr ||
                            plugin->table(REPRISE_DELEGATE_INTERFACE) != nullptr;
    if (!is_backend || (!is_automatic && plugin->name() != asked)) continue;
    notify({Note::Kind::doing, {"probing " + plugin->name()}});
    notify({Note::Kind::backend,
            {plugin->name(), plugin->descriptor().version, standing_of(*plugin, is_automatic),
             plugin->verdict().detail}});
  }
  notify({Note::Kind::doing, {"starting the backend"}});
  const auto backend = runtime.plugins.backend(asked);
  notify({Note::Kind::fact,
          {"Backend", backend.name + (is_automatic ? ", which has the highest priority" : "")}});
  if (const auto device = memory_of(backend).device) {
    notify({Note::Kind::fact,
            {"Device memory", fmt::format("{} to use{}", format_size(device->limit),
                                          device->shares_host ? ", shared with the host" : "")}});
  }
  notify({Note::Kind::chosen, {backend.name}});
}

}  // namespace reprise::report
