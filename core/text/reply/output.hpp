#pragma once

#include <algorithm>
#include <utility>

#include "core/text/reply/parser.hpp"

namespace reprise::reply {

/// Gathers parts for the stream, and joins them into the whole reply.
class Output {
 public:
  using Kind = ReplyPart::Kind;

  void add(Kind kind, std::string_view text = "") {
    const bool joins =
        kind == Kind::reasoning || kind == Kind::content || kind == Kind::call_arguments;
    if (joins && text.empty()) return;
    const bool of_call = kind != Kind::reasoning && kind != Kind::content;
    if (joins && !parts_.empty() && parts_.back().kind == kind) {
      parts_.back().text += text;
    } else {
      parts_.push_back({kind, std::string(text), of_call ? calls_started() : 0});
    }
    join(kind, text);
  }

  void warn(std::string warning) {
    auto& warnings = reply_.warnings;
    if (warnings.size() < kMaxWarnings && std::ranges::count(warnings, warning) == 0) {
      warnings.push_back(std::move(warning));
    }
  }

  std::vector<ReplyPart> take() { return std::exchange(parts_, {}); }
  const ParsedReply& reply() const { return reply_; }

 private:
  static constexpr std::size_t kMaxWarnings = 8;

  /// Before the one that is being read.
  std::size_t calls_started() const { return reply_.calls.size() + reply_.abandoned.size(); }

  void join(Kind kind, std::string_view text) {
    if (kind == Kind::reasoning) reply_.reasoning += text;
    if (kind == Kind::content) reply_.content += text;
    if (kind == Kind::call_start) call_ = {.name = std::string(text)};
    if (kind == Kind::call_arguments) call_.arguments += text;
    if (kind == Kind::call_end) reply_.calls.push_back(std::exchange(call_, {}));
    if (kind == Kind::call_abandoned) reply_.abandoned.push_back(call_.name);
  }

  std::vector<ReplyPart> parts_;
  ParsedReply reply_;
  ToolCall call_;
};

}  // namespace reprise::reply
