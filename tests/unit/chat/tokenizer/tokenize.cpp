// tokenize MODEL, for the tests that compare the tokenizer with others.
//
// Reads a JSON list of {"text": string, "literal": [[begin, end], ...]}, with offsets in bytes, and
// prints {"ids": [[id, ...], ...], "decoded": [string, ...]} with the model's other text assets.
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "core/chat/tokenizer/text_assets.hpp"
#include "core/engine/plugin/registry.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/platform.hpp"

namespace reprise {
namespace {

Json tokenize(const TextAssets& assets, const Json& cases) {
  Json ids = Json::array();
  Json decoded = Json::array();
  for (const Json& item : cases) {
    PromptText prompt{item.at("text").get<std::string>()};
    for (const Json& span : item.at("literal")) prompt.literal.push_back({span.at(0), span.at(1)});
    const std::vector<Token> tokens = assets.tokenizer->encode(prompt);
    std::string text;
    for (const Token token : tokens) text += assets.tokenizer->piece(token);
    ids.push_back(tokens);
    decoded.push_back(text);
  }
  return {{"ids", std::move(ids)},
          {"decoded", std::move(decoded)},
          {"prefix", assets.tokenizer->prefix()},
          {"suffix", assets.tokenizer->suffix()},
          {"end_tokens", assets.end_tokens},
          {"special_tokens", assets.special_tokens},
          {"chat_template", assets.chat_template}};
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: tokenize MODEL < CASES.json");
  const std::filesystem::path shipped = reprise::install_folder() / "lib/reprise/plugins";
  reprise::PluginRegistry plugins({shipped / "bpe.so", shipped / "wordpiece.so"}, {}, shipped);
  const reprise::Checkpoint checkpoint = reprise::open_checkpoint(argv[1]);
  const auto assets = load_text_assets(checkpoint, load_tokenizer(checkpoint, plugins));
  std::ios::sync_with_stdio(false);
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const reprise::Json cases = reprise::parse_json(input, "the input");
  std::cout << reprise::dump_json(reprise::tokenize(assets, cases));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
