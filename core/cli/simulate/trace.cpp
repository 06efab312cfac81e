#include "core/cli/simulate/trace.hpp"

#include <fmt/format.h>
#include <reprise/policy.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/engine/cache/page_chain.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/file.hpp"
#include "core/lib/base/json.hpp"
#include "core/server/block_trace.hpp"

namespace reprise::simulate {
namespace {
namespace fs = std::filesystem;
using cache::kPageTokens;

constexpr std::uint64_t kLongestPrompt = 1 << 24;
/// Else a few bytes of a file could stand for a whole prompt of that length.
constexpr std::uint64_t kLongestBlock = 4096;

/// A field that is null counts as absent.
bool has(const Json& entry, const char* key) {
  return entry.contains(key) && !entry[key].is_null();
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

/// A script that has filtered a server's trace may have spelt BlockTrace::kRunMark anew.
bool starts_run(std::string_view text) {
  return first_line(text).find(R"("reprise_trace")") != text.npos;
}

std::int32_t ending_of(const Json& entry) {
  if (!has(entry, "stop")) return REPRISE_ENDED_TURN;
  const Json& stop = entry["stop"];
  if (stop == "end_turn" || stop == "stop_sequence") return REPRISE_ENDED_TURN;
  if (stop == "tool_use") return REPRISE_ENDED_TOOL_CALL;
  return stop == "max_tokens" ? REPRISE_ENDED_LENGTH : REPRISE_ENDED_CANCELLED;
}

class TraceReader {
 public:
  TraceReader(const fs::path& file, PageId root, std::vector<TracedRequest>& requests)
      : name_(file.string()), root_(root), requests_(requests) {}

  void read(double start) {
    const std::string text = read_text_file(name_, BlockTrace::kLargest);
    if (starts_run(text)) return read_runs(text, start);
    const Json trace = parse_json(text, name_);
    read_block_size(trace);
    read_list(trace, start);
  }

 private:
  /// What the requests of one list have in common, unless they say otherwise.
  struct Agent {
    double start = 0;
    std::uint64_t conversation = 0;
    std::uint32_t preamble_tokens = 0;
  };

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

  std::uint32_t count_or_0(const Json& entry, const char* key) const {
    return has(entry, key) ? count(entry, key) : 0;
  }

  double seconds(const Json& entry, const char* key) const {
    if (!entry.contains(key) || !entry[key].is_number() || entry[key] < 0 || entry[key] > 1e9) {
      refuse(fmt::format("\"{}\" must be a number of seconds", key));
    }
    return entry[key];
  }

  std::uint64_t id(const Json& value, const char* key) const {
    if (!value.is_number_integer()) refuse(fmt::format("\"{}\" must be whole numbers", key));
    return value.get<std::uint64_t>();
  }

  std::uint32_t preamble_of(const Json& entry) const {
    return count_or_0(entry, "tool_tokens") + count_or_0(entry, "system_tokens");
  }

  void read_block_size(const Json& head) {
    if (head.contains("block_size")) block_tokens_ = count(head, "block_size");
    if (block_tokens_ == 0 || block_tokens_ > kLongestBlock) {
      refuse(fmt::format("\"block_size\" is {}, not 1 to {}", block_tokens_, kLongestBlock));
    }
  }

  /// Each run of the server starts where the one before ended.
  void read_runs(std::string_view text, double start) {
    Agent run{start};
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = first_line(text);
      const bool is_unended = line.size() == text.size();
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.find_first_not_of(" \t\r") == line.npos) continue;
      // What a crash has cut off ends the file, or the next run has ended its line.
      if ((is_unended || starts_run(text)) && !Json::accept(line)) continue;
      const Json entry = parse_json(line, fmt::format("line {} of {}", number, name_));
      if (starts_run(line)) {
        read_block_size(entry);
        run = {start, chained(root_, ++agents_)};
      } else {
        start = std::max(start, read_request(entry, run).end);
      }
    }
  }

