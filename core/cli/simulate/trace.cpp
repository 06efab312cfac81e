#include "core/cli/simulate/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/engine/cache/page_chain.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/json.hpp"

namespace reprise::simulate {
namespace {
namespace fs = std::filesystem;

constexpr std::uint64_t kLongestPrompt = 1 << 24;

class TraceReader {
 public:
  TraceReader(const fs::path& file, const Key& root, std::vector<TracedRequest>& requests)
      : name_(file.string()), root_(root), requests_(requests) {}

  void read(double start) {
    const Json trace = parse_json(read_text_file(name_, kLargestTrace), name_);
    if (trace.contains("block_size")) block_tokens_ = count(trace, "block_size");
    if (block_tokens_ == 0) refuse("\"block_size\" is 0");
    read_list(trace, start);
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    throw Error(
        fmt::format("{} is no block trace: {}; docs/research.md has the format", name_, fault));
  }

  const Json& list(const Json& entry, const char* key) const {
    if (!entry.contains(key) || !entry[key].is_array())
      refuse(fmt::format("a list \"{}\" is missing", key));
    return entry[key];
  }

  std::uint32_t count(const Json& entry, const char* key) const {
    if (!entry.contains(key) || !entry[key].is_number_unsigned() || entry[key] > kLongestPrompt) {
      refuse(fmt::format("\"{}\" must be a whole number up to {}", key, kLongestPrompt));
    }
    return entry[key];
  }

  /// A sub-agent's times count from its own start.
  void read_list(const Json& owner, double start) {
    for (const Json& entry : list(owner, "requests")) {
      if (!entry.contains("t") || !entry["t"].is_number() || entry["t"] < 0 || entry["t"] > 1e9) {
        refuse("\"t\" must be a number of seconds");
      }
      const double time = start + entry["t"].get<double>();
      if (entry.contains("requests")) {
        read_list(entry, time);
      } else {
        requests_.push_back(
            {time, count(entry, "in"), pages_of(list(entry, "hash_ids"), count(entry, "in"))});
      }
    }
  }

  /// The last token is always read, for its logits.
  std::vector<Key> pages_of(const Json& ids, std::uint32_t tokens) const {
    const std::uint64_t known =
        std::min<std::uint64_t>(ids.size() * block_tokens_, std::max(tokens, 1U) - 1);
    std::vector<Key> pages;
    for (std::uint64_t end = cache::kPageTokens; end <= known; end += cache::kPageTokens) {
      KeyBuilder key("reprise.simulated-page");
      key.key(pages.empty() ? root_ : pages.back());
      for (std::uint64_t block = (end - cache::kPageTokens) / block_tokens_;
           block * block_tokens_ < end; ++block) {
        if (!ids[block].is_number_integer()) refuse("\"hash_ids\" must be whole numbers");
        key.number(ids[block].get<std::uint64_t>());
      }
      pages.push_back(key.finish());
    }
    return pages;
  }

  const std::string name_;
  const Key root_;
  std::vector<TracedRequest>& requests_;
  std::uint64_t block_tokens_ = 64;
};

std::set<fs::path> files_at(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path)) {
    if (entry.path().extension() == ".json") files.insert(entry.path());
  }
  return files;
}

}  // namespace

std::vector<TracedRequest> read_traces(const std::vector<fs::path>& paths, double stagger) {
  std::vector<TracedRequest> requests;
  std::uint32_t files = 0;
  for (const fs::path& path : paths) {
    for (const fs::path& file : files_at(path)) {
      TraceReader(file, KeyBuilder("reprise.simulated-root").number(files).finish(), requests)
          .read(files * stagger);
      ++files;
    }
  }
  if (std::ranges::all_of(requests, [](const TracedRequest& it) { return it.pages.empty(); })) {
    throw Error(fmt::format(
        "the traces have no prompt of over {} tokens; name .json files, or a folder of them",
        cache::kPageTokens));
  }
  std::ranges::stable_sort(requests, {}, &TracedRequest::time);
  return requests;
}

}  // namespace reprise::simulate
