// Tokenizers for tests, without a plugin file. The code of the plugin `bpe` is linked in (from
// bpe_encoder, which test_support brings), and the host calls it through the real C table.
#pragma once

#include <functional>
#include <memory>
#include <reprise/tokenizer.hpp>

#include "core/chat/tokenizer/text_assets.hpp"
#include "plugins/tokenizers/bpe/encoder.hpp"
#include "plugins/tokenizers/bpe/gguf_conventions.hpp"

namespace reprise::test {

using bpe::kByteLevelPattern;
using bpe::Vocabulary;

/// A tokenizer plugin whose `open` is a function. A Tokenizer that it has opened may outlive it.
class LinkedTokenizer : public sdk::TokenizerPlugin {
 public:
  using Open = std::function<std::unique_ptr<sdk::TextEncoder>(const sdk::TokenizerSource&)>;

  explicit LinkedTokenizer(Open open, const char* name = "bpe")
      : open_(std::move(open)), name_(name) {}

  PluginHandle<reprise_tokenizer> handle() const {
    return {name_,
            static_cast<const reprise_tokenizer*>(find_interface(REPRISE_TOKENIZER_INTERFACE))};
  }

  Tokenizer load(const Checkpoint& checkpoint = {}) const {
    return {checkpoint, std::vector{handle()}};
  }

 private:
  sdk::Manifest manifest() const override { return {name_, "", ""}; }
  std::unique_ptr<sdk::TextEncoder> open(sdk::Host /*host*/,
                                         const sdk::TokenizerSource& source) const override {
    return open_(source);
  }

  Open open_;
  const char* name_;
};

inline std::unique_ptr<sdk::TextEncoder> open_bpe(const sdk::TokenizerSource& source) {
  return std::make_unique<bpe::Encoder>(bpe::read_vocabulary(source));
}

inline Tokenizer make_tokenizer(const Vocabulary& vocabulary) {
  const auto open = [&](const sdk::TokenizerSource& /*source*/) {
    return std::make_unique<bpe::Encoder>(vocabulary);
  };
  return LinkedTokenizer(open).load();
}

inline std::shared_ptr<const Tokenizer> make_shared_tokenizer(const Vocabulary& vocabulary) {
  return std::make_shared<const Tokenizer>(make_tokenizer(vocabulary));
}

/// Reads a checkpoint as a start does when `bpe` is the only tokenizer plugin.
inline TextAssets load_text_assets(const Checkpoint& checkpoint) {
  return reprise::load_text_assets(
      checkpoint, std::make_shared<const Tokenizer>(LinkedTokenizer(open_bpe).load(checkpoint)));
}

}  // namespace reprise::test