  /// A sub-agent's times count from its own start.
  void read_list(const Json& owner, double start) {
    const Json& entries = list(owner, "requests");
    const Agent agent{start, chained(root_, ++agents_), preamble_of(owner)};
    for (const Json& entry : entries) {
      if (entry.contains("requests")) {
        read_list(entry, start + seconds(entry, "t"));
      } else {
        read_request(entry, agent);
      }
    }
  }

  const TracedRequest& read_request(const Json& entry, const Agent& agent) {
    TracedRequest& request = requests_.emplace_back();
    request.start = agent.start + seconds(entry, "t");
    request.end = request.start + (has(entry, "api_time") ? seconds(entry, "api_time") : 0);
    request.conversation =
        has(entry, "conversation")
            ? chained(agent.conversation, id(entry["conversation"], "conversation"))
            : agent.conversation;
    request.owner = has(entry, "owner") ? std::to_string(id(entry["owner"], "owner"))
                                        : std::string(kDefaultOwner);
    request.ending = ending_of(entry);
    request.tokens = count(entry, "in");
    request.reply_tokens = count_or_0(entry, "out");
    request.preamble_tokens = preamble_of(entry) > 0 ? preamble_of(entry) : agent.preamble_tokens;

    std::vector<std::uint64_t> ids;
    for (const Json& value : list(entry, "hash_ids")) ids.push_back(id(value, "hash_ids"));
    std::uint64_t known =
        std::min<std::uint64_t>(ids.size() * block_tokens_, std::max(request.tokens, 1U) - 1);
    request.prompt_pages = known / kPageTokens;
    if (has(entry, "reply_ids")) {
      for (const Json& value : list(entry, "reply_ids")) ids.push_back(id(value, "reply_ids"));
      known = std::min<std::uint64_t>(ids.size() * block_tokens_,
                                      request.tokens + request.reply_tokens);
    }
    PageId page = root_;
    for (std::uint64_t end = kPageTokens; end <= known; end += kPageTokens) {
      for (std::uint64_t block = (end - kPageTokens) / block_tokens_; block * block_tokens_ < end;
           ++block) {
        page = chained(page, ids[block]);
      }
      request.pages.push_back(page);
    }
    return request;
  }

  const std::string name_;
  const PageId root_;
  std::vector<TracedRequest>& requests_;
  std::uint64_t block_tokens_ = 64;
  std::uint64_t agents_ = 0;
};

std::set<fs::path> files_at(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".json" || extension == ".jsonl") files.insert(entry.path());
  }
  return files;
}

}  // namespace

std::uint64_t chained(std::uint64_t id, std::uint64_t more) {
  const auto stirred = [](std::uint64_t word) {
    for (int round = 0; round < 2; ++round) word = (word ^ word >> 32) * 0x9e3779b97f4a7c15U + 1;
    return word;
  };
  return stirred(stirred(id) + more);
}

Trace read_traces(const std::vector<fs::path>& paths, double stagger) {
  Trace trace;
  std::vector<TracedRequest>& requests = trace.requests;
  std::uint32_t files = 0;
  for (const fs::path& path : paths) {
    for (const fs::path& file : files_at(path)) {
      TraceReader(file, files, requests).read(files * stagger);
      ++files;
    }
  }
  if (std::ranges::all_of(requests, [](const TracedRequest& it) { return it.pages.empty(); })) {
    throw Error(fmt::format(
        "the traces have no prompt of over {} tokens; name .json files, or a folder of them",
        kPageTokens));
  }
  std::ranges::stable_sort(requests, {}, &TracedRequest::start);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    trace.prompt_tokens += requests[index].tokens;
    trace.events.push_back({requests[index].start, index, false});
    trace.events.push_back({requests[index].end, index, true});
  }
  std::ranges::stable_sort(trace.events, {}, &Event::time);
  return trace;
}

}  // namespace reprise::simulate
