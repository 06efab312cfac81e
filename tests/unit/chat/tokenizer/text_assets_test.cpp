#include "core/chat/tokenizer/text_assets.hpp"

#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/unit/chat/tokenizer/sample_files.hpp"

namespace reprise::test {
namespace {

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

TEST_CASE("a folder with wrong defaults is refused by name") {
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

TEST_CASE("a GGUF file's end token must be in its vocabulary") {
  const auto refusal_of = [](const std::string& id) {
    return refusal([&] { load_gguf(gguf_with({{"tokenizer.ggml.eos_token_id", id}})); });
  };
  CHECK_THAT(refusal_of(Gguf::whole(7)), ContainsSubstring("eos_token_id is 7"));
  CHECK_THAT(refusal_of(Gguf::real(1e30F)), ContainsSubstring("eos_token_id"));
}

}  // namespace
}  // namespace reprise::test
