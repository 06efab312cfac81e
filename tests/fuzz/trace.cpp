// A block trace, and its simulation on the kind of model that the first byte chooses.
#include "core/cli/simulate/trace.hpp"

#include <array>

#include "core/cli/simulate/optimum.hpp"
#include "core/cli/simulate/simulation.hpp"
#include "core/engine/cache/page_chain.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {

std::vector<std::string> seeds() {
  const std::string_view list = R"({"block_size":64,"system_tokens":130,"requests":[
    {"t":0,"in":300,"hash_ids":[1,2,3,4],"api_time":2.5,"out":90,"stop":"tool_use"},
    {"t":3,"tool_tokens":5,"requests":[{"t":0,"in":200,"hash_ids":[1,2,9],"owner":7}]},
    {"t":9,"in":520,"hash_ids":[1,2,3,4,5,6,7,8],"conversation":4,"stop":null}]})";
  const std::string_view lines = R"({"reprise_trace":1,"block_size":128}
{"t":1,"in":300,"out":99,"hash_ids":[1,2],"reply_ids":[3]}
{"t":2,"in":4
{"reprise_trace":1,"block_size":128}
{"t":0,"in":400,"stop":"max_tokens","hash_ids":[1,2,3],"reply_ids":[]}
)";
  return {with_choice(0, list), with_choice(3, list), with_choice(1, lines), with_choice(2, lines)};
}

void fuzz(std::string_view input) {
  static const ScratchFolder folder;
  const std::size_t kind = take_choice(input, 4);
  const simulate::ModelShape model{1, kind % 2 * 100, kind < 2 ? 0U : 200U, kind / 2};
  const simulate::Trace trace = simulate::read_traces({folder.write("trace.json", input)}, 0);
  for (const simulate::TracedRequest& request : trace.requests) {
    expect(request.prompt_pages <= request.pages.size(), "a prompt's pages have ids");
    expect(request.start <= request.end, "a request ends after it starts");
  }
  constexpr std::uint64_t kPages = 8;
  const std::array tiers{TierStatus{.name = "ram", .capacity = kPages * cache::kPageTokens}};
  const simulate::Result result = simulate::run(trace, model, sdk::Rules(), tiers);
  expect(result.reused <= cache::kPageTokens * simulate::Optimum(trace).hits(kPages),
         "no policy beats the optimum");
}

}  // namespace reprise::test
