#include "core/lib/hub/listing.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/lib/base/file.hpp"
#include "core/lib/base/json.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::hub {
namespace {

constexpr std::size_t kLargestJson = 64 << 20;
constexpr int kMostPages = 100;

/// Null if `object` is none, or lacks the key.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

[[noreturn]] void refuse_answer(std::string_view fault) {
  throw Error(fmt::format("the hub's answer {}; check HF_ENDPOINT", fault));
}

/// Replaces `path` by that of the next page, or by nothing.
Json fetch_page(Client& client, std::string& path) {
  std::string body;
  with_retries([&] {
    body.clear();
    path = client.get(path, {}, [&body](std::uint64_t /*position*/, std::string_view bytes) {
      if (body.append(bytes).size() > kLargestJson)
        refuse_answer("is over " + format_size(kLargestJson));
    });
  });
  try {
    return parse_json(body, "");
  } catch (const Error&) {
    refuse_answer("is not JSON");
  }
}

void add(Listing& listing, const std::string& name, const Json& size, const Json& sha1,
         const Json& sha256) {
  if (!is_listed_name(name) || !size.is_number_unsigned()) return;
  const std::string digest = text_of(sha256.is_null() ? sha1 : sha256);
  const bool valid = is_hex(digest, sha256.is_null() ? kSha1Digits : kSha256Digits);
  listing[name] = {size.get<std::uint64_t>(), valid ? digest : ""};
}

}  // namespace

std::string fetch_commit(Client& client, const HubId& id) {
  std::string path = fmt::format("/api/models/{}/revision/", id.repository);
  for (const char letter : id.revision) path += letter == '/' ? "%2F" : std::string(1, letter);
  std::string commit = text_of(member(fetch_page(client, path), "sha"));
  if (!is_hex(commit, kSha1Digits)) refuse_answer("names no commit");
  return commit;
}

Listing fetch_listing(Client& client, const HubId& id, const std::string& commit) {
  Listing listing;
  std::string path = fmt::format("/api/models/{}/tree/{}?recursive=true", id.repository, commit);
  for (int pages = 0; !path.empty(); ++pages) {
    if (pages == kMostPages) refuse_answer(fmt::format("has over {} pages", kMostPages));
    const Json page = fetch_page(client, path);
    if (!page.is_array()) refuse_answer("is no list of files");
    for (const Json& entry : page) {
      if (text_of(member(entry, "type")) != "file") continue;
      add(listing, text_of(member(entry, "path")), member(entry, "size"), member(entry, "oid"),
          member(member(entry, "lfs"), "oid"));
    }
  }
  return listing;
}

Listing read_saved_listing(const std::filesystem::path& file) {
  Json saved;
  try {
    saved = parse_json(read_text_file(file, kLargestJson), "");
  } catch (const Error&) {
    return {};
  }
  Listing listing;
  if (member(saved, "format_version") != 1) return listing;
  for (const auto& entry : member(saved, "files").items()) {
    add(listing, entry.key(), member(entry.value(), "size"), member(entry.value(), "blob_id"),
        member(entry.value(), "lfs_sha256"));
  }
  return listing;
}

std::vector<std::string> read_shard_names(const std::filesystem::path& index) {
  const Json parsed = parse_json(read_text_file(index, kLargestJson), index.string());
  std::set<std::string> names;
  for (const Json& shard : member(parsed, "weight_map")) names.insert(text_of(shard));
  if (names.empty()) throw Error(index.string() + " names no weights; use another model");
  return {names.begin(), names.end()};
}

}  // namespace reprise::hub
