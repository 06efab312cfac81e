// Block traces: recorded requests, without text, as runs of ids that stand for blocks of tokens.
//
// A file is one JSON object with a list of `requests`, in which a sub-agent is an entry with a list
// of its own, or else the lines that core/server/block_trace.hpp describes. A request has:
//
//   t, in, hash_ids  Its time, its prompt's length, and the ids of the prompt's whole blocks
//   api_time, out    Optional: the seconds until its reply ended, and that reply's length
//   stop             Optional: "end_turn", "stop_sequence", "tool_use" or "max_tokens". Anything
//                      else counts as cancelled
//   reply_ids        Optional: the ids of the further blocks that its reply filled
//   conversation     Optional: a number. By default each file and each sub-agent is one
//   owner            Optional: a number
//
// `tool_tokens` and `system_tokens`, of a request or of the object around it, give the length of
// the preamble.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace reprise::simulate {

/// Equal where two prompts of one file start alike.
using PageId = std::uint64_t;

/// Returns an id that stands for `id` followed by `more`.
std::uint64_t chained(std::uint64_t id, std::uint64_t more);

struct TracedRequest {
  /// The pages that it could reuse. Its last token is always read, for its logits.
  std::span<const PageId> prompt() const { return std::span(pages).first(prompt_pages); }
  /// Those that are written at its end.
  std::span<const PageId> reply() const { return std::span(pages).subspan(prompt_pages); }

  double start = 0;  ///< Seconds from the start of the first file.
  double end = 0;
  std::uint64_t conversation = 0;
  std::string owner;
  std::int32_t ending = 0;  ///< One of REPRISE_ENDED_*.
  std::uint32_t tokens = 0;
  std::uint32_t reply_tokens = 0;
  std::uint32_t preamble_tokens = 0;
  std::uint32_t prompt_pages = 0;
  std::vector<PageId> pages;
};

/// A request's start or its end.
struct Event {
  double time = 0;
  std::size_t request = 0;
  bool is_end = false;
};

struct Trace {
  std::vector<TracedRequest> requests;  ///< In the order of their starts.
  std::vector<Event> events;            ///< In the order of time.
  std::uint64_t prompt_tokens = 0;
};

/// Reads all the files, or a folder's *.json and *.jsonl, as one trace. Each file starts `stagger`
/// seconds after the one before. Throws Error.
Trace read_traces(const std::vector<std::filesystem::path>& paths, double stagger);

}  // namespace reprise::simulate
