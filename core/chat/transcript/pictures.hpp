// Where a conversation's pictures lie in its prompt. Records hold one token for each, whatever its
// pixels, so another picture in an old place leaves the turns after it as they were.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/transcript/prompt_builder.hpp"

namespace reprise::transcript {

/// Returns the control tokens that the template writes for a picture, which may be none.
std::vector<Token> discover_picture_marks(const ChatTemplate& chat_template,
                                          const Tokenizer& tokenizer);

/// Puts a sentence in the place of each picture that cannot be shown, and returns whether there was
/// any. A picture can be shown if it is the user's or a tool's, and its placeholder is among the
/// template's `marks`. Throws Error, naming the message, if the user has just sent one that cannot.
bool drop_unshown_pictures(std::vector<Message>& messages, std::span<const Token> marks);

/// Sets the prompt's pictures, and gives each its tokens in the place of its placeholder.
/// `sampled` are the messages whose tokens are the model's own, in which that token means nothing.
/// Throws Error if the template has dropped or repeated one.
void place_pictures(Prompt& prompt, const std::vector<Message>& messages,
                    const std::set<std::size_t>& sampled);

}  // namespace reprise::transcript
