// check_history TEMPLATE VOCABULARY CONTROL...: plays random conversations, for the Python tests.
//
// VOCABULARY is a model, or "-" for a tiny one with these control tokens. The template must never
// write the first of them. Prints {"counts": {...}, "examples": {...}}: see rehearsal.hpp.
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/base/file.hpp"
#include "core/base/json.hpp"
#include "core/text/tokenizer/text_assets.hpp"
#include "tests/unit/history/rehearsal.hpp"

int main(int argc, char** argv) try {
  using namespace reprise;
  if (argc < 4) throw Error("usage: check_history TEMPLATE VOCABULARY CONTROL...");
  const auto tokenizer =
      argv[2] == std::string_view("-")
          ? std::make_shared<const Tokenizer>(test::history_vocabulary({argv + 3, argv + argc}))
          : load_text_assets(open_checkpoint(argv[2])).tokenizer;
  const ChatTemplate chat_template(read_text_file(argv[1], 1 << 20), argv[1],
                                   {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  Prompter prompter(chat_template, *tokenizer, {});
  const Prompter plain(chat_template, *tokenizer, {Prompter::Mode::as_template});
  test::Findings findings;
  test::Rehearsal rehearsal(chat_template, *tokenizer, argv[3], findings);
  for (unsigned seed = 0; seed < 24; ++seed) rehearsal.play(prompter, plain, seed);
  std::cout << dump_json({{"counts", findings.counts}, {"examples", findings.examples}});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
