#include "core/server/block_trace.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reprise/policy.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>
#include <vector>

#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

using cache::kPageTokens;

Key random_key() {
  std::random_device entropy;
  KeyBuilder key("reprise.trace-secret");
  for (int word = 0; word < 8; ++word) key.number(entropy());
  return key.finish();
}

/// It has 48 bits, which every reader of JSON holds exactly.
std::uint64_t id_of(const Key& key) {
  std::uint64_t id = 0;
  std::memcpy(&id, key.data(), 6);
  return id;
}

const char* stop_of(std::int32_t ending) {
  switch (ending) {
    case REPRISE_ENDED_TURN:
      return "end_turn";
    case REPRISE_ENDED_TOOL_CALL:
      return "tool_use";
    case REPRISE_ENDED_LENGTH:
      return "max_tokens";
    default:
      return "cancelled";
  }
}

std::string last_fault() { return std::generic_category().message(errno); }

}  // namespace

BlockTrace::BlockTrace(std::filesystem::path path)
    : path_(std::move(path)), secret_(random_key()), file_(nullptr, std::fclose) {
  const auto refuse = [&](const std::string& fault) {
    throw Error(
        fmt::format("server.trace: cannot write {}: {}; name another file", path_.string(), fault));
  };
  const int descriptor = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (descriptor >= 0) file_.reset(fdopen(descriptor, "a"));
  struct stat status {};
  if (!file_ || fstat(descriptor, &status) != 0) refuse(last_fault());
  if (!S_ISREG(status.st_mode)) refuse("it is no regular file");
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("another server is writing it");
  }
  size_ = status.st_size;
  std::string start(kRunMark.size(), '\0');
  if (size_ > 0 && (pread(descriptor, start.data(), start.size(), 0) < 0 || start != kRunMark)) {
    refuse("it holds something other than a server's trace");
  }
  const std::string fault = append(
      fmt::format("{}{}\"block_size\":{}}}\n", size_ > 0 ? "\n" : "", kRunMark, kPageTokens));
  if (!fault.empty()) refuse(fault);
}

std::int64_t BlockTrace::milliseconds() const {
  return (std::chrono::steady_clock::now() - opened_) / std::chrono::milliseconds(1);
}

BlockTrace::Started BlockTrace::start(std::string_view model, const Request& request) const {
  const Key root = KeyBuilder("reprise.trace-root").key(secret_).text(model).finish();
  return {milliseconds(), root, request.outline ? request.outline->preamble_end : 0,
          cache::PageChain(root, request.prompt, request.pictures, request.partition)};
}

void BlockTrace::end(Started request, const ReplyEnd& end) {
  cache::PageChain& chain = request.chain;
  const Report& report = end.report;
  const std::uint32_t seen = report.reused + report.read;
  if (seen == 0) return;  // It was cancelled in the queue.
  if (seen < chain.length()) chain.truncate(seen);
  const std::size_t prompt_pages = chain.pages().size();
  // The model has not seen the last token that it gave.
  if (seen >= end.prompt_tokens && !end.tokens.empty()) {
    chain.append(std::span(end.tokens).first(end.tokens.size() - 1));
  }
  std::vector<std::uint64_t> ids(chain.pages().size());
  std::ranges::transform(chain.pages(), ids.begin(), id_of);
  const Key conversation = KeyBuilder("reprise.trace-conversation")
                               .key(chain.partition().scoped(request.model))
                               .number(report.conversation)
                               .finish();
  const Key owner =
      KeyBuilder("reprise.trace-owner").key(secret_).text(chain.partition().owner()).finish();
  const auto seconds = [](std::int64_t count) { return static_cast<double>(count) / 1000; };
  // A reply ends before the request that answers it starts, even after a reader has added these up.
  const std::int64_t taken = std::max<std::int64_t>(milliseconds() - request.milliseconds - 1, 0);
  std::string line =
      fmt::format(R"({{"t":{:.3f},"api_time":{:.3f},"conversation":{},"owner":{},"in":{},"out":{},)"
                  R"("system_tokens":{},"reused":{},"stop":"{}","hash_ids":[{}],"reply_ids":[{}]}})"
                  "\n",
                  seconds(request.milliseconds), seconds(taken), id_of(conversation), id_of(owner),
                  end.prompt_tokens, end.reply_tokens, request.preamble_tokens, report.reused,
                  stop_of(report.ending), fmt::join(std::span(ids).first(prompt_pages), ","),
                  fmt::join(std::span(ids).subspan(prompt_pages), ","));
  writer_.post([this, line = std::move(line)] {
    const std::string fault = file_ ? append(line) : "";
    if (fault.empty()) return;
    file_.reset();
    log::warning(fmt::format("server.trace: {} ends here: {}; restart with another file for more",
                             path_.string(), fault));
  });
}

std::string BlockTrace::append(std::string_view text) {
  size_ += text.size();
  if (size_ > kLargest) return fmt::format("a trace holds up to {}", format_size(kLargest));
  const bool is_written = std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() &&
                          std::fflush(file_.get()) == 0;
  return is_written ? "" : last_fault();
}

}  // namespace reprise
