// The text that a template writes between two messages. In ChatML the delimiter before a user's
// message is the closer "<|im_end|>\n" and then the header "<|im_start|>user\n". Delimiters show
// where each message lies in a rendered prompt, and how to close a reply that the model sampled.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"

namespace reprise::chat {

/// Both parts hold only the template's own text, and only as much as was the same in every trial.
struct MessageDelimiter {
  std::string closer;  ///< Ends the earlier message.
  std::string header;  ///< Starts the later message.
  /// Whether `closer` is all that ever follows the earlier message's content.
  bool whole_closer = true;
};

/// All the delimiters of one template.
class MessageDelimiters {
 public:
  /// The kinds of message that templates close differently.
  enum class Kind { first_system, system, user, assistant, calls, tool };

  /// Renders each kind of message before each role, with tools and without.
  MessageDelimiters(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  /// Returns the delimiter between a message of this kind and one of the role `next`, or null if
  /// the template merges, moves or drops such messages.
  const MessageDelimiter* between(Kind kind, Role next, bool with_tools) const;

  /// Returns the delimiter that follows the message at `index`, or null if there is none. The last
  /// message is followed by the generation prompt, if the conversation asks for one.
  const MessageDelimiter* after(const Conversation& conversation, std::size_t index,
                                bool with_tools) const;

 private:
  std::map<std::tuple<Kind, Role, bool>, MessageDelimiter> delimiters_;
};

}  // namespace reprise::chat
