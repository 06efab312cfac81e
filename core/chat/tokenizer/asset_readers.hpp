// One reader for each format. load_text_assets checks the values that they find.
#pragma once

#include <optional>

#include "core/chat/tokenizer/text_assets.hpp"

namespace reprise {

TextAssets read_folder_assets(const Checkpoint& checkpoint);
TextAssets read_gguf_assets(const Checkpoint& checkpoint);

/// What a model's files state.
struct StatedSampling {
  std::optional<double> temperature;
  std::optional<double> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
};

/// Sets those four values. Without any cut-off a model would draw from the whole tail of its
/// vocabulary, so one that states none gets the usual ones.
void adopt_sampling(const StatedSampling& stated, TextAssets& assets);

}  // namespace reprise
