// The command `reprise bench`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise {

struct BenchOptions {
  std::vector<std::uint32_t> depths{0};  ///< Tokens that are in the sequence before each measure.
  std::uint32_t prefill = 512;           ///< 0 leaves that measure out.
  std::uint32_t decode = 128;
  std::uint32_t streams = 1;  ///< Above 1, decoding that many at once is measured too.
  std::uint32_t repeats = 3;
  bool ceilings = true;
  bool ops = true;              ///< See bench_ops.hpp.
  std::vector<std::string> kv;  ///< See bench_kv.hpp.
  std::string against;          ///< See bench_profiles.hpp.
  std::filesystem::path text;   ///< The text that those two measure on.
  bool json = false;
};

/// The tokens of `file`, or of `otherwise` if that is empty. Throws Error if there are none.
std::vector<Token> bench_tokens(const Tokenizer& tokenizer, const std::filesystem::path& file,
                                const char* otherwise);

/// `reprise bench`: the backend's tokens a second, and its time by op, on random tokens and without
/// sampling. Like a server, it takes shortlists in place of whole rows if the backend gives them.
int bench(Runtime& runtime, const BenchOptions& options);

}  // namespace reprise
