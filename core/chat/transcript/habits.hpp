// Which shapes of conversation a template takes, found by rendering small ones.
#pragma once

#include "core/chat/transcript/seams.hpp"

namespace reprise::transcript {

struct Habits {
  static Habits of(const ChatTemplate& chat_template, const Seams& seams);
  /// Those of a template that takes only questions and replies in turn.
  static Habits strictest();

  bool takes_system = true;                 ///< At the start.
  bool system_needs_question_last = false;  ///< Otherwise it drops that message.
  bool keeps_system_in_place = true;        ///< A system message that is not the first.
  bool takes_user_after_user = true;
  bool takes_user_after_result = true;
  bool takes_parallel_calls = true;
  bool takes_empty_reply = true;
  bool takes_reply_after_reply = true;
  bool needs_question_first = false;  ///< After any system message, and even if nothing follows.
  bool takes_result_without_call = true;
  bool takes_call_without_result = true;
  bool append_only = true;  ///< A longer conversation starts as the shorter one did.
};

}  // namespace reprise::transcript
