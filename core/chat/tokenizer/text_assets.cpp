#include "core/chat/tokenizer/text_assets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/chat/tokenizer/asset_readers.hpp"
#include "core/lib/checkpoint/file_checks.hpp"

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

void adopt_sampling(const StatedSampling& stated, TextAssets& assets) {
  // llama.cpp's defaults, with which most published files have been tried.
  constexpr StatedSampling kUsual{.temperature = 0.8, .top_k = 40, .top_p = 0.95, .min_p = 0.05};
  assets.states_cut_off = stated.top_k || stated.top_p || stated.min_p;
  const StatedSampling& cuts = assets.states_cut_off ? stated : kUsual;
  Sampling& sampling = assets.sampling;
  sampling.temperature = stated.temperature.value_or(cuts.temperature.value_or(1));
  // Files say "keep all" with 0 or a negative number.
  const double top_k = cuts.top_k.value_or(0);
  sampling.top_k = top_k >= 1 && top_k <= UINT32_MAX ? static_cast<std::uint32_t>(top_k) : 0;
  sampling.top_p = cuts.top_p.value_or(1);
  sampling.min_p = cuts.min_p.value_or(0);
}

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
