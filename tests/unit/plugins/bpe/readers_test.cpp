// What the plugin refuses in tokenizer.json and in a GGUF file, and what it passes on.
#include <array>

#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/unit/chat/tokenizer/sample_files.hpp"

namespace reprise::test {
namespace {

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
      {R"(["a","b"])", R"(["a"])", "model.merges[0] is not two tokens"},
      {R"("added_tokens":)", R"("added_tokens":5,"others":)", "added_tokens is not a list"},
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

TEST_CASE("a folder without tokenizer.json is refused by name") {
  const ScratchFolder folder;
  const auto load = [&] { load_text_assets({folder.path(), REPRISE_FORMAT_HUGGING_FACE}); };
  CHECK_THAT(refusal(load), ContainsSubstring("no tokenizer.json"));
  folder.write("tokenizer.model", "");
  CHECK_THAT(refusal(load), ContainsSubstring("SentencePiece"));
}

TEST_CASE("another kind of vocabulary is left to other plugins, and a damaged one is not") {
  const auto is_passed_on = [](const auto& load) {
    return refusal(load).ends_with("plugins.path");
  };
  const auto with_model = [](const std::string& model) {
    return [=] { load_folder({{"tokenizer.json", R"({"model":)" + model + "}"}}); };
  };
  CHECK(is_passed_on(with_model(R"({"type":"WordPiece","vocab":{}})")));
  CHECK(is_passed_on(with_model(R"({"vocab":{}})")));
  CHECK(is_passed_on(with_model(R"({"type":"BPE","vocab":{},"merges":[],"byte_fallback":true})")));
  CHECK_FALSE(is_passed_on(with_model(R"({"type":"BPE","vocab":{}})")));
  const auto with_key = [](const std::string& key, const std::string& value) {
    return [=] { load_gguf(gguf_with({{"tokenizer.ggml." + key, value}})); };
  };
  CHECK(is_passed_on(with_key("model", Gguf::text("t5"))));
  CHECK(is_passed_on(with_key("pre", Gguf::text("falcon"))));
  CHECK_FALSE(is_passed_on(with_key("merges", Gguf::texts({"a c"}))));
}

TEST_CASE("a wrong GGUF tokenizer is refused by name") {
  const std::vector<std::array<std::string, 3>> cases = {
      {"model", Gguf::text("llama"), "SentencePiece"},
      {"model", Gguf::text("bert"), "\"bert\""},
      {"pre", Gguf::text("falcon"), "\"falcon\""},
      {"pre", Gguf::text("default"), "does not name its pre-tokenizer"},
      {"tokens", Gguf::whole(1), "no tokenizer.ggml.tokens"},
      {"token_type", Gguf::integers({1}), "token_type"},
      {"bos_token_id", Gguf::whole(7), "bos_token_id is 7"}};
  for (const auto& [key, value, expected] : cases) {
    const std::string bytes = gguf_with({{"tokenizer.ggml." + key, value}});
    CHECK_THAT(refusal([&] { load_gguf(bytes); }), ContainsSubstring(expected));
  }
}

TEST_CASE("a vocabulary of characters is taken only in Gemma's form") {
  const std::string gemma =
      R"({"normalizer":{"type":"Replace","pattern":{"String":" "},"content":"▁"},)"
      R"("pre_tokenizer":null,"model":{"type":"BPE","byte_fallback":true,"merges":[["▁","a"]],)"
      R"("vocab":{"<0x61>":0,"<0xFF>":1,"<0xC3>":2,"<0xA9>":3,"a":4,"▁":5,"▁a":6}}})";
  const auto tokenizer = load_folder({{"tokenizer.json", gemma}}).tokenizer;
  CHECK(tokenizer->encode({"a a\xFF é\xC3"}) == std::vector<Token>{4, 6, 1, 5, 2, 3, 2});
  CHECK((tokenizer->piece(0) == "a" && tokenizer->piece(6) == " a"));
  CHECK(
      (tokenizer->find("<0x61>") == 0 && tokenizer->find("a") == 4 && tokenizer->find("▁a") == 6));

  const std::vector<std::array<std::string, 3>> cases = {
      {"Replace", "Prepend", "not normalized as Gemma's"},
      {"null", R"({"type":"Metaspace"})", "\"Metaspace\""},
      {"true", R"(true,"ignore_merges":true)", "ignore_merges"}};
  for (const auto& [from, to, expected] : cases) {
    std::string text = gemma;
    text.replace(text.find(from), from.size(), to);
    CHECK_THAT(refusal([&] {
                 load_folder({{"tokenizer.json", text}});
               }),
               ContainsSubstring(expected));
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
