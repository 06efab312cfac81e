// One stretch of an answer that holds calls, or may: from its opening to its closing marker.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/reply/call_context.hpp"
#include "core/chat/reply/call_reader.hpp"

namespace reprise::reply {

class CallBlock {
 public:
  /// What has started it, which says how much more it takes to be a call.
  enum class Opening {
    marker,  ///< Nothing more: it is streamed.
    bare,    ///< The brace of a format without markers. The name must be an offered tool's.
    /// The marker within a sentence. The name likewise, and the sentence must not go on after it.
    in_sentence,
    function,  ///< A function's tag at the start of a line: likewise, and it must be whole.
    json,      ///< A bracket at the start of a line: likewise, and the closing marker must follow.
    /// A bracket, a code fence or a tag at the start of the answer. As `json`; or else it must be
    /// all of the answer, and the arguments must meet their schema; or a marked call must follow.
    answer
  };

  struct Step {
    /// Bytes that have turned out to be content. They come after the calls that this step gave.
    std::string text;
    /// Bytes after those that are not the block's, and must be read again.
    std::string rest;
    bool ended = false;
  };

  /// `wrapper` is what has opened it, unless that is a part of a call. The context must outlive it.
  CallBlock(const CallContext& context, Opening opening, std::string wrapper, bool at_line_start);

  /// Gives calls to the output, as they are written or once they are sure.
  Step push(char byte);
  /// Returns what is content.
  std::string finish(bool cut_off);

  /// How many bytes it holds, if they may yet be content without any call being abandoned.
  std::size_t undecided() const { return fate_ == Fate::streamed ? 0 : raw_.size(); }

 private:
  enum class State { before_call, in_call, after_call, after_wrapper };
  enum class Fate { undecided, streamed, held, text };

  Step before_call(char byte);
  std::unique_ptr<CallReader> reader_for(char byte) const;
  Step in_call(char byte);
  Step after_call(char byte);
  Step after_wrapper(char byte);
  Step after_sentence(char byte);
  Step at_closer();
  Step end_before(std::size_t bytes);
  Step give_up(char byte);

  bool is_tentative() const { return opening_ > Opening::bare; }
  bool has_marker() const {
    return opening_ == Opening::marker || opening_ == Opening::in_sentence;
  }
  bool is_meant(const ToolCall& call) const;
  Fate judge(const std::string& name);
  void stream();
  std::string complete(std::size_t later_bytes = 0);
  std::string abandon(bool cut_off);
  std::string give_held();

  const CallContext& context_;
  const CallSyntax& syntax_;
  Opening opening_;
  bool at_line_start_;
  std::string wrapper_;
  std::string closer_;
  State state_ = State::before_call;
  std::string raw_;  ///< All that is neither content nor a complete call so far.
  std::string gap_;  ///< What has followed the last call's body.
  std::string tag_;  ///< The end of that, if it starts a marker.
  std::vector<ToolCall> held_;

  std::unique_ptr<CallReader> reader_;
  Fate fate_ = Fate::undecided;
  std::size_t sent_ = 0;  ///< Bytes of the arguments.
};

}  // namespace reprise::reply
