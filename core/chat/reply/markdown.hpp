// Follows enough of Markdown to tell a call from a marker that is only shown.
#pragma once

#include <cctype>
#include <string_view>

#include "core/chat/reply/bytes.hpp"

namespace reprise::reply {

/// Where text stands in Markdown. Code and quotations only show what they hold.
class Markdown {
 public:
  void pass(char byte) {
    if (run_ > 0 && byte != mark_) end_run(byte == '\n');
    if (byte == '`' || (byte == '~' && (line_.in_margin || run_ > 0))) {
      if (run_++ == 0) run_place_ = line_;
      mark_ = byte;
    }
    byte == '\n' ? end_line() : line_.pass(byte);
  }

  /// Only white space has come on this line.
  bool at_line_start() const { return line_.is_blank; }
  /// Whether a letter that came next would be in a fenced block, and in any code or quotation.
  bool in_fence() const { return settled().fence_ > 0; }
  bool in_code() const {
    return in_fence() || settled().span_ > 0 || is_indented() || line_.quotes;
  }

 private:
  static constexpr int kShortestFence = 3;
  static constexpr int kCodeIndent = 4;
  static constexpr std::string_view kMargin = " \t>-*+.)0123456789";

  struct Line {
    void pass(char byte) {
      if (is_blank && is_space(byte)) indent += byte == '\t' ? kCodeIndent : 1;
      quotes = quotes || (is_blank && byte == '>');
      is_blank = is_blank && is_space(byte);
      in_margin = in_margin && kMargin.find(byte) != kMargin.npos;
      after_word = std::isalnum(byte & 0xFF) != 0;
    }

    bool is_blank = true;
    bool in_margin = true;  ///< Nothing has come but what opens a quotation or a list's item.
    bool quotes = false;
    bool after_word = false;
    int indent = 0;
  };

  bool is_indented() const { return may_indent_ && line_.indent >= kCodeIndent; }

  void end_line() {
    // Indented code follows a blank line, and white space before the first words is no indent.
    has_text_ = has_text_ || !line_.is_blank;
    may_indent_ = line_.is_blank ? has_text_ : is_indented();
    span_ = 0;  // A stray backtick must not hide the calls on later lines.
    line_ = {};
  }

  Markdown settled() const {
    Markdown copy = *this;
    if (run_ > 0) copy.end_run(false);
    return copy;
  }

  void end_run(bool ends_line) {
    if (fence_ > 0) {
      // Models also close a block at the end of its last line.
      if (mark_ == fence_mark_ && run_ >= fence_ && (run_place_.in_margin || ends_line)) fence_ = 0;
    } else if (run_ >= kShortestFence && run_place_.in_margin) {
      fence_ = run_;
      fence_mark_ = mark_;
    } else if (mark_ == '`' && (span_ == 0 ? !run_place_.after_word : span_ == run_)) {
      span_ = run_ - span_;
    }
    run_ = 0;
  }

  Line line_;
  bool has_text_ = false;
  bool may_indent_ = false;
  // The backticks or tildes at the end, and their line before them.
  char mark_ = 0;
  int run_ = 0;
  Line run_place_;
  // How many of them have opened the block or the span that is open.
  char fence_mark_ = 0;
  int fence_ = 0;
  int span_ = 0;
};

}  // namespace reprise::reply
