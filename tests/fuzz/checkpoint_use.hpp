#pragma once

#include "tests/fuzz/target.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {

/// Does with an opened model what a start does, short of reading its weights.
inline void use_checkpoint(const Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    expect(tensor.offset <= tensor.file->size(), "a tensor lies within its file");
  }
  const TextAssets assets = load_text_assets(checkpoint);
  for (const Token token : assets.tokenizer->encode({"<s>ab a\nb e\u0301 12<t></s>"})) {
    expect(std::size_t(token) < assets.tokenizer->size(), "a token is in the vocabulary");
  }
}

}  // namespace reprise::test
