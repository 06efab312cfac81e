#include "core/lib/hub/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/gguf_names.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"
#include "core/lib/hub/judge.hpp"

namespace reprise::hub {
namespace {

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kConfig = "config.json";
constexpr const char* kOptional[] = {"tokenizer_config.json",    "special_tokens_map.json",
                                     "generation_config.json",   "chat_template.jinja",
                                     "chat_template.json",       kToolTemplate,
                                     "preprocessor_config.json", "processor_config.json"};
constexpr const char* kPreferredQuantizations[] = {"Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0",
                                                   "Q4_0",   "BF16",   "F16",  "F32"};

std::string lower(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Those that are a language model or its first part: no sidecar.
std::vector<std::string> gguf_models(const Listing& listing) {
  std::vector<std::string> names;
  for (const auto& [name, file] : listing) {
    if (lower(name).ends_with(".gguf") && !is_sidecar_name(name) &&
        gguf_parts(name).front() == name) {
      names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> with_quantization(std::vector<std::string> names, const std::string& tag) {
  const std::string ending = lower(tag) + ".gguf";
  std::erase_if(names, [&ending](const std::string& part) {
    const std::string name = whole_gguf_name(part);
    if (!lower(name).ends_with(ending)) return true;
    // BF16 is not F16.
    const std::size_t start = name.size() - ending.size();
    return start > 0 && std::isalnum(static_cast<unsigned char>(name[start - 1])) != 0;
  });
  // Some repositories have a model both in one file and in parts.
  const std::set<std::string> found(names.begin(), names.end());
  std::erase_if(names, [&](const std::string& name) {
    return whole_gguf_name(name) != name && found.contains(whole_gguf_name(name));
  });
  // UD-Q4_K_M is unsloth's own mix. It stands for Q4_K_M only if the plain one is not there.
  const auto is_mix = [&ending](const std::string& name) {
    return lower(whole_gguf_name(name)).ends_with("-ud-" + ending);
  };
  if (!std::ranges::all_of(names, is_mix)) std::erase_if(names, is_mix);
  return names;
}

std::string choose_gguf(const Listing& listing, const std::string& wanted) {
  for (const auto& [name, file] : listing) {
    if (wanted.ends_with(".gguf") &&
        (name == wanted || (name.ends_with("/" + wanted) && !listing.contains(wanted))))
      return name;
  }
  const std::vector<std::string> all = gguf_models(listing);
  if (all.empty()) {
    throw Unavailable(fmt::format("it has no {}GGUF model; use a repository that has",
                                  wanted.empty() ? "model.safetensors, nor a " : ""));
  }
  if (wanted.empty() && all.size() == 1) return all[0];
  std::vector<std::string> found =
      wanted.empty() ? std::vector<std::string>() : with_quantization(all, wanted);
  for (const char* tag : kPreferredQuantizations) {
    if (wanted.empty() && found.empty()) found = with_quantization(all, tag);
  }
  if (found.size() == 1) return found[0];
  throw Unavailable(fmt::format("no single GGUF file {}; end the id with \":\" and one of {}",
                                wanted.empty() ? "is the obvious choice" : "matches " + wanted,
                                join(all)));
}

void require_listed(const Listing& listing, const std::string& name) {
  if (listing.contains(name)) return;
  throw Unavailable(fmt::format("it lacks {}; use a complete copy of the model", quote(name)));
}

std::filesystem::path gather_gguf(const Listing& listing, const std::string& wanted,
                                  const Obtain& obtain, const Inspect& inspect) {
  const std::vector<std::string> parts = gguf_parts(choose_gguf(listing, wanted));
  for (const std::string& name : parts) require_listed(listing, name);
  inspect(parts.front());
  if (const auto projector = choose_projector(names_in(listing), parts.front())) obtain(*projector);
  for (std::size_t part = 1; part < parts.size(); ++part) obtain(parts[part]);
  return obtain(parts.front());
}

/// Those from which a tokenizer plugin may read the vocabulary. Some need none.
std::vector<std::string> vocabulary_files(const Listing& listing) {
  if (listing.contains(kTokenizer)) return {kTokenizer};
  constexpr std::uint64_t kLargestRead = 64 << 20;  // by a plugin
  std::vector<std::string> names;
  for (const auto& [name, file] : listing) {
    const bool is_vocabulary = name.starts_with("vocab.") || name == "merges.txt" ||
                               name == "tekken.json" || name == "added_tokens.json" ||
                               name.ends_with(".model") || name.ends_with(".tiktoken");
    if (is_vocabulary && file.size <= kLargestRead) names.push_back(name);
  }
  return names;
}

}  // namespace

std::filesystem::path gather_model(const Listing& listing, const std::string& gguf,
                                   const Obtain& obtain, const Inspect& inspect) {
  if (!gguf.empty() || !(listing.contains(kWeights) || listing.contains(kIndex))) {
    return gather_gguf(listing, gguf, obtain, inspect);
  }
  require_listed(listing, kConfig);
  std::filesystem::path folder = obtain(kConfig).parent_path();
  for (const std::string& name : vocabulary_files(listing)) obtain(name);
  for (const char* name : kOptional) {
    if (listing.contains(name)) obtain(name);
  }
  if (listing.contains(kModulesFile)) {
    obtain(kModulesFile);
    for (const std::string& name : module_settings_files(folder)) {
      if (listing.contains(name)) obtain(name);
    }
  }
  inspect(kConfig);
  const std::vector<std::string> shards = listing.contains(kWeights)
                                              ? std::vector<std::string>{kWeights}
                                              : read_shard_names(obtain(kIndex));
  for (const std::string& name : shards) require_listed(listing, name);
  for (const std::string& name : shards) obtain(name);
  return folder;
}

}  // namespace reprise::hub
