// A Hugging Face folder. The first byte chooses the file that the rest replaces.
#include "core/lib/checkpoint/safetensors.hpp"
#include "tests/fuzz/checkpoint_use.hpp"
#include "tests/support/safetensors_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {
namespace {

struct SoundFile {
  std::string name;
  std::string bytes;
};

const std::vector<SoundFile>& sound_files() {
  static const std::vector<SoundFile> files = {
      {"model.safetensors",
       GgufBuilder::counted(R"({"__metadata__":{"format":"pt"},)"
                            R"("a":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},)"
                            R"("b":{"dtype":"BF16","shape":[4],"data_offsets":[16,24]}})") +
           std::string(24, '\0')},
      {"shards.json", R"({"weight_map":{"a":"model.safetensors","b":"model.safetensors"}})"},
      {"config.json", R"({"model_type":"llama","eos_token_id":[4],"rope_scaling":{"factor":2.0},)"
                      R"("layer_types":["full"],"tie_word_embeddings":true,"pad":null,)"
                      R"("quantization_config":{"quant_method":"fp8","weight_block_size":[2,2]}})"},
      {"generation_config.json", R"({"eos_token_id":4,"do_sample":true,"top_k":20,"top_p":0.9})"},
      {"tokenizer_config.json", R"({"bos_token":{"content":"<s>"},"eos_token":"</s>",)"
                                R"("chat_template":[{"name":"default","template":"x"}]})"},
      {"tokenizer.json",
       R"({"added_tokens":[{"id":3,"content":"<s>","special":true},)"
       R"({"id":4,"content":"</s>","lstrip":true,"single_word":true}],"normalizer":{"type":"NFC"},)"
       R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split",)"
       R"("pattern":{"Regex":"\\p{L}+"},"behavior":"Isolated"},{"type":"ByteLevel"}]},)"
       R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}}],)"
       R"("special_tokens":{"<s>":{"ids":[3]}}},)"
       R"("model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}})"},
      {"modules.json",
       R"([{"type":"Transformer","path":""},{"type":"Pooling","path":"1_Pooling"}])"}};
  return files;
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const SoundFile& file : sound_files()) {
    inputs.push_back(with_choice(inputs.size(), file.bytes));
  }
  const std::string four(4, '\0');
  for (const SavedTensors& tensors :
       {SavedTensors{{"seeds", {"I64", {1}, four + four}}, {"mask", {"BOOL", {2, 2}, four}}},
        SavedTensors{{"w_blocks", {"U8", {2, 1, 2, 16}, std::string(64, 'x')}},
                     {"w_scales", {"U8", {2, 1, 2}, four}}},
        SavedTensors{{"w", {"F8_E4M3", {2, 3, 1}, "123456"}},
                     {"w_scale_inv", {"BF16", {2, 2, 1}, four + four}},
                     {"t.shard_0.weight", {"F8_E4M3", {2, 2}, four}},
                     {"t.weight_scale", {"F32", {}, four}}}}) {
    inputs.push_back(with_choice(0, safetensors_file(tensors)));
  }
  inputs.push_back(with_choice(
      2, R"({"model_type":"llama","quantization_config":{"quant_method":"compressed-tensors",)"
         R"("format":"float-quantized","config_groups":{"a":{"weights":{"type":"float",)"
         R"("num_bits":8,"strategy":"block","block_structure":[2,2]}}}}})"));
  inputs.push_back(with_choice(
      5, R"({"added_tokens":[{"id":3,"content":"<s>","special":true},{"id":4,"content":"</s>"}],)"
         R"("normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
         R"("post_processor":{"type":"BertProcessing","cls":["<s>",3],"sep":["</s>",4]},)"
         R"("model":{"type":"WordPiece","unk_token":"?","continuing_subword_prefix":"##",)"
         R"("vocab":{"a":0,"##b":1,"?":2}}})"));
  return inputs;
}

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  static std::vector<const SoundFile*> unsound;
  if (unsound.empty()) {
    for (const SoundFile& file : sound_files()) unsound.push_back(&file);
  }
  for (const SoundFile* file : unsound) folder.write(file->name, file->bytes);
  const SoundFile& chosen = sound_files()[take_choice(input, sound_files().size())];
  unsound = {&chosen};
  const std::filesystem::path path = folder.write(chosen.name, input);
  if (chosen.name == "shards.json") {
    read_safetensors_shards(path);
  } else {
    use_checkpoint(open_checkpoint(folder.path()));
  }
}

}  // namespace reprise::test
