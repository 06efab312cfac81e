// What a repository holds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/lib/hub/http.hpp"
#include "core/lib/hub/hub_id.hpp"

namespace reprise::hub {

struct RemoteFile {
  std::uint64_t size = 0;
  std::string digest;  ///< SHA-256 or git's SHA-1, in hex; empty if the hub gave neither.
};

inline constexpr const char* kTokenizer = "tokenizer.json";
inline constexpr const char* kToolTemplate = "additional_chat_templates/tool_use.jinja";

/// Whether a model may need a file, and its name is safe. Of those in a subfolder, that is so only
/// for GGUF files, kToolTemplate, and the settings of sentence-transformers' modules.
inline bool is_listed_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  if (slash == name.npos) return is_plain_name(name);
  return (name.ends_with(".gguf") || name == kToolTemplate || name.ends_with("/config.json")) &&
         is_plain_name(name.substr(0, slash)) && is_plain_name(name.substr(slash + 1));
}

/// A repository's files that pass is_listed_name().
using Listing = std::map<std::string, RemoteFile>;

inline std::vector<std::string> names_in(const Listing& listing) {
  std::vector<std::string> names;
  for (const auto& [name, file] : listing) names.push_back(name);
  return names;
}

inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

inline bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

/// What a Client asks for to get a file.
inline std::string download_path(const HubId& id, const std::string& commit,
                                 const std::string& name) {
  return "/" + id.repository + "/resolve/" + commit + "/" + name;
}

/// The commit that the id's revision stands for now. All of these throw Error.
std::string fetch_commit(Client& client, const HubId& id);
Listing fetch_listing(Client& client, const HubId& id, const std::string& commit);

/// The listing that huggingface_hub saves beside a snapshot; empty if there is none that we can
/// read.
Listing read_saved_listing(const std::filesystem::path& file);

/// The files that a model.safetensors.index.json names.
std::vector<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace reprise::hub
