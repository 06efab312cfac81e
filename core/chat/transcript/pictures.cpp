#include "core/chat/transcript/pictures.hpp"

#include <fmt/core.h>

#include "core/chat/template/probes.hpp"

namespace reprise::transcript {

std::optional<Token> discover_picture_token(const ChatTemplate& chat_template,
                                            const Tokenizer& tokenizer) {
  const std::string before = probe::kQuestion;
  const Message message{.content = before + probe::kAnswer, .pictures = {{before.size()}}};
  const std::string shown = probe::text_of(chat_template, {{message}});
  const std::size_t begin = shown.find(before);
  const std::size_t end = shown.find(probe::kAnswer, begin);
  if (end == std::string::npos) return {};
  std::vector<Token> tokens = tokenizer.encode({shown.substr(begin, end - begin)});
  std::erase_if(tokens, [&](Token token) { return !tokenizer.is_control(token); });
  if (tokens.empty()) return {};
  return tokens[tokens.size() / 2];
}

bool drop_unshown_pictures(std::vector<Message>& messages, bool template_shows_pictures) {
  const std::size_t newest = newest_question(messages);
  bool any = false;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    Message& message = messages[index];
    const bool is_input = message.role == Role::user || message.role == Role::tool;
    if (message.pictures.empty() || (is_input && template_shows_pictures)) continue;
    if (index == newest) {
      throw Error(fmt::format(
          "message {} has a picture, but the chat template shows none; remove the picture, or set "
          "model.template to a template that does",
          index));
    }
    for (; !message.pictures.empty(); message.pictures.pop_back()) {
      message.content.insert(message.pictures.back().at, left_out("A picture"));
    }
    any = true;
  }
  return any;
}

void place_pictures(Prompt& prompt, const std::vector<Message>& messages,
                    const std::set<std::size_t>& sampled) {
  for (const Message& message : messages) {
    for (const MessagePicture& each : message.pictures)
      prompt.pictures.push_back({0, each.picture});
  }
  if (prompt.pictures.empty()) return;

  std::vector<std::uint32_t> places;
  std::uint32_t place = 0;
  const auto search_up_to = [&](std::size_t end) {
    for (; place < end; ++place) {
      if (prompt.tokens[place] == prompt.picture_token) places.push_back(place);
    }
  };
  for (const std::size_t index : sampled) {
    search_up_to(prompt.boundaries[index]);
    place = prompt.boundaries[index + 1];
  }
  search_up_to(prompt.tokens.size());
  if (places.size() != prompt.pictures.size()) {
    throw Error(fmt::format(
        "the chat template shows {} pictures, but the messages have {}; send pictures only in user "
        "messages, or set model.template to another template",
        places.size(), prompt.pictures.size()));
  }
  for (std::size_t index = 0; index < places.size(); ++index) {
    prompt.pictures[index].start = places[index];
  }
  expand_pictures(prompt.tokens, prompt.boundaries, prompt.pictures);
}

}  // namespace reprise::transcript
