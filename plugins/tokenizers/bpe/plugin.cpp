#include <reprise/tokenizer.hpp>

#include "encoder.hpp"

namespace reprise::bpe {
namespace {

class BpePlugin : public sdk::TokenizerPlugin {
  sdk::Manifest manifest() const override {
    return {"bpe", REPRISE_VERSION,
            "BPE over bytes or characters, from tokenizer.json or a GGUF file"};
  }
  std::unique_ptr<sdk::TextEncoder> open(sdk::Host /*host*/,
                                         const sdk::TokenizerSource& source) const override {
    return std::make_unique<Encoder>(read_vocabulary(source));
  }
};

}  // namespace
}  // namespace reprise::bpe

REPRISE_PLUGIN(reprise::bpe::BpePlugin)
