#include "core/chat/reply/syntax.hpp"

#include <algorithm>

#include "core/chat/reply/bytes.hpp"

namespace reprise {
namespace {

void add_flags(std::string& marker, std::span<const ExactToken> tokens) {
  for (std::size_t at = 0; at < marker.size(); ++at) {
    const auto token = std::ranges::find_if(tokens, [&](const ExactToken& each) {
      return std::string_view(marker).substr(at).starts_with(each.spelling);
    });
    if (token == tokens.end()) continue;
    marker.insert(at, 1, reply::kTokenFlag);
    at += token->spelling.size();
  }
}

}  // namespace

const ExactToken* ReplySyntax::find_exact(Token token) const {
  const auto found = std::ranges::find(exact_tokens, token, &ExactToken::id);
  return found == exact_tokens.end() ? nullptr : &*found;
}

ReplySyntax ReplySyntax::flagged() const {
  ReplySyntax copy = *this;
  const auto flag = [this](auto&... markers) { (add_flags(markers, exact_tokens), ...); };
  CallSyntax& call = copy.calls;
  flag(call.open, call.close, call.before_name, call.after_name, call.after_arguments,
       call.before_key, call.after_key, call.after_value, call.quote, call.before_recipient,
       call.after_recipient);
  if (auto& tags = call.tags) {
    flag(tags->call_open, tags->function_open, tags->name_close, tags->key_open, tags->key_close,
         tags->value_close, tags->function_close, tags->call_close);
  }
  flag(copy.think.open, copy.think.close, copy.think.before_reasoning, copy.think.after_reasoning,
       copy.think.before_text);
  return copy;
}

}  // namespace reprise
