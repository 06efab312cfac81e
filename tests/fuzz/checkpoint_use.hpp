#pragma once

#include "core/lib/checkpoint/stored_types.hpp"
#include "core/lib/checkpoint/tensor_rows.hpp"
#include "plugins/tokenizers/wordpiece/encoder.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {

/// Does with an opened model what a start does, and reads the last row of each tensor.
inline void use_checkpoint(const Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    expect(tensor.offset <= tensor.file->size(), "a tensor lies within its file");
    const sdk::TypeInfo* type = sdk::find_type(row_type(tensor));
    expect(type != nullptr, "plugins know a tensor's type");
    std::uint64_t rows = 1;
    for (std::size_t axis = 0; axis + 1 < tensor.shape.size(); ++axis) rows *= tensor.shape[axis];
    std::vector<std::byte> row(type->bytes(tensor.shape.empty() ? 1 : tensor.shape.back()));
    read_rows(tensor, rows - 1, 1, row.data());
  }
  const LinkedTokenizer bpe(open_bpe);
  const LinkedTokenizer pieces([](const sdk::TokenizerSource& source) {
    return std::make_unique<wordpiece::Encoder>(wordpiece::read_vocabulary(source));
  });
  const TextAssets assets = reprise::load_text_assets(
      checkpoint,
      std::make_shared<const Tokenizer>(checkpoint, std::vector{bpe.handle(), pieces.handle()}));
  for (const Token token : assets.tokenizer->encode({"<s>ab a\nb e\u0301 12<t></s>"})) {
    expect(std::size_t(token) < assets.tokenizer->size(), "a token is in the vocabulary");
  }
}

}  // namespace reprise::test
