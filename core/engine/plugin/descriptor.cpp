#include "core/engine/plugin/descriptor.hpp"

#include <fmt/format.h>
#include <reprise/backend.h>
#include <reprise/compressor.h>
#include <reprise/delegate.h>
#include <reprise/drafter.h>
#include <reprise/family.h>
#include <reprise/image_processor.h>
#include <reprise/kv.h>
#include <reprise/policy.h>
#include <reprise/reply_format.h>
#include <reprise/tier.h>
#include <reprise/tokenizer.h>

#include <reprise/kv_rows.hpp>
#include <reprise/sized.hpp>
#include <set>
#include <span>
#include <string_view>

#include "core/lib/base/error.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

template <class... Pointers>
bool all_set(Pointers... pointers) {
  return ((pointers != nullptr) && ...);
}

// Structs grow, so the least size is the end of the last field that every release has had. Whoever
// reads a later field goes through sdk::read_sized.

bool is_whole_backend(const void* table) {
  const auto& it = *static_cast<const reprise_backend*>(table);
  return it.size >= REPRISE_END_OF(reprise_backend, delegates) &&
         all_set(it.accepts, it.plan, it.load, it.unload, it.traits, it.create, it.fork, it.reserve,
                 it.truncate, it.release, it.step, it.export_tokens, it.import_tokens,
                 it.export_state, it.import_state);
}

bool is_whole_delegate(const void* table) {
  const auto& it = *static_cast<const reprise_delegate*>(table);
  return it.size >= REPRISE_END_OF(reprise_delegate, run) &&
         all_set(it.plan, it.load, it.unload, it.run);
}

bool is_whole_family(const void* table) {
  const auto& it = *static_cast<const reprise_family*>(table);
  return it.size >= REPRISE_END_OF(reprise_family, describe_part) &&
         all_set(it.architectures, it.describe, it.release);
}

bool is_whole_image_processor(const void* table) {
  const auto& it = *static_cast<const reprise_image_processor*>(table);
  return it.size >= REPRISE_END_OF(reprise_image_processor, release) &&
         all_set(it.open, it.close, it.traits, it.lay_out, it.resize, it.cut, it.release);
}

bool is_whole_quantizer(const void* table) {
  return sdk::is_whole(static_cast<const reprise_kv_quantizer*>(table));
}

bool is_whole_tier(const void* table) {
  const auto& it = *static_cast<const reprise_tier*>(table);
  return it.size >= REPRISE_END_OF(reprise_tier, list) &&
         all_set(it.open, it.close, it.traits, it.put, it.get, it.contains, it.touch, it.remove,
                 it.list);
}

bool is_whole_policy(const void* table) {
  const reprise_policy it = sdk::read_sized(static_cast<const reprise_policy*>(table));
  return all_set(it.open, it.close, it.rank, it.choose, it.admits) &&
         (it.open_evictor == nullptr || all_set(it.close_evictor, it.inserted, it.hit, it.evicted,
                                                it.removed, it.ended, it.victim));
}

bool is_whole_compressor(const void* table) {
  const auto& it = *static_cast<const reprise_compressor*>(table);
  return it.size >= REPRISE_END_OF(reprise_compressor, prepare) &&
         all_set(it.open, it.close, it.needs, it.start, it.high_water, it.compress);
}

bool is_whole_drafter(const void* table) {
  const auto& it = *static_cast<const reprise_drafter*>(table);
  return it.size >= REPRISE_END_OF(reprise_drafter, import_state) &&
         all_set(it.open, it.plan, it.load, it.close, it.propose) &&
         (it.create == nullptr || all_set(it.release, it.fork, it.truncate, it.append,
                                          it.export_range, it.import_tokens, it.import_state));
}

bool is_whole_tokenizer(const void* table) {
  const auto& it = *static_cast<const reprise_tokenizer*>(table);
  return it.size >= REPRISE_END_OF(reprise_tokenizer, encode) &&
         all_set(it.open, it.close, it.facts, it.piece, it.find_token, it.encode);
}

