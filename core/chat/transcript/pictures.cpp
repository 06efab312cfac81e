#include "core/chat/transcript/pictures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/template/probes.hpp"

namespace reprise::transcript {
namespace {

/// A picture, and the index of the placeholder that the template wrote for it.
struct PicturePlaceholder {
  std::shared_ptr<const Picture> picture;
  std::uint32_t index = 0;
};

/// Replaces each placeholder by its picture's tokens, and moves the boundaries after it.
void expand_pictures(Prompt& prompt, const std::vector<PicturePlaceholder>& placeholders) {
  std::vector<Token> expanded;
  std::uint32_t copied = 0;
  auto boundary = prompt.boundaries.begin();
  const auto move_boundaries_up_to = [&](std::uint32_t last) {
    for (; boundary != prompt.boundaries.end() && *boundary <= last; ++boundary) {
      *boundary += expanded.size() - copied;
    }
  };
  for (const auto& [picture, index] : placeholders) {
    move_boundaries_up_to(index);
    expanded.insert(expanded.end(), prompt.tokens.begin() + copied, prompt.tokens.begin() + index);
    append_picture(picture, expanded, prompt.pictures);
    copied = index + 1;
  }
  move_boundaries_up_to(prompt.tokens.size());
  expanded.insert(expanded.end(), prompt.tokens.begin() + copied, prompt.tokens.end());
  prompt.tokens = std::move(expanded);
}

}  // namespace

std::vector<Token> discover_picture_marks(const ChatTemplate& chat_template,
                                          const Tokenizer& tokenizer) {
  const std::string before = probe::kQuestion;
  const Message message{.content = before + probe::kAnswer, .pictures = {{before.size()}}};
  const std::string shown = probe::text_of(chat_template, {{message}});
  const std::size_t begin = shown.find(before);
  const std::size_t end = shown.find(probe::kAnswer, begin);
  if (end == std::string::npos) return {};
  std::vector<Token> tokens = tokenizer.encode({shown.substr(begin, end - begin)});
  std::erase_if(tokens, [&](Token token) { return !tokenizer.is_control(token); });
  return tokens;
}

bool drop_unshown_pictures(std::vector<Message>& messages, std::span<const Token> marks) {
  const std::size_t newest = newest_question(messages);
  bool any = false;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    Message& message = messages[index];
    const bool is_input = message.role == Role::user || message.role == Role::tool;
    if (message.pictures.empty()) continue;
    const Token placeholder = message.pictures.front().picture->placeholder;
    if (is_input && std::ranges::count(marks, placeholder) > 0) continue;
    if (index == newest) {
      throw Error(fmt::format(
          "message {} has a picture, but the chat template shows none by the model's picture "
          "token ({}); remove the picture, or set model.template to a template that does",
          index, placeholder));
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
  std::vector<PicturePlaceholder> placeholders;
  for (const Message& message : messages) {
    for (const MessagePicture& each : message.pictures) placeholders.push_back({each.picture});
  }
  if (placeholders.empty()) return;
  const Token placeholder = placeholders.front().picture->placeholder;

  std::vector<std::uint32_t> places;
  std::uint32_t place = 0;
  const auto search_up_to = [&](std::size_t end) {
    for (; place < end; ++place) {
      if (prompt.tokens[place] == placeholder) places.push_back(place);
    }
  };
  for (const std::size_t index : sampled) {
    search_up_to(prompt.boundaries[index]);
    place = prompt.boundaries[index + 1];
  }
  search_up_to(prompt.tokens.size());
  if (places.size() != placeholders.size()) {
    throw Error(fmt::format(
        "the chat template shows {} pictures, but the messages have {}; send pictures only in user "
        "messages, or set model.template to another template",
        places.size(), placeholders.size()));
  }
  for (std::size_t index = 0; index < places.size(); ++index) {
    placeholders[index].index = places[index];
  }
  expand_pictures(prompt, placeholders);
}

}  // namespace reprise::transcript
