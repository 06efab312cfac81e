#include "core/text/tokenizer/text_assets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/model/file_checks.hpp"
#include "core/text/tokenizer/asset_readers.hpp"

namespace reprise {
namespace {

void check_sampling(const Sampling& sampling, const std::filesystem::path& model) {
  const auto check = [&](std::string_view name, double value, bool is_valid) {
    if (is_valid && std::isfinite(value)) return;
    refuse_file(model, fmt::format("gives {} the default {}, which is out of range; correct it in "
                                   "generation_config.json or the GGUF key general.sampling.*",
                                   name, value));
  };
  check("temperature", sampling.temperature, sampling.temperature >= 0);
  check("top_p", sampling.top_p, sampling.top_p >= 0 && sampling.top_p <= 1);
  check("min_p", sampling.min_p, sampling.min_p >= 0 && sampling.min_p <= 1);
  check("repetition_penalty", sampling.repetition_penalty, sampling.repetition_penalty > 0);
}

}  // namespace

TextAssets load_text_assets(const Checkpoint& checkpoint) {
  TextAssets assets = checkpoint.format == REPRISE_FORMAT_GGUF ? read_gguf_assets(checkpoint)
                                                               : read_folder_assets(checkpoint);
  std::vector<Token>& ends = assets.end_tokens;
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  if (!ends.empty() && static_cast<std::size_t>(ends.back()) >= assets.tokenizer->size()) {
    refuse_damaged(checkpoint.path,
                   fmt::format("its end token {} is not in its vocabulary", ends.back()));
  }
  check_sampling(assets.sampling, checkpoint.path);
  return assets;
}

}  // namespace reprise
