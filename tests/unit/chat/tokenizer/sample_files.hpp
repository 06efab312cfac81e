// One tiny byte-level BPE vocabulary, as a folder and as a GGUF file.
#pragma once

#include "tests/support/gguf_builder.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {

using Gguf = GgufBuilder;
using Entries = std::map<std::string, std::string>;
using Tokens = std::vector<Token>;

inline constexpr std::string_view kTokenizer =
    R"({"added_tokens":[{"id":3,"content":"<s>","special":true},{"id":4,"content":"</s>"}],)"
    R"("normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence","pretokenizers":[)"
    R"({"type":"Split","pattern":{"Regex":"\\p{L}+"},"behavior":"Isolated"},{"type":"ByteLevel"}]},)"
    R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}}],)"
    R"("special_tokens":{"<s>":{"ids":[3]}}},)"
    R"("model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}})";

/// A folder with kTokenizer and `files`, whose config.json gave the end token 1.
inline TextAssets load_folder(Entries files) {
  const ScratchFolder folder;
  files.emplace("tokenizer.json", kTokenizer);
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
  return load_text_assets({.path = folder.path(),
                           .format = REPRISE_FORMAT_HUGGING_FACE,
                           .metadata = {{"eos_token_id", std::vector<double>{1}}}});
}

inline std::string gguf_with(Entries values) {
  values.insert({{"tokenizer.ggml.model", Gguf::text("gpt2")},
                 {"tokenizer.ggml.pre", Gguf::text("llama-bpe")},
                 {"tokenizer.ggml.tokens",
                  Gguf::texts({"a", "b", "ab", "<s>", "<|eom_id|>", "<t>", "[PAD6]"})},
                 {"tokenizer.ggml.token_type", Gguf::integers({1, 1, 1, 3, 3, 4, 5})},
                 {"tokenizer.ggml.merges", Gguf::texts({"a b"})},
                 {"tokenizer.ggml.bos_token_id", Gguf::whole(3)}});
  Gguf file;
  file.values.merge(values);
  return file.bytes();
}

inline TextAssets load_gguf(const std::string& bytes) {
  const ScratchFolder folder;
  return load_text_assets(open_checkpoint(folder.write("model.gguf", bytes)));
}

}  // namespace reprise::test
