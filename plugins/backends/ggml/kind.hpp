// What sets one GPU plugin apart from the others. Nothing here needs ggml's headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::ggml {

/// One device, as ggml lists it.
struct Card {
  std::string name;
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
  bool integrated = false;

  /// A driver that computes on the processor.
  bool is_software() const;
};

/// Sizes that a device's `supports_op` lets through although it has no kernel for them. Zero, or an
/// empty list, is no limit.
struct KernelLimits {
  std::int64_t delta_head_size = 0;
  std::int64_t convolution_taps = 0;
  std::vector<std::int64_t> chosen_experts = {};
};

struct Kind {
  const char* name;  ///< Of the plugin, and of ggml's library for it.
  const char* summary;
  /// Why there is plainly no such GPU, or nothing. It must be quick, and load no driver.
  std::optional<std::string> (*absence)();
  const char* package;  ///< What to install for ggml's library.
  std::int32_t priority;
  std::uint64_t driver_bytes;  ///< An allowance in the host's memory.
  bool always_unified = false;
  KernelLimits limits = {};
  /// The maker's id, if each of its cards would serve: one that lacks its driver is not absent.
  unsigned pci_vendor = 0;
};

/// The plugin's options; docs/backends.md explains them.
struct Options {
  std::int64_t device = -1;
  std::string library = {};
  std::optional<std::uint64_t> memory = {};
  std::uint32_t kv_room = 16384;
  bool attention_on_cpu = false;
  int threads = 0;
};

/// Whether Linux lists a graphics card of this maker in the folder `devices`, with or without a
/// driver.
bool has_display_card(unsigned pci_vendor, const std::string& devices = "/sys/bus/pci/devices");

/// What all models together may take of the card: `memory`, if so much is free. Otherwise a margin
/// is left for other programs, and for what ggml takes at first use. The host adds no margin of
/// its own.
std::uint64_t usable_bytes(const Card& card, const Options& options);

/// The index of the card that the plugin `name` was asked for; with -1, the best. Throws if there
/// is none.
std::size_t choose_card(const std::string& name, const std::vector<Card>& cards,
                        std::int64_t asked);

}  // namespace reprise::ggml
