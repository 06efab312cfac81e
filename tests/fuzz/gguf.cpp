// A GGUF file, and the tokenizer in it.
#include "tests/fuzz/checkpoint_use.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {

std::vector<std::string> seeds() {
  using Gguf = GgufBuilder;
  Gguf file;
  file.values.insert({{"tokenizer.ggml.model", Gguf::text("gpt2")},
                      {"tokenizer.ggml.pre", Gguf::text("smollm")},
                      {"tokenizer.ggml.tokens", Gguf::texts({"a", "b", "ab", "<s>", "<t>"})},
                      {"tokenizer.ggml.token_type", Gguf::integers({1, 1, 1, 3, 4})},
                      {"tokenizer.ggml.merges", Gguf::texts({"a b"})},
                      {"tokenizer.ggml.eos_token_id", Gguf::whole(3)}});
  const std::string bare = file.bytes();
  file.values.insert({{"general.alignment", Gguf::whole(32)},
                      {"general.sampling.temp", Gguf::real(0.5)},
                      {"tokenizer.chat_template", Gguf::text("{{ messages }}")},
                      {"tokenizer.ggml.bos_token_id", Gguf::whole(3)},
                      {"tokenizer.ggml.add_bos_token", Gguf::flag(true)}});
  file.tensors = {{"floats", {4, 2}, 0, 0}, {"blocks", {32, 1}, 8, 32}};
  file.data.resize(96);
  const std::string plain = file.bytes();
  file.tensors = {{"experts", {32, 1, 2}, REPRISE_MXFP4, 0},
                  {"pairs", {64, 1}, REPRISE_Q2_0, 64},
                  {"octets", {256, 1}, REPRISE_IQ1_M, 96}};
  file.values["seeds"] = Gguf::list_of(10, 1) + raw(1ULL << 53);
  file.data.resize(152);
  const std::string types = file.bytes();
  file.values["tokenizer.ggml.model"] = Gguf::text("gemma4");
  file.values["tokenizer.ggml.tokens"] = Gguf::texts({"▁", "a", "▁a", "<bos>", "<0x0A>"});
  file.values["tokenizer.ggml.token_type"] = Gguf::integers({1, 1, 1, 4, 6});
  file.values["tokenizer.ggml.merges"] = Gguf::texts({"▁ a"});
  const std::string characters = file.bytes();
  file.values["tokenizer.ggml.model"] = Gguf::text("bert");
  file.values["tokenizer.ggml.tokens"] = Gguf::texts({"▁a", "b", "[UNK]", "[CLS]", "[SEP]"});
  file.values["tokenizer.ggml.token_type"] = Gguf::integers({1, 4, 2, 3, 3});
  return {bare, plain, types, characters, file.bytes()};
}

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  use_checkpoint(open_checkpoint(folder.write("model.gguf", input)));
}

}  // namespace reprise::test
