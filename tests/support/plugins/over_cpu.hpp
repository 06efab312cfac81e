// For a test's backend that is the cpu plugin, but for a few functions and options.
#pragma once

#include <dlfcn.h>
#include <reprise/backend.h>

#include <initializer_list>
#include <string_view>
#include <vector>

namespace reprise::test {

/// cpu's own functions, once `over_cpu` has been called.
inline const reprise_backend* cpu_table = nullptr;

/// Returns the plugin in the file CPU_PLUGIN under another name, with more options and with what
/// `change` makes of its table; or null. Every call must have the same arguments.
inline const reprise_plugin* over_cpu(const char* name,
                                      std::initializer_list<const reprise_option*> more,
                                      void (*change)(reprise_backend& table)) {
  static reprise_plugin descriptor;
  static reprise_backend table;
  static std::vector<const reprise_option*> options;
  if (cpu_table != nullptr) return &descriptor;
  void* library = dlopen(CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  const reprise_plugin& cpu =
      *reinterpret_cast<decltype(&reprise_plugin_entry)>(dlsym(library, REPRISE_ENTRY_SYMBOL))();
  cpu_table =
      static_cast<const reprise_backend*>(cpu.find_interface(&cpu, REPRISE_BACKEND_INTERFACE));
  table = *cpu_table;
  change(table);
  options.assign(cpu.options, cpu.options + cpu.option_count);
  options.insert(options.end(), more);
  descriptor = cpu;
  descriptor.name = name;
  descriptor.options = options.data();
  descriptor.option_count = options.size();
  descriptor.find_interface = [](const reprise_plugin* /*plugin*/, const char* id) -> const void* {
    return std::string_view(id) == REPRISE_BACKEND_INTERFACE ? &table : nullptr;
  };
  return &descriptor;
}

}  // namespace reprise::test
