// With REPRISE_TEST_TEMPLATE set, it runs over that template.
#include "tests/support/catch.hpp"
#include "tests/unit/chat/transcript/agent.hpp"

namespace reprise::test {
namespace {

/// It knows no tools, so results go through the Hermes fallback.
constexpr const char* kSeeing = R"(
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' }}
  {%- if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}
    {{- '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}
  {%- endfor %}{% endif %}{{ '<|out|>\n' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|in|>assistant\n' }}{% endif %})";

Token token_of(const std::string& text) { return agent_tokenizer().encode({text}).at(0); }

std::shared_ptr<const Picture> picture_of(std::uint8_t pixels, std::uint32_t rows = 3) {
  return std::make_shared<const Picture>(
      Picture{.key = {pixels}, .placeholder = token_of("<|image_pad|>"), .runs = {{4 * rows, 4}}});
}

/// The tokens as text, with each run of a picture as its number of tokens.
std::string with_pictures(const Prompt& prompt) {
  const std::span tokens(prompt.tokens);
  std::string text;
  std::uint32_t from = 0;
  for (const PlacedPicture& placed : prompt.pictures) {
    text += transcript::detokenize(agent_tokenizer(), tokens.subspan(from, placed.start - from));
    text += fmt::format("[{}]", placed.run().count);
    CHECK(tokens[placed.start] == picture_token(*placed.picture, placed.run().first_row));
    from = placed.end();
  }
  CHECK(std::ranges::min(tokens.subspan(from)) >= 0);
  return text + transcript::detokenize(agent_tokenizer(), tokens.subspan(from));
}

TEST_CASE("pictures stand in their places, and each turn appends") {
  ChatTemplate seeing(given_template().value_or(kSeeing), "test", {});
  Agent agent(seeing, agent_tokenizer());
  auto& messages = agent.conversation.messages;
  messages[1] = {.content = "A <|image_pad|> and\xFF", .pictures = {{1, picture_of(1)}}};
  agent.reply(agent.call("run", {}));
  messages.back().pictures = {{0, picture_of(2, 2)}, {6, picture_of(3, 5)}};
  agent.say(Role::system, "Look.");
  agent.restart();
  const Prompt prompt = agent.render();
  CHECK(begins_with(prompt.tokens, agent.served));
  const std::string text = with_pictures(prompt);
  CHECK_THAT(text, ContainsSubstring("A<|vision_start|>[12]<|vision_end|> <|image_pad|> and\xFF"));
  CHECK_THAT(text, ContainsSubstring("<tool_response>\n<|vision_start|>[8]<|vision_end|>Result"
                                     "<|vision_start|>[20]<|vision_end|> of"));
  CHECK_THAT(prompt.text, ContainsSubstring("A<|vision_start|><|image_pad|><|vision_end|>"));
  CHECK(prompt.conversation.messages[3].pictures == messages[3].pictures);
  CHECK(prompt.boundaries[3] < prompt.pictures.at(1).start);
  CHECK(prompt.boundaries[4] > prompt.pictures.at(2).end());

  // Other pixels change those tokens alone.
  messages[1].pictures[0].picture = picture_of(9);
  const Prompt other = agent.render();
  const PlacedPicture& first = prompt.pictures[0];
  CHECK(std::ranges::mismatch(prompt.tokens, other.tokens).in1 ==
        prompt.tokens.begin() + first.start);
  CHECK(std::ranges::equal(std::span(prompt.tokens).subspan(first.end()),
                           std::span(other.tokens).subspan(first.end())));
  messages[1].pictures[0].at = 0;
  CHECK_THAT(with_pictures(agent.render()), ContainsSubstring("[12]<|vision_end|>A <"));
}

TEST_CASE("the picture's token in a sampled reply is no picture") {
  const ChatTemplate seeing(given_template().value_or(kSeeing), "test", {});
  PromptBuilder prompt_builder(seeing, agent_tokenizer(), {});
  Conversation conversation{{{.content = "Hi"}}};
  conversation.reasoning = Reasoning::off;
  prompt_builder.remember(*prompt_builder.render(conversation).turn, "So",
                          agent_tokenizer().encode({"So<|image_pad|>"}));
  conversation.messages.push_back({Role::assistant, "So"});
  conversation.messages.push_back({.pictures = {{0, picture_of(1)}}});
  CHECK_THAT(with_pictures(prompt_builder.render(conversation)),
             ContainsSubstring("So<|image_pad|>") && ContainsSubstring("<|vision_start|>[12]"));
}

/// A template that writes `marks` for a picture.
ChatTemplate marking_with(const std::string& marks) {
  constexpr std::string_view kUsual = "<|vision_start|><|image_pad|><|vision_end|>";
  std::string source = kSeeing;
  return {source.replace(source.find(kUsual), kUsual.size(), marks), "test", {}};
}

TEST_CASE("a picture replaces the model's own token, wherever the template has that") {
  const auto render = [](const std::string& marks) {
    const ChatTemplate chat_template = marking_with(marks);
    return with_pictures(PromptBuilder(chat_template, agent_tokenizer(), {})
                             .render({{{.content = "AB", .pictures = {{1, picture_of(1)}}}}}));
  };
  const std::string others[] = {"", "<|vision_end|>", "<|vision_start|>\n<|vision_end|>"};
  for (const std::string& before : others) {
    for (const std::string& after : others) {
      CHECK_THAT(render(fmt::format("{}<|image_pad|>{}", before, after)),
                 ContainsSubstring(fmt::format("A{}[12]{}B", before, after)));
    }
  }
  CHECK_THROWS_WITH(render("<|vision_start|>"), ContainsSubstring("template shows none"));
}

TEST_CASE("a picture's text stands around and between its runs") {
  const Picture tiled{.key = {1},
                      .placeholder = token_of("<|image_pad|>"),
                      .runs = {{3, 3, 0, 1}, {2, 2, 3, 1}, {4, 4, 5, 3}},
                      .text = {token_of("1"), token_of("2"), token_of("3"), token_of("4")}};
  const ChatTemplate chat_template = marking_with("<|image_pad|>");
  const Message message{.content = "AB", .pictures = {{1, std::make_shared<const Picture>(tiled)}}};
  const Prompt prompt = PromptBuilder(chat_template, agent_tokenizer(), {})
                            .render({{message, {Role::assistant, "So"}, message}});
  CHECK_THAT(with_pictures(prompt),
             ContainsSubstring("A1[3][2]23[4]4B<|out|>\n<|in|>assistant\nSo"));
  CHECK(prompt.pictures.size() == 6);
  CHECK(prompt.tokens[prompt.boundaries[2]] == token_of("<|in|>"));
}

TEST_CASE("a picture that cannot be shown is an error only if the user has just sent it") {
  const auto render = [](const std::string& source, Role role) {
    const ChatTemplate chat_template(source, "test", {});
    return PromptBuilder(chat_template, agent_tokenizer(), {})
        .render({{{.content = "Hi"},
                  {Role::assistant, "So"},
                  {.role = role, .pictures = {{0, picture_of(1)}}}}});
  };
  CHECK_THROWS_WITH(render(kHermesTemplate, Role::user), ContainsSubstring("template shows none"));
  CHECK(contains(render(kSeeing, Role::system).text, "[A picture is left out"));
  CHECK(contains(render(kHermesTemplate, Role::tool).text, "[A picture is left out"));
  CHECK_THROWS_WITH(render("{% set messages = messages[:1] %}" + std::string(kSeeing), Role::user),
                    ContainsSubstring("shows 0 pictures, but the messages have 1"));
}

}  // namespace
}  // namespace reprise::test
