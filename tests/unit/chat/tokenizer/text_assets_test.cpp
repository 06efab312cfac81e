#include "core/chat/tokenizer/text_assets.hpp"

#include <array>

#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {
namespace {

using Gguf = GgufBuilder;
using Entries = std::map<std::string, std::string>;
using Tokens = std::vector<Token>;

constexpr std::string_view kTokenizer =
    R"({"added_tokens":[{"id":3,"content":"<s>","special":true},{"id":4,"content":"</s>"}],)"
    R"("normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence","pretokenizers":[)"
    R"({"type":"Split","pattern":{"Regex":"\\p{L}+"},"behavior":"Isolated"},{"type":"ByteLevel"}]},)"
    R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}}],)"
    R"("special_tokens":{"<s>":{"ids":[3]}}},)"
    R"("model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}})";

/// A folder with kTokenizer and `files`, whose config.json gave the end token 1.
TextAssets load_folder(Entries files) {
  const ScratchFolder folder;
  files.emplace("tokenizer.json", kTokenizer);
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
  return load_text_assets({.path = folder.path(),
                           .format = REPRISE_FORMAT_HUGGING_FACE,
                           .metadata = {{"eos_token_id", std::vector<double>{1}}}});
}

std::string gguf_with(Entries values) {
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

TextAssets load_gguf(const std::string& bytes) {
  const ScratchFolder folder;
  return load_text_assets(open_checkpoint(folder.write("model.gguf", bytes)));
}

TEST_CASE("a folder's template comes from the file that transformers prefers") {
  CHECK(load_folder({}).chat_template.empty());
  Entries files = {{"tokenizer_config.json", R"({"chat_template":"config"})"}};
  CHECK(load_folder(files).chat_template == "config");
  files["tokenizer_config.json"] = R"({"chat_template":[{"name":"tool_use","template":"tools"},)"
                                   R"({"name":"default","template":"named"}]})";
  CHECK(load_folder(files).chat_template == "named");
  CHECK(load_folder(files).tool_template == "tools");
  files["chat_template.json"] = R"({"chat_template":"json"})";
  CHECK(load_folder(files).chat_template == "json");
  files["chat_template.jinja"] = "\xEF\xBB\xBFjinja";
  files["additional_chat_templates/tool_use.jinja"] = "jinja tools";
  CHECK(load_folder(files).chat_template == "jinja");
  CHECK(load_folder(files).tool_template == "jinja tools");
}

TEST_CASE("a folder gives its special tokens, end tokens and sampling") {
  CHECK(load_folder({}).end_tokens == Tokens{1});
  const TextAssets assets = load_folder(
      {{"tokenizer_config.json", R"({"eos_token":{"content":"</s>"},"bos_token":null})"},
       {"special_tokens_map.json", R"({"eos_token":"b","bos_token":"<s>"})"},
       {"generation_config.json", R"({"eos_token_id":[4,2],"temperature":0.6,"top_k":20,)"
                                  R"("top_p":0.9,"min_p":0.1,"repetition_penalty":1.5})"}});
  CHECK((assets.special_tokens == Entries{{"bos_token", "<s>"}, {"eos_token", "</s>"}}));
  CHECK(assets.end_tokens == Tokens{2, 4});
  const Sampling& s = assets.sampling;
  CHECK(std::vector{s.temperature, s.top_p, s.min_p, s.repetition_penalty} ==
        std::vector{0.6, 0.9, 0.1, 1.5});
  CHECK(s.top_k == 20);
  CHECK(load_folder({{"tokenizer_config.json", R"({"eos_token":"ab"})"}}).end_tokens ==
        Tokens{1, 2});
  const auto greedy =
      load_folder({{"generation_config.json", R"({"do_sample":false,"top_k":-1})"}});
  CHECK(greedy.sampling.temperature == 0);
  CHECK(greedy.sampling.top_k == 0);
}

TEST_CASE("a GGUF file gives its tokens, template and sampling") {
  const TextAssets assets = load_gguf(gguf_with({{"tokenizer.chat_template", Gguf::text("chat")},
                                                 {"tokenizer.ggml.eos_token_id", Gguf::whole(3)},
                                                 {"tokenizer.ggml.eot_token_id", Gguf::whole(1)},
                                                 {"tokenizer.ggml.eom_token_id", Gguf::whole(-1)},
                                                 {"general.sampling.temp", Gguf::real(0.5)},
                                                 {"general.sampling.top_k", Gguf::whole(7)}}));
  CHECK(assets.chat_template == "chat");
  CHECK(assets.end_tokens == Tokens{1, 3, 4});
  CHECK((assets.special_tokens == Entries{{"bos_token", "<s>"}, {"eos_token", "<s>"}}));
  CHECK(assets.sampling.temperature == 0.5);
  CHECK(assets.sampling.top_k == 7);
  CHECK(assets.tokenizer->encode({"<s>ab<t><s>", {{3, 11}}}) == Tokens{3, 2, 5});
  CHECK(assets.tokenizer->piece(6).empty());
  CHECK(assets.tokenizer->prefix() == Tokens{3});
  const Entries no_start = {{"tokenizer.ggml.add_bos_token", Gguf::flag(false)}};
  CHECK(load_gguf(gguf_with(no_start)).tokenizer->prefix().empty());
}

TEST_CASE("a wrong tokenizer.json is refused by name") {
  const std::vector<std::array<std::string, 3>> cases = {
      {R"("BPE")", R"("Unigram")", "\"Unigram\""},
      {R"("BPE")", R"("BPE","byte_fallback":true)", "SentencePiece"},
      {R"("BPE")", R"("BPE","dropout":0.1)", "dropout"},
      {R"("BPE")", R"("BPE","end_of_word_suffix":"</w>")", "end_of_word_suffix"},
      {"Split", "Metaspace", "SentencePiece"},
      {"Split", "Punctuation", "\"Punctuation\""},
      {"Split", "ByteLevel", "after ByteLevel"},
      {"ByteLevel", "Digits", "no ByteLevel"},
      {"NFC", "NFKC", "\"NFKC\""},
      {"Isolated", "Contiguous", "\"Contiguous\""},
      {"TemplateProcessing", "BertProcessing", "\"BertProcessing\""},
      {"{L}+", "{L}(", "missing closing parenthesis"},
      {R"("ab":2)", R"("ab":1)", "two tokens have id 1"},
      {R"("ab":2)", R"("ab":4000000000)", "the id of token \"ab\""},
      {R"("ab":2)", R"("ba":2)", "a merge needs token \"ab\""},
      {R"(["a","b"])", R"("ab")", "not two tokens"},
      {"</s>", "ab", "two ids"},
      {"[3]", "[5]", "start token"},
      {std::string(kTokenizer), "version https://git-lfs.github.com/spec/v1", "Git LFS"}};
  for (const auto& [from, to, expected] : cases) {
    std::string text(kTokenizer);
    text.replace(text.find(from), from.size(), to);
    CHECK_THAT(refusal([&] {
                 load_folder({{"tokenizer.json", text}});
               }),
               ContainsSubstring(expected) && ContainsSubstring("tokenizer.json"));
  }
}

TEST_CASE("a folder without tokenizer.json, or with wrong defaults, is refused by name") {
  const ScratchFolder folder;
  const auto load = [&] { load_text_assets({folder.path(), REPRISE_FORMAT_HUGGING_FACE}); };
  CHECK_THAT(refusal(load), ContainsSubstring("no tokenizer.json"));
  folder.write("tokenizer.model", "");
  CHECK_THAT(refusal(load), ContainsSubstring("SentencePiece"));
  const Entries cases = {{R"({"eos_token_id":5})", "end token 5"},
                         {R"({"top_p":2})", "top_p"},
                         {R"({"temperature":"hot"})", "temperature is not a number"}};
  for (const auto& entry : cases) {
    CHECK_THAT(refusal([&] {
                 load_folder({{"generation_config.json", entry.first}});
               }),
               ContainsSubstring(entry.second));
  }
}

TEST_CASE("a wrong GGUF tokenizer is refused by name") {
  const std::vector<std::array<std::string, 3>> cases = {
      {"model", Gguf::text("llama"), "SentencePiece"},
      {"model", Gguf::text("bert"), "\"bert\""},
      {"pre", Gguf::text("tekken"), "\"tekken\""},
      {"pre", Gguf::text("default"), "does not name its pre-tokenizer"},
      {"tokens", Gguf::whole(1), "no tokenizer.ggml.tokens"},
      {"token_type", Gguf::integers({1}), "token_type"},
      {"eos_token_id", Gguf::whole(7), "eos_token_id is 7"},
      {"eos_token_id", Gguf::real(1e30F), "eos_token_id"}};
  for (const auto& [key, value, expected] : cases) {
    const std::string bytes = gguf_with({{"tokenizer.ggml." + key, value}});
    CHECK_THAT(refusal([&] { load_gguf(bytes); }), ContainsSubstring(expected));
  }
}

TEST_CASE("a corrupted tokenizer is refused, or gives ids within its size") {
  const bool is_gguf = GENERATE(false, true);
  const ScratchFolder folder;
  const std::string bytes = is_gguf ? gguf_with({}) : std::string(kTokenizer);
  std::mt19937 random(1);
  int loaded = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const auto path = folder.write("tokenizer.json", corrupted(bytes, random));
    refusal([&] {
      const TextAssets assets = load_text_assets(
          is_gguf ? open_checkpoint(path) : Checkpoint{folder.path(), REPRISE_FORMAT_HUGGING_FACE});
      for (const Token token : assets.tokenizer->encode({"<s>abba b\xFF</s><t>"})) {
        REQUIRE(static_cast<std::size_t>(token) < assets.tokenizer->size());
      }
      ++loaded;
    });
  }
  CHECK((loaded > 50 && loaded < 2500));
}

}  // namespace
}  // namespace reprise::test
