// Which shapes of conversation a template takes, found by rendering small ones.
#pragma once

#include "core/text/history/seams.hpp"

namespace reprise::history {

struct Habits {
  static Habits of(const ChatTemplate& chat_template, const Seams& seams);

  bool keeps_system_in_place = true;  ///< A system message that is not the first.
  bool takes_user_after_user = true;
  bool takes_user_after_result = true;
  bool takes_parallel_calls = true;
  bool takes_empty_reply = true;
  bool append_only = true;  ///< A longer conversation starts as the shorter one did.
};

}  // namespace reprise::history
