// How a model on the hub is named.
#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <string_view>

namespace reprise {

/// OWNER/NAME[@REVISION][:GGUF], where GGUF is a file's name or a quantization such as Q8_0.
/// REVISION may have slashes, as in refs/pr/1. The hub's address, such as "hf.co/", may come first.
struct HubId {
  std::string repository;
  std::string revision = "main";
  std::string gguf;
};

/// Whether `name` is safe as it stands, both as one part of a path and in a URL.
inline bool is_plain_name(std::string_view name) {
  constexpr std::size_t kLongest = 200;
  return !name.empty() && name.size() <= kLongest && name[0] != '.' &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

/// Whether every part of `path` between slashes is a plain name.
inline bool is_plain_path(std::string_view path) {
  for (std::size_t slash = 0; (slash = path.find('/')) != path.npos;
       path.remove_prefix(slash + 1)) {
    if (!is_plain_name(path.substr(0, slash))) return false;
  }
  return is_plain_name(path);
}

/// Empty if `text` can only be meant as a path.
inline std::optional<HubId> parse_hub_id(std::string_view text) {
  for (const std::string_view address :
       {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (text.starts_with(address)) text.remove_prefix(address.size());
  }
  HubId id;
  const auto take_suffix = [&text](char mark, std::string& part) {
    const std::size_t at = text.find(mark);
    if (at == text.npos) return true;
    part = text.substr(at + 1);
    text = text.substr(0, at);
    return is_plain_path(part);
  };
  if (!take_suffix(':', id.gguf) || !take_suffix('@', id.revision)) return {};
  const std::size_t slash = text.find('/');
  if (slash == text.npos || !is_plain_name(text.substr(0, slash)) ||
      !is_plain_name(text.substr(slash + 1)) || (id.gguf.empty() && text.ends_with(".gguf"))) {
    return {};
  }
  id.repository = text;
  return id;
}

}  // namespace reprise
