// Where a conversation's pictures lie in its prompt. Records hold one token for each, whatever its
// pixels, so another picture in an old place leaves the turns after it as they were.
#pragma once

#include <optional>
#include <set>

#include "core/chat/template/chat_template.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/chat/transcript/prompt_builder.hpp"

namespace reprise::transcript {

/// The middle one of the control tokens that the template writes for a picture, if it writes any.
std::optional<Token> discover_picture_token(const ChatTemplate& chat_template,
                                            const Tokenizer& tokenizer);

/// Puts a sentence in the place of each picture that cannot be shown, and returns whether there was
/// any. Throws Error, naming the message, if the user has just sent it.
bool drop_unshown_pictures(std::vector<Message>& messages, bool template_shows_pictures);

/// Sets the prompt's pictures, and gives each its tokens in the place of `prompt.picture_token`.
/// `sampled` are the messages whose tokens are the model's own, in which that token means nothing.
/// Throws Error if the template has dropped or repeated one.
void place_pictures(Prompt& prompt, const std::vector<Message>& messages,
                    const std::set<std::size_t>& sampled);

}  // namespace reprise::transcript
