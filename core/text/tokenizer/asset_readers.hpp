// One reader for each format. load_text_assets checks the values that they find.
#pragma once

#include "core/text/tokenizer/text_assets.hpp"

namespace reprise {

TextAssets read_folder_assets(const Checkpoint& checkpoint);
TextAssets read_gguf_assets(const Checkpoint& checkpoint);

/// Files say "keep all" with 0 or a negative number.
inline std::uint32_t to_top_k(double number) {
  return number >= 1 && number <= UINT32_MAX ? static_cast<std::uint32_t>(number) : 0;
}

}  // namespace reprise
