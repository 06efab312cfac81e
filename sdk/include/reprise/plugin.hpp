// A plugin as an ordinary class: derive from an interface's base, then write REPRISE_PLUGIN(Class).
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "plugin.h"

namespace reprise::sdk {

/// The host's services. Cheap to copy, and valid until the process ends.
class Host {
 public:
  explicit Host(const reprise_host* host) : host_(host) {}

  /// The value of an option that the manifest declares.
  std::string option(const char* name) const {
    const auto get = functions<reprise_options>(REPRISE_OPTIONS_INTERFACE).get;
    const char* value = get != nullptr ? get(host_, name) : nullptr;
    if (value == nullptr) throw Failure(std::string("the manifest declares no option ") + name);
    return value;
  }
  std::int64_t integer_option(const char* name) const { return std::stoll(option(name)); }
  /// In bytes; empty for "auto".
  std::optional<std::uint64_t> size_option(const char* name) const {
    const std::string value = option(name);
    if (value == "auto") return {};
    return std::stoull(value);
  }

  void log(std::int32_t level, const std::string& line) const {
    if (const auto write = functions<reprise_log>(REPRISE_LOG_INTERFACE).write) {
      write(host_, level, line.c_str());
    }
  }

  /// The host's table for an interface id, or null. It may be shorter than `Table`.
  template <class Table>
  const Table* find(const char* id) const {
    return static_cast<const Table*>(read_sized(host_).find_interface(host_, id));
  }
  const reprise_host* get() const { return host_; }

 private:
  template <class Table>
  Table functions(const char* id) const {
    const auto* table = find<Table>(id);
    return table != nullptr ? read_sized(table) : Table{};
  }

  const reprise_host* host_;
};

/// See reprise_option. The strings are literals.
struct Option {
  const char* name;
  std::int32_t type;
  const char* default_value;
  const char* help;
  std::vector<const char*> choices = {};
  double minimum = 0;
  double maximum = 0;
};

struct Manifest {
  const char* name;
  const char* version;
  const char* summary;
  std::vector<Option> options = {};
};

/// See reprise_verdict.
struct Verdict {
  std::string detail;
  std::int32_t priority = 0;
};

/// What a probe throws if the machine has no such device at all; see reprise_verdict::absent.
class Absent : public Failure {
 public:
  using Failure::Failure;
};

class Plugin {
 public:
  Plugin() = default;
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  virtual ~Plugin() = default;

  virtual Manifest manifest() const = 0;
  /// Throws, with the reason and the way out, if the plugin cannot run here.
  virtual Verdict probe(Host /*host*/) const { return {}; }
  /// The C table for an interface id, or null. Each interface's base class provides it.
  virtual const void* find_interface(std::string_view id) const = 0;
};

/// The C descriptor of a Plugin, which must outlive it.
class Descriptor {
 public:
  explicit Descriptor(Plugin& plugin) : manifest_(plugin.manifest()) {
    for (Option& option : manifest_.options) {
      if (!option.choices.empty()) option.choices.push_back(nullptr);
      options_.push_back({sizeof(reprise_option), option.name, option.type, option.default_value,
                          option.help, option.choices.empty() ? nullptr : option.choices.data(),
                          option.minimum, option.maximum});
      option_list_.push_back(&options_.back());
    }
    descriptor_ = {sizeof(reprise_plugin), REPRISE_ABI,       manifest_.name,
                   manifest_.version,      manifest_.summary, option_list_.data(),
                   options_.size(),        &plugin,           probe,
                   find_interface};
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  const reprise_plugin* get() const { return &descriptor_; }

 private:
  static void probe(const reprise_plugin* plugin, const reprise_host* host,
                    reprise_verdict* verdict) {
    update_sized(verdict, [&](reprise_verdict& answer) {
      auto error = sized<reprise_error>();
      const reprise_status status = guarded(&error, [&] {
        try {
          const Verdict found = static_cast<const Plugin*>(plugin->context)->probe(Host(host));
          answer.priority = found.priority;
          copy_text(found.detail, answer.detail);
        } catch (const Absent&) {
          answer.absent = 1;
          throw;
        }
      });
      answer.usable = status == REPRISE_OK ? 1 : 0;
      if (status != REPRISE_OK) copy_text(error.message, answer.detail);
    });
  }
  static const void* find_interface(const reprise_plugin* plugin, const char* id) {
    return static_cast<const Plugin*>(plugin->context)->find_interface(id);
  }

  Manifest manifest_;
  std::deque<reprise_option> options_;
  std::vector<const reprise_option*> option_list_;
  reprise_plugin descriptor_{};
};

/// The descriptor of the one instance of `Class`, or null if its constructor throws.
template <class Class>
const reprise_plugin* entry() noexcept {
  try {
    static Class plugin;
    static const Descriptor descriptor(plugin);
    return descriptor.get();
  } catch (...) {
    return nullptr;
  }
}

}  // namespace reprise::sdk

#define REPRISE_PLUGIN(Class)                                   \
  extern "C" const reprise_plugin* reprise_plugin_entry(void) { \
    return reprise::sdk::entry<Class>();                        \
  }
