#include "core/cli/reports.hpp"

#include <fmt/format.h>
#include <reprise/tokenizer.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/chat/service/model_files.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

constexpr std::array kOptionTypes = {"boolean", "integer",      "number", "string",
                                     "size",    "size or auto", "path",   "secret"};

void print_line(std::string_view line) { fmt::print("{}\n", printable(line)); }
void print_json(const Json& value) { fmt::print("{}\n", dump_json(value, 2)); }

Json json_of(const SettingValue& value) {
  return std::visit(
      []<class Type>(const Type& held) {
        if constexpr (std::is_same_v<Type, std::monostate>) {
          return Json();
        } else {
          return Json(held);
        }
      },
      value);
}

std::vector<std::string> architectures_of(const LoadedPlugin& plugin) {
  const auto* family = static_cast<const reprise_family*>(plugin.table(REPRISE_FAMILY_INTERFACE));
  return list_strings(family != nullptr ? family->architectures : nullptr);
}

Json describe(const LoadedPlugin::Option& option) {
  const reprise_option& declared = *option.declared;
  Json described = {{"name", declared.name},
                    {"type", kOptionTypes.at(declared.type)},
                    {"default", declared.default_value},
                    {"value", json_of(option.setting.value)},
                    {"help", declared.help}};
  if (declared.choices != nullptr) described["choices"] = list_strings(declared.choices);
  if (declared.minimum != declared.maximum) {
    described["minimum"] = declared.minimum;
    described["maximum"] = declared.maximum;
  }
  return described;
}

Json describe(LoadedPlugin& plugin) {
  Json options = Json::array();
  for (const LoadedPlugin::Option& option : plugin.options()) options.push_back(describe(option));
  return {{"name", plugin.name()},
          {"version", plugin.descriptor().version},
          {"summary", plugin.descriptor().summary},
          {"file", plugin.file().string()},
          {"interfaces", known_interfaces(plugin.descriptor())},
          {"architectures", architectures_of(plugin)},
          {"usable", plugin.verdict().usable},
          {"absent", plugin.verdict().absent},
          {"priority", plugin.verdict().priority},
          {"detail", plugin.verdict().detail},
          {"options", options}};
}

std::string allowed_values(const reprise_option& option) {
  if (option.choices != nullptr) return join(list_strings(option.choices), " | ");
  const char* type = kOptionTypes.at(option.type);
  if (option.minimum == option.maximum) return type;
  return fmt::format("{}, {} to {}", type, option.minimum, option.maximum);
}

void print(LoadedPlugin& plugin) {
  const reprise_plugin& descriptor = plugin.descriptor();
  const LoadedPlugin::Verdict& verdict = plugin.verdict();
  const std::vector<std::string> interfaces = known_interfaces(descriptor);
  const std::vector<std::string> architectures = architectures_of(plugin);
  print_line(fmt::format("{} {}: {}", descriptor.name, descriptor.version, descriptor.summary));
  print_line("  file     " + plugin.file().string());
  print_line("  offers   " +
             (interfaces.empty() ? "nothing that this release knows" : join(interfaces)) +
             (architectures.empty() ? "" : " (" + join(architectures) + ")"));
  print_line(fmt::format("  probe    {}{}{}", verdict.usable ? "usable" : "NOT USABLE",
                         verdict.detail.empty() ? "" : ": ", verdict.detail));
  for (const LoadedPlugin::Option& option : plugin.options()) {
    print_line(fmt::format("  option   {} = {}  ({})", option.setting.key, option.setting.shown,
                           allowed_values(*option.declared)));
    print_line(fmt::format("             {}", option.declared->help));
  }
  print_line("");
}

/// Which family or tokenizer is in use is not known without the model, so any may be.
std::set<std::string> planned_plugins(const Runtime& runtime) {
  std::set<std::string> names;
  for (const ModelConfig& model : runtime.models) {
    const Settings& use = model.settings;
    names.insert({use.backend, use.policy, use.drafter, use.compressor});
    for (const std::string& name : split_pair(use.kv, '/', "off")) names.insert(name);
    names.insert(use.tiers.begin(), use.tiers.end());
  }
  for (const LoadedPlugin* plugin : runtime.plugins.all()) {
    if ((plugin->table(REPRISE_FAMILY_INTERFACE) != nullptr ||
         plugin->table(REPRISE_TOKENIZER_INTERFACE) != nullptr) &&
        plugin->table(REPRISE_BACKEND_INTERFACE) == nullptr) {
      names.insert(plugin->name());
    }
  }
  return names;
}

}  // namespace

void report_config(Runtime& runtime, bool json) {
  try {
    runtime.plugins.backend(runtime.settings.backend);
  } catch (const Error& error) {
    log::warning(error.what());
  }
  runtime.plugins.warn_of_unused_options(planned_plugins(runtime));

  Json all = Json::object();
  for (const Setting& setting : runtime.effective) {
    all[setting.key] = {{"value", json_of(setting.value)}, {"origin", setting.origin}};
    if (!json)
      print_line(fmt::format("{:<38}  # {}", setting.key + " = " + setting.shown, setting.origin));
  }
  if (json) print_json(all);
}

void report_plugins(Runtime& runtime, bool json) {
  if (!json) {
    if (runtime.plugins.all().empty()) print_line("No plugin was found.");
    for (LoadedPlugin* plugin : runtime.plugins.all()) print(*plugin);
    for (const auto& [file, reason] : runtime.plugins.skipped()) {
      print_line(fmt::format("skipped {}: {}", file.string(), reason));
    }
    return;
  }
  Json report = {{"plugins", Json::array()}, {"skipped", Json::array()}};
  for (LoadedPlugin* plugin : runtime.plugins.all()) report["plugins"].push_back(describe(*plugin));
  for (const auto& [file, reason] : runtime.plugins.skipped()) {
    report["skipped"].push_back({{"file", file.string()}, {"reason", reason}});
  }
  print_json(report);
}

void report_pull(Runtime& runtime, bool json) {
  Json all = Json::array();
  for (const ModelConfig& config : runtime.models) {
    Runtime own = runtime.only(config);
    const LocatedModel model = pull_served_model(own);
    all.push_back({{"name", model.name}, {"path", model.path.string()}});
    if (!json) print_line(model.path.string());
  }
  if (json) print_json(all.size() == 1 ? all[0] : all);
}

}  // namespace reprise
