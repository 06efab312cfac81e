// dump_logits MODEL TOKENS.i32 OUT.f32 [KEY=VALUE]...
// Writes one row of logits for each token, for comparison with other implementations.
#include <fstream>
#include <iostream>

#include "core/engine/model/load_model.hpp"
#include "core/lib/base/error.hpp"

using namespace reprise;

namespace {

void dump(Runner& runner, std::span<const Token> tokens, std::ostream& out) {
  const auto sequence = runner.create();
  if (!sequence->reserve(tokens.size())) throw Error("the tokens do not fit");
  while (!tokens.empty()) {
    const std::size_t count = std::min<std::size_t>(tokens.size(), runner.capacity().step_outputs);
    std::vector<float> logits(count * runner.capacity().vocabulary);
    const Feed feed{sequence.get(), tokens.first(count), logits};
    runner.step({&feed, 1});
    out.write(reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float));
    tokens = tokens.subspan(count);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: dump_logits MODEL TOKENS.i32 OUT.f32 [KEY=VALUE]...");
  Runtime runtime = start_runtime({.assignments = {argv + 4, argv + argc}});
  const auto runner = load_model(runtime, runtime.plugins.backend(runtime.settings.backend),
                                 open_checkpoint(argv[1]));
  const File file(argv[2]);
  std::vector<Token> tokens(file.size() / sizeof(Token));
  file.read(0, tokens.size() * sizeof(Token), tokens.data());
  std::ofstream out(argv[3], std::ios::binary);
  dump(*runner, tokens, out);
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
