#include "core/server/chat_turn.hpp"

#include "core/server/prompt.hpp"

namespace reprise {

std::string ChatTurn::begin(Request& request, const Service& service, Conversation conversation) {
  prompter_ = &prompter_for(service, !conversation.tools.empty());
  auto prompt = prompter_->render(conversation);
  if (request.cache) pending_ = std::move(prompt.turn);
  request.prompt = std::move(prompt.tokens);
  request.conversation = std::move(conversation);
  request.boundaries = std::move(prompt.boundaries);
  request.replayed = prompt.replayed;
  for (std::string& warning : prompt.warnings) request.warnings.push_back(std::move(warning));
  return std::move(prompt.text);
}

void ChatTurn::end(std::string_view text, const ReplyEnd& reply) const {
  if (!pending_) return;
  const std::size_t end_tokens = reply.reason == ReplyEnd::Reason::end_token ? 1 : 0;
  prompter_->remember(*pending_, text,
                      std::span(reply.tokens).first(reply.tokens.size() - end_tokens));
}

}  // namespace reprise
