#pragma once

#include "core/text/reply/spaces.hpp"

namespace reprise::reply {

/// Where text stands in Markdown, in which code is only shown.
class Markdown {
 public:
  void pass(char byte) {
    if (run_ > 0 && byte != mark_) end_run();
    if (byte == '`' || (byte == '~' && (line_start_ || run_ > 0))) {
      if (run_++ == 0) run_starts_line_ = line_start_;
      mark_ = byte;
    }
    // A stray backtick must not hide the calls on later lines.
    if (byte == '\n') span_ = 0;
    line_start_ = byte == '\n' || (line_start_ && is_space(byte));
  }

  /// Only white space has come on this line.
  bool at_line_start() const { return line_start_; }
  /// Whether a letter that came next would be in a fenced block, and in any kind of code.
  bool in_fence() const { return settled().fence_ > 0; }
  bool in_code() const { return in_fence() || settled().span_ > 0; }

 private:
  static constexpr int kShortestFence = 3;

  Markdown settled() const {
    Markdown copy = *this;
    if (run_ > 0) copy.end_run();
    return copy;
  }

  void end_run() {
    if (fence_ > 0) {
      if (mark_ == fence_mark_ && run_ >= fence_) fence_ = 0;
    } else if (run_ >= kShortestFence && run_starts_line_) {
      fence_ = run_;
      fence_mark_ = mark_;
    } else if (mark_ == '`' && (span_ == 0 || span_ == run_)) {
      span_ = run_ - span_;
    }
    run_ = 0;
  }

  bool line_start_ = true;
  // The backticks or tildes at the end.
  char mark_ = 0;
  int run_ = 0;
  bool run_starts_line_ = false;
  // How many of them have opened the block or the span that is open.
  char fence_mark_ = 0;
  int fence_ = 0;
  int span_ = 0;
};

}  // namespace reprise::reply
