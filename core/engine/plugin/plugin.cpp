#include "core/engine/plugin/plugin.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <reprise/models.h>

#include <cmath>
#include <limits>
#include <memory>
#include <reprise/error.hpp>
#include <span>

#include "core/engine/config/key_names.hpp"
#include "core/engine/config/reader.hpp"
#include "core/engine/config/sources.hpp"
#include "core/engine/plugin/descriptor.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/key.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

/// The library is never closed: a plugin's threads and exit handlers may outlive main().
const reprise_plugin& open_library(const File& file) {
  if (is_truncated_library(file)) throw Error("the file ends early; copy or build it again");
  // A bare name would be looked for among the system's libraries.
  void* library = dlopen(std::filesystem::absolute(file.path()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(fmt::format("it cannot be loaded ({}); rebuild or remove it", dlerror()));
  }
  void* entry = dlsym(library, REPRISE_ENTRY_SYMBOL);
  if (entry == nullptr) {
    throw Error("it is no plugin, as it lacks " REPRISE_ENTRY_SYMBOL "; move it elsewhere");
  }
  const reprise_plugin* descriptor = reinterpret_cast<const reprise_plugin* (*)()>(entry)();
  if (descriptor == nullptr) throw Error("it failed to set itself up; tell its author");
  return *descriptor;
}

void write_log(const reprise_host* host, std::int32_t level, const char* line) noexcept {
  if (line == nullptr) return;
  log::write(level <= REPRISE_LOG_DEBUG  ? log::Level::debug
             : level == REPRISE_LOG_INFO ? log::Level::info
                                         : log::Level::warning,
             LoadedPlugin::of(host).name() + ": " + line);
}

const char* get_option(const reprise_host* host, const char* name) noexcept {
  for (const LoadedPlugin::Option& option : LoadedPlugin::of(host).options()) {
    if (name != nullptr && std::string_view(name) == option.declared->name) {
      return option.text.c_str();
    }
  }
  return nullptr;
}

const void* find_host_interface(const reprise_host* host, const char* id) noexcept {
  static constexpr reprise_log kLog{sizeof(reprise_log), write_log};
  static constexpr reprise_options kOptions{sizeof(reprise_options), get_option};
  const std::string_view wanted = id != nullptr ? id : "";
  if (wanted == REPRISE_LOG_INTERFACE) return &kLog;
  if (wanted == REPRISE_OPTIONS_INTERFACE) return &kOptions;
  if (wanted == REPRISE_MODELS_INTERFACE) return LoadedPlugin::of(host).models();
  return nullptr;
}

std::int64_t saturate(double value) {
  using Limits = std::numeric_limits<std::int64_t>;
  if (std::abs(value) < 0x1p63) return static_cast<std::int64_t>(value);
  return value < 0 ? Limits::min() : Limits::max();
}

std::string read_option(const reprise_option& option, SettingReader& reader) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool bounded = option.minimum != option.maximum;
  const double lowest = bounded ? option.minimum : -kInfinity;
  const double highest = bounded ? option.maximum : kInfinity;
  switch (option.type) {
    case REPRISE_OPTION_BOOLEAN:
      return reader.boolean() ? "true" : "false";
    case REPRISE_OPTION_INTEGER:
      return std::to_string(reader.integer(saturate(lowest), saturate(highest)));
    case REPRISE_OPTION_NUMBER:
      return fmt::format("{}", reader.number(lowest, highest));
    case REPRISE_OPTION_SIZE:
      return std::to_string(reader.size());
    case REPRISE_OPTION_SIZE_OR_AUTO: {
      const std::optional<std::uint64_t> bytes = reader.size_or_auto();
      return bytes ? std::to_string(*bytes) : "auto";
    }
    case REPRISE_OPTION_PATH:
      return reader.path().string();
    case REPRISE_OPTION_SECRET:
      return reader.secret();
    default:
      const std::vector<std::string> choices = list_strings(option.choices);
      return choices.empty() ? reader.text_or_integer() : choices[reader.choice(choices)];
  }
}

/// What may be a password in a URL: its user, also without a scheme, and its query.
std::string without_credentials(std::string text) {
  const std::size_t scheme_end = text.find("://");
  const std::size_t start = scheme_end == text.npos ? 0 : scheme_end + 3;
  const std::size_t at = text.rfind('@');
  if (at != text.npos && at >= start && (start > 0 || text.find(':') < at))
    text.replace(start, at - start, "(hidden)");
  if (const std::size_t query = text.find('?'); start > 0 && query != text.npos)
    text.replace(query + 1, text.npos, "(hidden)");
  return text;
}

}  // namespace

LoadedPlugin& LoadedPlugin::open(const std::filesystem::path& file, bool is_shipped) {
  static auto& all = *new std::vector<std::unique_ptr<LoadedPlugin>>;
  auto binary = std::make_unique<const File>(file);
  const reprise_plugin& descriptor = open_library(*binary);
  check_descriptor(descriptor);
  LoadedPlugin& plugin = *all.emplace_back(new LoadedPlugin(descriptor, file));
  if (!is_shipped) plugin.binary_ = std::move(binary);
  return plugin;
}

LoadedPlugin::LoadedPlugin(const reprise_plugin& descriptor, std::filesystem::path file)
    : descriptor_(descriptor),
      file_(std::move(file)),
      host_{sizeof(reprise_host), this, find_host_interface} {
  for (const reprise_option* declared : std::span(descriptor.options, descriptor.option_count)) {
    const std::string key = fmt::format("plugin.{}.{}", descriptor.name, declared->name);
    options_.push_back({declared, {.key = key}});
    set_option(options_.size() - 1,
               parse_assignment(key, declared->default_value, "the plugin's default"));
    options_.back().is_default = true;
  }
}

void LoadedPlugin::set_option(std::size_t index, const Assignment& assignment) {
  Option& option = options_.at(index);
  SettingReader reader(option.setting.key, assignment);
  option.text = read_option(*option.declared, reader);
  option.setting = reader.setting();
  option.is_default = assignment.key == kBackendThreads;  // No warning for the unused backends.
  if (const std::string shown = without_credentials(option.text);
      option.declared->type == REPRISE_OPTION_STRING && shown != option.text) {
    option.setting.value = shown;
    option.setting.shown = quote(shown);
  }
}

const std::string& LoadedPlugin::build_id() {
  if (!binary_) return build_id_;
  constexpr std::uint64_t kPieceBytes = 256 << 10;
  constexpr std::size_t kDigits = 16;  // Clients cannot choose a plugin, so 64 bits are enough.
  KeyBuilder key("plugin");
  key.number(binary_->size());
  std::vector<std::byte> piece;
  for (std::uint64_t done = 0; done < binary_->size(); done += piece.size()) {
    piece.resize(std::min(kPieceBytes, binary_->size() - done));
    binary_->read(done, piece.size(), piece.data());
    key.bytes(piece);
  }
  for (const Option& option : options_) key.text(option.text);
  build_id_ = to_hex(key.finish()).substr(0, kDigits);
  binary_.reset();
  return build_id_;
}

const LoadedPlugin::Verdict& LoadedPlugin::verdict() {
  if (verdict_) return *verdict_;
  auto answer = sdk::sized<reprise_verdict>();
  descriptor_.probe(&descriptor_, &host_, &answer);
  answer.detail[sizeof answer.detail - 1] = '\0';
  return verdict_.emplace(
      Verdict{answer.usable != 0, answer.priority, answer.detail, answer.absent != 0});
}

}  // namespace reprise