bool is_whole_reply_format(const void* table) {
  const auto& it = *static_cast<const reprise_reply_format*>(table);
  return it.size >= REPRISE_END_OF(reprise_reply_format, close_reader) && all_set(it.describe) &&
         (it.open_reader == nullptr || all_set(it.read, it.finish, it.undecided, it.close_reader));
}

struct Interface {
  const char* id;
  bool (*is_whole)(const void* table);
};

constexpr Interface kInterfaces[] = {
    {REPRISE_BACKEND_INTERFACE, is_whole_backend},
    {REPRISE_DELEGATE_INTERFACE, is_whole_delegate},
    {REPRISE_FAMILY_INTERFACE, is_whole_family},
    {REPRISE_TOKENIZER_INTERFACE, is_whole_tokenizer},
    {REPRISE_IMAGE_PROCESSOR_INTERFACE, is_whole_image_processor},
    {REPRISE_KV_INTERFACE, is_whole_quantizer},
    {REPRISE_TIER_INTERFACE, is_whole_tier},
    {REPRISE_POLICY_INTERFACE, is_whole_policy},
    {REPRISE_DRAFTER_INTERFACE, is_whole_drafter},
    {REPRISE_COMPRESSOR_INTERFACE, is_whole_compressor},
    {REPRISE_REPLY_FORMAT_INTERFACE, is_whole_reply_format},
};

void require(bool condition, const std::string& fault) {
  if (!condition) throw Error(fault + "; tell the plugin's author");
}

void check_name(std::string_view name, const std::string& marks) {
  const std::string allowed = "abcdefghijklmnopqrstuvwxyz0123456789" + marks;
  constexpr std::size_t kLongest = 64;
  require(!name.empty() && name.size() <= kLongest && name.find_first_not_of(allowed) == name.npos,
          fmt::format("the name {} is not 1 to {} lower-case letters, digits and {}", quote(name),
                      kLongest, quote(marks)));
}

void check_options(const reprise_plugin& plugin) {
  require(plugin.options != nullptr || plugin.option_count == 0, "its list of options is missing");
  std::set<std::string> names;
  for (const reprise_option* option : std::span(plugin.options, plugin.option_count)) {
    require(option != nullptr && option->size >= REPRISE_END_OF(reprise_option, maximum) &&
                all_set(option->name, option->default_value, option->help),
            "one of its options is too short or incomplete");
    check_name(option->name, "_");
    const std::string name = option->name;
    require(names.insert(name).second, "it declares the option " + name + " twice");
    require(option->type >= REPRISE_OPTION_BOOLEAN && option->type <= REPRISE_OPTION_SECRET,
            "the option " + name + " has an unknown type");
    require(option->minimum <= option->maximum, "the option " + name + " has reversed bounds");
  }
}

}  // namespace

void check_descriptor(const reprise_plugin& plugin) {
  if (plugin.size >= REPRISE_END_OF(reprise_plugin, abi) && plugin.abi > REPRISE_ABI) {
    throw Error(
        fmt::format("it was built for ABI {}, and this release knows up to {}; update Reprise",
                    plugin.abi, REPRISE_ABI));
  }
  require(plugin.size >= REPRISE_END_OF(reprise_plugin, find_interface),
          "its descriptor is too short");
  require(all_set(plugin.name, plugin.version, plugin.summary, plugin.probe, plugin.find_interface),
          "its descriptor is incomplete");
  check_name(plugin.name, "-_");
  const std::string_view name = plugin.name;
  require(name != "auto" && name != "off", "settings reserve the name " + quote(name));
  check_options(plugin);
  for (const Interface& interface : kInterfaces) {
    const void* table = plugin.find_interface(&plugin, interface.id);
    require(table == nullptr || interface.is_whole(table),
            fmt::format("its table for {} is too short or incomplete", interface.id));
  }
}

std::vector<std::string> known_interfaces(const reprise_plugin& plugin) {
  std::vector<std::string> ids;
  for (const Interface& interface : kInterfaces) {
    if (plugin.find_interface(&plugin, interface.id) != nullptr) ids.emplace_back(interface.id);
  }
  return ids;
}

std::vector<std::string> list_strings(const char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

}  // namespace reprise
