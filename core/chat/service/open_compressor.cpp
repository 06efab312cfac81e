#include "core/chat/service/open_compressor.hpp"

namespace reprise {
namespace {

Consumer scorer_of(const std::string& plugin, const Compressor::Needs& needs) {
  return {.name = "scorer of " + plugin,
          .fixed_bytes = needs.model_bytes,
          .device = needs.device,
          .payer = plugin};
}

bool has_room(const Ledger& ledger, MemoryNeeds needs, Consumer scorer) {
  needs.consumers.push_back(std::move(scorer));
  ledger.add_to(needs);
  try {
    plan_memory(needs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::unique_ptr<Compressor> open_compressor(Runtime& runtime, const Ledger& ledger,
                                            MemoryNeeds& needs) {
  const std::string& name = runtime.settings.compressor;
  if (name.empty()) return nullptr;
  auto compressor = std::make_unique<Compressor>(
      runtime.plugins.get<reprise_compressor>(name, REPRISE_COMPRESSOR_INTERFACE));
  Compressor::Needs own = compressor->needs(false);
  if (!own.device.empty() && !has_room(ledger, needs, scorer_of(name, own)) &&
      has_room(ledger, needs, scorer_of(name, {}))) {
    own = compressor->needs(true);
  }
  needs.consumers.push_back({"compressor " + name, Compressor::kDefaultMemory + own.heap_bytes});
  if (own.model_bytes > 0) needs.consumers.push_back(scorer_of(name, own));
  return compressor;
}

}  // namespace reprise
