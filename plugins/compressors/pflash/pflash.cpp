#include "../shared/editor.hpp"

namespace {
using namespace reprise::sdk;
using namespace reprise::compressors;

class PFlash : public HistoryCompressor {
  Manifest manifest() const override {
    return {"pflash", REPRISE_VERSION,
            "A history compressor that shortens only an oversized new message or first prompt",
            declare_options(Scope::oversized)};
  }
  std::unique_ptr<Editor> open(Host host) const override {
    return open_editor(host, read_settings(host, Scope::oversized));
  }
};

}  // namespace

REPRISE_PLUGIN(PFlash)
