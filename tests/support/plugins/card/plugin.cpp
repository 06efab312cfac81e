// The cpu backend, claiming to run on a device of a given size.
#include <dlfcn.h>
#include <reprise/backend.h>

#include <reprise/plugin.hpp>

namespace {
namespace sdk = reprise::sdk;

constexpr reprise_option kMemory{sizeof kMemory, "memory", REPRISE_OPTION_SIZE, "24G",
                                 "What the device has available"};
constexpr reprise_option kUnified{sizeof kUnified, "unified", REPRISE_OPTION_BOOLEAN, "false",
                                  "Whether that is the host's memory too"};
constexpr reprise_option kDriver{sizeof kDriver, "driver", REPRISE_OPTION_SIZE, "0",
                                 "What its driver takes of the host's memory"};

reprise_status describe_device(const reprise_backend* /*backend*/, const reprise_host* host,
                               reprise_device* device, reprise_error* error) {
  return sdk::guarded(error, [&] {
    const sdk::Host options(host);
    device->available_bytes = options.integer_option("memory");
    device->total_bytes = device->available_bytes / 3 * 4;
    device->host_bytes = options.integer_option("driver");
    device->unified = options.option("unified") == "true" ? 1 : 0;
  });
}

struct Card {
  explicit Card(const reprise_plugin& cpu)
      : descriptor(cpu),
        table(*static_cast<const reprise_backend*>(
            cpu.find_interface(&cpu, REPRISE_BACKEND_INTERFACE))),
        options(cpu.options, cpu.options + cpu.option_count) {
    table.device = describe_device;
    options.insert(options.end(), {&kMemory, &kUnified, &kDriver});
    descriptor.name = "card";
    descriptor.options = options.data();
    descriptor.option_count = options.size();
  }

  reprise_plugin descriptor;
  reprise_backend table;
  std::vector<const reprise_option*> options;
};

}  // namespace

extern "C" const reprise_plugin* reprise_plugin_entry(void) {
  void* library = dlopen(CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  static Card card(
      *reinterpret_cast<decltype(&reprise_plugin_entry)>(dlsym(library, REPRISE_ENTRY_SYMBOL))());
  card.descriptor.find_interface = [](const reprise_plugin* /*plugin*/,
                                      const char* id) -> const void* {
    return std::string_view(id) == REPRISE_BACKEND_INTERFACE ? &card.table : nullptr;
  };
  return &card.descriptor;
}
