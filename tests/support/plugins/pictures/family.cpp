// The family at REPRISE_TEST_SOUND, with its graphs altered as this plugin's options say.
#include <dlfcn.h>

#include <cstdlib>
#include <reprise/family.hpp>

namespace {
namespace sdk = reprise::sdk;

/// Gives the sound family its own defaults for options.
class SoundFamily {
 public:
  SoundFamily() {
    void* library = dlopen(std::getenv("REPRISE_TEST_SOUND"), RTLD_NOW);
    plugin_ =
        reinterpret_cast<decltype(&reprise_plugin_entry)>(dlsym(library, REPRISE_ENTRY_SYMBOL))();
    table = static_cast<const reprise_family*>(
        plugin_->find_interface(plugin_, REPRISE_FAMILY_INTERFACE));
  }

  const reprise_family* table = nullptr;
  const reprise_host host{sizeof host, this, find_interface};

 private:
  static const void* find_interface(const reprise_host* /*host*/, const char* id) {
    static const reprise_options options{sizeof options, default_of};
    return std::string_view(id) == REPRISE_OPTIONS_INTERFACE ? &options : nullptr;
  }
  static const char* default_of(const reprise_host* host, const char* name) {
    const reprise_plugin& plugin = *static_cast<const SoundFamily*>(host->context)->plugin_;
    for (const reprise_option* option : std::span(plugin.options, plugin.option_count)) {
      if (std::string_view(option->name) == name) return option->default_value;
    }
    return nullptr;
  }

  const reprise_plugin* plugin_ = nullptr;
};

class Altered : public sdk::Plugin {
 public:
  sdk::Manifest manifest() const override {
    return {"altered",
            "1",
            "Another family, altered",
            {{"rope_axes", REPRISE_OPTION_BOOLEAN, "true", "Whether the text keeps M-RoPE"},
             {"processor", REPRISE_OPTION_STRING, "", "Empty for a graph that ends before it"}}};
  }

  const void* find_interface(std::string_view id) const override {
    return id == REPRISE_FAMILY_INTERFACE ? &table_ : nullptr;
  }

 private:
  struct Described {
    std::unique_ptr<const reprise_graph, void (*)(const reprise_graph*)> sound;
    std::unique_ptr<sdk::ExportedGraph> altered = {};
    reprise_graph view = {};
  };

  static reprise_status describe_part(const reprise_family* family, const reprise_host* given,
                                      const reprise_checkpoint* checkpoint, const char* part,
                                      const reprise_graph** result, reprise_error* error) {
    return sdk::guarded(error, [&] {
      const SoundFamily& sound = static_cast<const Altered*>(family->context)->sound_;
      const reprise_graph* view = nullptr;
      if (part == nullptr) {
        sdk::checked(sound.table->describe, sound.table, &sound.host, checkpoint, &view);
      } else {
        sdk::checked(sound.table->describe_part, sound.table, &sound.host, checkpoint, part, &view);
      }
      const sdk::Host host(given);
      sdk::Graph graph = sdk::import_graph(*view);
      if (part == nullptr && host.option("rope_axes") == "false") {
        for (sdk::Node& node : graph.nodes) node.attributes.erase("axes");
      }
      const bool names_one = !host.option("processor").empty();
      graph.image_processor = names_one ? host.option("processor") : "beyond its size";
      auto* described = new Described{{view, sound.table->release}};
      described->altered = std::make_unique<sdk::ExportedGraph>(std::move(graph));
      described->view = *described->altered->get();
      described->view.context = described;
      if (!names_one) described->view.size = offsetof(reprise_graph, image_processor);
      *result = &described->view;
    });
  }

  static reprise_status describe(const reprise_family* family, const reprise_host* host,
                                 const reprise_checkpoint* checkpoint, const reprise_graph** result,
                                 reprise_error* error) {
    return describe_part(family, host, checkpoint, nullptr, result, error);
  }

  static void release(const reprise_graph* graph) {
    delete static_cast<Described*>(graph->context);
  }

  SoundFamily sound_;
  reprise_family table_{sizeof table_, this,    sound_.table->architectures,
                        describe,      release, describe_part};
};

}  // namespace

REPRISE_PLUGIN(Altered)
