// The file of `server.trace`: the requests that the server has answered, as ids of their pages, for
// `reprise simulate`.
//
// Each run of the server adds a line that starts with kRunMark, and then a line of JSON for each
// reply as it ends, with the fields of core/cli/simulate/trace.hpp and the tokens that it `reused`.
// A run that follows another starts with a line break, which ends any line that a crash cut off.
//
// It shows times, lengths, and which requests of one partition and model start alike. Every id is a
// hash under a secret that stays in memory, so none can be computed from a text, and none is shared
// by two partitions or two runs. Requests that may not be cached, and those in the background, are
// left out.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/engine/cache/page_chain.hpp"
#include "core/engine/scheduler/request.hpp"
#include "core/lib/threads/work_queue.hpp"

namespace reprise {

/// Any thread may call it, and none waits for the file. When that is full or fails, the log says
/// so, and the trace ends.
class BlockTrace {
 public:
  static constexpr std::uint64_t kLargest = 256 << 20;
  static constexpr std::string_view kRunMark = R"({"reprise_trace":1,)";

  /// A request that has been submitted.
  struct Started {
    std::int64_t milliseconds = 0;
    Key model{};
    std::uint32_t preamble_tokens = 0;
    cache::PageChain chain;
  };

  /// Throws Error if the file cannot be written, is full, is in use, or holds anything but a trace.
  explicit BlockTrace(std::filesystem::path path);

  Started start(std::string_view model, const Request& request) const;
  void end(Started request, const ReplyEnd& end);

 private:
  std::int64_t milliseconds() const;
  /// Returns why the text could not be added, or nothing.
  std::string append(std::string_view text);

  const std::filesystem::path path_;
  const Key secret_;
  const std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  // The writer's own.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;  ///< Null once the trace has ended.
  std::uint64_t size_ = 0;
  WorkQueue writer_{1};
};

}  // namespace reprise
