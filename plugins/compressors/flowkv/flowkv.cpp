#include "../shared/editor.hpp"

namespace {
using namespace reprise::sdk;
using namespace reprise::compressors;

class FlowKv : public HistoryCompressor {
  Manifest manifest() const override {
    return {"flowkv", REPRISE_VERSION,
            "A history compressor that shortens aged messages, and oversized new ones",
            declare_options(Scope::aged_and_oversized)};
  }
  std::unique_ptr<Editor> open(Host host) const override {
    return open_editor(host, read_settings(host, Scope::aged_and_oversized));
  }
};

}  // namespace

REPRISE_PLUGIN(FlowKv)
