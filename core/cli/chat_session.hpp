// A chat on standard input and output, with whatever writes the replies.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cli/chat.hpp"

namespace reprise::chatting {

/// One message of the person's, and the reply to it.
struct Exchange {
  std::string message;
  std::string reply = {};
  std::string reasoning = {};
};

/// Fills in the last exchange, giving the text to `show` as it comes and ending with `summarize`.
/// It keeps what it has once `should_stop`. Throws Error if there is no reply.
using Replier = std::function<void(std::vector<Exchange>& exchanges)>;

/// Takes messages until the input ends, /exit comes or a signal does. Throws what `replier` throws,
/// unless a person is typing.
void run_session(const std::string& model, const ChatOptions& options, const Replier& replier);

/// Whether the reply that is being written is no longer wanted. Any thread may ask.
bool should_stop();

/// Prints a piece of a reply. Control characters but line breaks and tabs are shown and not obeyed.
void show(std::string_view text);

struct Summary {
  std::string counts;  ///< Such as "reused 9, read 3, wrote 5"; empty if they are unknown.
  bool stopped = false;
  bool cut_off = false;
  std::vector<std::string> warnings = {};
};

/// Prints the line that follows a reply, on standard error.
void summarize(const Summary& summary);

}  // namespace reprise::chatting
