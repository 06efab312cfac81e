// Tells content from calls in what follows the reasoning.
#pragma once

#include "core/text/reply/call_reader.hpp"
#include "core/text/reply/output.hpp"

namespace reprise::reply {

class AnswerReader {
 public:
  /// All three must outlive it.
  AnswerReader(const ReplyParser::Options& options, const ToolSchemas& tools, Output& output);

  /// White space before the first content is then the template's, and is dropped.
  void follow_reasoning() { trims_start_ = true; }
  void push(char byte);
  void finish(bool cut_off);

 private:
  struct Call {
    enum class Fate { undecided, streamed, text };

    std::unique_ptr<CallReader> reader;
    std::string raw;  ///< What is not yet content.
    Fate fate = Fate::undecided;
    std::size_t sent = 0;  ///< Bytes of the arguments.
    bool body_done = false;
    std::size_t closed = 0;  ///< Bytes of the closing marker.
  };

  /// Where the content stands in Markdown, in which code is only shown.
  struct Markdown {
    void pass(char byte);

    bool line_start = true;
    int ticks = 0;  ///< Backticks at the end.
    bool fenced = false;
  };

  void in_text(char byte);
  void open_call();
  void in_call(char byte);
  CallReader::Status advance(char byte);
  Call::Fate judge(const std::string& name);
  void complete();
  void abandon(bool cut_off);
  void say(std::string_view text);
  bool has_markers() const { return !syntax_.open.empty(); }

  const ReplyParser::Options& options_;
  const CallSyntax& syntax_;
  const ToolSchemas& tools_;
  Output& output_;
  bool reads_calls_;

  bool trims_start_ = false;
  bool after_call_ = false;  ///< No content has come since.
  std::string gap_;          ///< White space, which is dropped if a call follows.
  std::string marker_;       ///< The start of the opening marker.
  Markdown markdown_;
  Call call_;  ///< Without a reader between calls.
};

}  // namespace reprise::reply
