#include "core/lib/checkpoint/gguf_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <span>
#include <string_view>

namespace reprise {
namespace {

constexpr std::string_view kPartEnding = "-#####-of-#####.gguf";
constexpr std::array<std::string_view, 4> kProjectorTypes = {"f16", "bf16", "f32", "q8"};
constexpr std::array<std::string_view, 8> kHeadTypes = {"q8",  "q6",  "q5",   "q4",
                                                        "iq4", "f16", "bf16", "f32"};
/// What the names of drafters start with. Later in a name, "MTP" says that a model has its head.
constexpr std::array<std::string_view, 4> kDrafterKinds = {"mtp", "dflash", "eagle3", "dspark"};

bool has_part_ending(std::string_view name) {
  return name.size() >= kPartEnding.size() &&
         std::ranges::equal(name.substr(name.size() - kPartEnding.size()), kPartEnding,
                            [](unsigned char given, unsigned char wanted) {
                              return wanted == '#' ? std::isdigit(given) != 0 : given == wanted;
                            });
}

/// The runs of letters and digits in a file's own name, in lower case.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : name.substr(name.rfind('/') + 1)) {
    if (std::isalnum(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

bool is_projector_name(const std::string& name) {
  return name.ends_with(".gguf") && std::ranges::count(words_of(name), "mmproj") > 0;
}

bool is_head_name(const std::string& name) {
  return name.ends_with(".gguf") && words_of(name).front() == "mtp";
}

/// `kind` is the word that marks the candidates, and `types` has the best first.
std::optional<std::string> choose_sidecar(const std::vector<std::string>& names,
                                          const std::string& model,
                                          bool (*is_candidate)(const std::string&),
                                          std::string_view kind,
                                          std::span<const std::string_view> types) {
  const std::vector<std::string> model_words = words_of(model);
  std::optional<std::string> best;
  std::pair<std::size_t, std::ptrdiff_t> best_merit;
  for (const std::string& name : names) {
    if (!is_candidate(name)) continue;
    std::vector<std::string> words = words_of(name);
    std::erase_if(words, [kind](const std::string& word) {
      return word == kind || word == "model" || word == "gguf";
    });
    const auto type = std::ranges::find_first_of(types, words);
    if (type != types.end()) {
      const auto at = std::ranges::find(words, *type);
      // A quantized type has more words, as in Q8_0 and Q4_K_M.
      const auto end = std::find_if(at + 1, words.end(), [&](const std::string& word) {
        return type->find('q') == type->npos || word.size() > 2;
      });
      words.erase(at, end);
    }
    const auto named =
        std::search(model_words.begin(), model_words.end(), words.begin(), words.end());
    if (named == model_words.end()) continue;
    const std::pair merit(words.size(), types.end() - type);
    if (best && merit <= best_merit) continue;
    best = name;
    best_merit = merit;
  }
  return best;
}

}  // namespace

std::vector<std::string> gguf_parts(const std::string& name) {
  if (!has_part_ending(name)) return {name};
  const int count = std::stoi(name.substr(name.size() - std::string_view("#####.gguf").size()));
  if (count == 0) return {name};
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf",
                                name.substr(0, name.size() - kPartEnding.size()), part, count));
  }
  return parts;
}

std::string whole_gguf_name(const std::string& name) {
  return has_part_ending(name) ? name.substr(0, name.size() - kPartEnding.size()) + ".gguf" : name;
}

bool is_sidecar_name(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  const bool is_calibration =
      words.front() == "imatrix" || (words.size() > 1 && words[words.size() - 2] == "imatrix");
  return is_projector_name(name) || is_calibration ||
         std::ranges::count(kDrafterKinds, words.front()) > 0;
}

std::optional<std::string> choose_projector(const std::vector<std::string>& names,
                                            const std::string& model) {
  return choose_sidecar(names, model, is_projector_name, "mmproj", kProjectorTypes);
}

std::optional<std::string> choose_head(const std::vector<std::string>& names,
                                       const std::string& model) {
  return choose_sidecar(names, model, is_head_name, "mtp", kHeadTypes);
}

}  // namespace reprise
