// Where the readers put what they have read.
#pragma once

#include <algorithm>
#include <utility>

#include "core/chat/reply/bytes.hpp"
#include "core/chat/reply/parser.hpp"

namespace reprise::reply {

/// Gathers parts for the stream, and joins them into the whole reply.
class Output {
 public:
  using Kind = ReplyPart::Kind;

  /// Flags in the text are dropped.
  void add(Kind kind, std::string_view text = "") {
    if (text.find(kTokenFlag) != text.npos) return add(kind, without_flags(text));
    const bool of_call = kind != Kind::reasoning && kind != Kind::content;
    const ReplyPart part{kind, std::string(of_call ? text : past_reply_start(kind, text)),
                         of_call ? calls_started() : 0};
    join(kind, text);
    const bool joins = !of_call || kind == Kind::call_arguments;
    if (joins && part.text.empty()) return;
    if (joins && !parts_.empty() && parts_.back().kind == kind) {
      parts_.back().text += part.text;
    } else {
      parts_.push_back(part);
    }
  }

  /// The client has written the reasoning and the content so far, and this many further bytes of
  /// each that are still held back.
  void end_reply_start(std::size_t held_reasoning, std::size_t held_content) {
    std::erase_if(parts_, [](const ReplyPart& part) {
      return part.kind == Kind::reasoning || part.kind == Kind::content;
    });
    given_reasoning_ = reply_.reasoning.size() + held_reasoning;
    given_content_ = reply_.content.size() + held_content;
  }

  void fail(std::string breach) {
    if (reply_.breach.empty()) reply_.breach = std::move(breach);
  }

  void fail_reader(std::string fault) { reply_.reader_fault = std::move(fault); }

  void warn(std::string warning) {
    auto& warnings = reply_.warnings;
    if (warnings.size() < kMaxWarnings && std::ranges::count(warnings, warning) == 0) {
      warnings.push_back(std::move(warning));
    }
  }

  std::vector<ReplyPart> take() { return std::exchange(parts_, {}); }
  const ParsedReply& message() const { return reply_; }

  /// Whether content or a call has come, after which no reasoning may.
  bool has_answer() const { return !reply_.content.empty() || calls_started() > 0; }

  ParsedReply reply() const {
    ParsedReply own = reply_;
    own.reasoning.erase(0, given_reasoning_);
    own.content.erase(0, given_content_);
    return own;
  }

 private:
  static constexpr std::size_t kMaxWarnings = 8;

  /// Before the one that is being read.
  std::size_t calls_started() const { return reply_.calls.size() + reply_.abandoned.size(); }

  std::string_view past_reply_start(Kind kind, std::string_view text) const {
    const bool is_content = kind == Kind::content;
    const std::size_t done = (is_content ? reply_.content : reply_.reasoning).size();
    const std::size_t end = is_content ? given_content_ : given_reasoning_;
    return text.substr(std::min(std::max(end, done) - done, text.size()));
  }

  void join(Kind kind, std::string_view text) {
    if (kind == Kind::call_end) {
      given_content_ = std::min(given_content_, reply_.content.size());
    }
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
  std::size_t given_reasoning_ = 0;
  std::size_t given_content_ = 0;
};

}  // namespace reprise::reply
