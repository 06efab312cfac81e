#include "kind.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <reprise/error.hpp>
#include <tuple>

namespace reprise::ggml {

bool Card::is_software() const {
  const auto is_named = [&](const char* part) { return name.find(part) != std::string::npos; };
  return is_named("llvmpipe") || is_named("lavapipe") || is_named("SwiftShader") ||
         is_named("Basic Render");
}

bool has_display_card(unsigned pci_vendor, const std::string& devices) {
  constexpr unsigned kDisplayClass = 3;
  std::error_code none;
  for (const auto& device : std::filesystem::directory_iterator(devices, none)) {
    unsigned vendor = 0;
    unsigned code = 0;
    std::ifstream(device.path() / "vendor") >> std::hex >> vendor;
    std::ifstream(device.path() / "class") >> std::hex >> code;
    if (vendor == pci_vendor && code >> 16 == kDisplayClass) return true;
  }
  return false;
}

std::uint64_t usable_bytes(const Card& card, const Options& options) {
  constexpr std::uint64_t kLeftFree = 1 << 30;
  if (options.memory && *options.memory <= card.free_bytes) return *options.memory;
  return card.free_bytes - std::min(kLeftFree, card.free_bytes / 4);
}

std::size_t choose_card(const std::string& name, const std::vector<Card>& cards,
                        std::int64_t asked) {
  if (cards.empty()) {
    throw sdk::Failure("ggml finds no " + name + " device; check the GPU's driver");
  }
  if (asked >= static_cast<std::int64_t>(cards.size())) {
    std::string list;
    for (std::size_t i = 0; i < cards.size(); ++i) {
      list += (i > 0 ? ", " : "") + std::to_string(i) + " is " + cards[i].name;
    }
    throw sdk::Failure("there is no device " + std::to_string(asked) + " (" + list +
                       "); set plugin." + name + ".device to one of those");
  }
  if (asked >= 0) return asked;
  const auto rank = [](const Card& card) {
    return std::tuple(!card.is_software(), !card.integrated, card.total_bytes);
  };
  return std::ranges::max_element(cards, {}, rank) - cards.begin();
}

}  // namespace reprise::ggml
