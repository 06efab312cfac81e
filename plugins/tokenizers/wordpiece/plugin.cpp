#include <reprise/tokenizer.hpp>

#include "encoder.hpp"

namespace reprise::wordpiece {
namespace {

class WordPiecePlugin : public sdk::TokenizerPlugin {
  sdk::Manifest manifest() const override {
    return {"wordpiece", REPRISE_VERSION,
            "BERT's WordPiece, from tokenizer.json, vocab.txt or a GGUF file"};
  }
  std::unique_ptr<sdk::TextEncoder> open(sdk::Host /*host*/,
                                         const sdk::TokenizerSource& source) const override {
    return std::make_unique<Encoder>(read_vocabulary(source));
  }
};

}  // namespace
}  // namespace reprise::wordpiece

REPRISE_PLUGIN(reprise::wordpiece::WordPiecePlugin)
