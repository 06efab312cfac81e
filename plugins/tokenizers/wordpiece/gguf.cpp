// Reads a vocabulary from the keys of a GGUF file.
#include "vocabulary.hpp"

namespace reprise::wordpiece {

Vocabulary read_gguf_vocabulary(const TokenizerSource& source) {
  const auto key = [](const char* name) { return std::string("tokenizer.ggml.") + name; };
  if (text_of(source, key("model")) != "bert")
    decline(source.path(), "has no WordPiece vocabulary");
  const GgufTokens listed = read_gguf_tokens(source);
  Vocabulary vocabulary{.origin = source.path(),
                        .tokens = {listed.spellings.begin(), listed.spellings.end()},
                        .start_mark = "\xE2\x96\x81"};
  for (Token id = 0; static_cast<std::size_t>(id) < listed.types.size(); ++id) {
    if (listed.types[id] == GgufTokens::kUnused) vocabulary.tokens[id].clear();
    if (!GgufTokens::is_added(listed.types[id])) continue;
    std::string text = vocabulary.tokens[id];
    if (text.starts_with(vocabulary.start_mark)) text.erase(0, vocabulary.start_mark.size());
    const bool control = listed.types[id] != GgufTokens::kUserDefined;
    vocabulary.added.push_back(
        {.text = std::move(text), .id = id, .control = control, .normalized = !control});
  }

  // Older files do not say, and a model that was trained on lower case has no token for a capital.
  const bool has_capitals = std::ranges::count(vocabulary.tokens, vocabulary.start_mark + "A") > 0;
  const bool lowers_case = flag_of(source, key("normalizer.lowercase"), !has_capitals);
  vocabulary.normalizer = {
      .cleans = true,
      .isolates_ideographs = true,
      .strips_accents = flag_of(source, key("normalizer.strip_accents"), lowers_case),
      .lowers_case = lowers_case};

  const auto special = [&](std::initializer_list<const char*> names, std::string_view spelling) {
    for (const char* name : names) {
      if (const auto id = gguf_id_of(source, key(name), vocabulary.tokens.size())) return *id;
    }
    return vocabulary.require(spelling);
  };
  vocabulary.unknown = special({"unknown_token_id"}, "[UNK]");
  vocabulary.prefix = {special({"cls_token_id", "bos_token_id"}, "[CLS]")};
  vocabulary.suffix = {special({"seperator_token_id"}, "[SEP]")};  // The format spells it so.
  return vocabulary;
}

}  // namespace reprise::wordpiece
