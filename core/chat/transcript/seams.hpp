// What a template writes between two messages, found by rendering small conversations.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"

namespace reprise::transcript {

/// The template's own text on both sides of the place where one message ends and the next starts:
/// as much of it as was the same in every trial.
struct Seam {
  std::string closer;
  std::string header;
  bool whole_closer = true;  ///< `closer` is all that ever follows the message's content.
};

class Seams {
 public:
  /// Templates close these differently.
  enum class Ending { opening, system, user, assistant, calls, tool };

  Seams(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  /// Null if the template merges, moves or drops such messages.
  const Seam* between(Ending ending, Role next, bool with_tools) const;
  /// The seam that follows a message. After the last comes the header of the assistant's reply.
  const Seam* after(const Conversation& conversation, std::size_t index, bool with_tools) const;

 private:
  std::map<std::tuple<Ending, Role, bool>, Seam> seams_;
};

}  // namespace reprise::transcript
