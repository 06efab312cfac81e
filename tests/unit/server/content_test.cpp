#include "core/lib/base/error.hpp"
#include "core/server/anthropic/billing_line.hpp"
#include "core/server/anthropic/messages.hpp"
#include "core/server/openai/requests.hpp"
#include "core/server/responses/responses.hpp"
#include "core/server/responses/store.hpp"
#include "tests/support/catch.hpp"

namespace reprise {
namespace {

/// Its pictures keep what it was given: the place and the base64.
std::shared_ptr<const Picture> echo_picture(std::string_view base64, std::string_view where) {
  return std::make_shared<const Picture>(
      Picture{.file = std::string(where).append(" ").append(base64)});
}

enum class Protocol { chat, messages, responses };

/// Each message as "role: content;", with its pictures in brackets; and then the warnings.
std::string read_as(Protocol protocol, const std::string& list) {
  const ReadPicture reader = echo_picture;
  RequestBody body((protocol == Protocol::responses ? R"({"input": )" : R"({"messages": )") + list +
                   "}");
  std::vector<Message> messages;
  if (protocol == Protocol::chat) messages = openai::parse_messages(body, reader);
  if (protocol == Protocol::messages) messages = anthropic::parse_messages(body, reader);
  if (protocol == Protocol::responses) {
    responses::ResponseStore store;
    responses::Input input;
    responses::parse_input(body, reader, store, {}, input);
    messages = input.messages;
  }
  std::string text;
  for (Message& message : messages) {
    for (auto each = message.pictures.rbegin(); each != message.pictures.rend(); ++each) {
      message.content.insert(each->at, "[" + each->picture->file + "]");
    }
    text.append(role_name(message.role)).append(": ").append(message.content).append(";");
  }
  for (const std::string& warning : body.warnings()) text += warning;
  return text;
}

std::string from(const std::string& role, const std::string& part) {
  return R"([{"role": ")" + role + R"(", "content": [)" + part + "]}]";
}

TEST_CASE("each protocol gives pictures their places, in results too") {
  CHECK(read_as(Protocol::chat, from("user", R"({"type": "text", "text": "a"},
      {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA", "detail": "low"}},
      {"type": "text", "text": "b"}, {"type": "text", "text": "c"})")) ==
        "user: a[messages[0].content[1] AA]b\nc;"
        "messages[0].content[1].image_url.detail has no effect");
  CHECK(read_as(Protocol::messages, from("user", R"(
      {"type": "tool_result", "tool_use_id": "1", "is_error": true, "content": [{"type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}]},
      {"type": "image", "source": {"type": "base64", "data": "BB"}})")) ==
        "tool: Error: [messages[0].content[0].content[0] AA];user: [messages[0].content[1] BB];");
  CHECK(read_as(Protocol::responses, R"([{"role": "user", "content": [
      {"type": "input_image", "image_url": "data:;base64,AA", "detail": "auto"}]},
      {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "a"},
      {"type": "input_image", "image_url": "data:image/jpeg;base64,BB"}]}])") ==
        "user: [input[0].content[0] AA];tool: a[input[1].output[1] BB];");
}

TEST_CASE("a picture elsewhere, in another encoding or in another role is refused by its place") {
  const auto refuses = [](Protocol protocol, const char* role, const char* part,
                          const char* words) {
    CHECK_THROWS_WITH(read_as(protocol, from(role, part)),
                      ContainsSubstring("[0].content[0]") && ContainsSubstring(words));
  };
  refuses(Protocol::chat, "user",
          R"({"type": "image_url", "image_url": {"url": "https://a.invalid"}})", "fetches nothing");
  refuses(Protocol::chat, "user", R"({"type": "image_url", "image_url": "data:,AA"})",
          "not in base64");
  refuses(Protocol::chat, "user", R"({"type": "image_url"})", "image_url");
  refuses(Protocol::chat, "system", R"({"type": "image_url", "image_url": "data:;base64,"})",
          "system's message");
  refuses(Protocol::responses, "user", R"({"type": "input_image", "file_id": "f"})",
          "fetches nothing");
  refuses(Protocol::messages, "user", R"({"type": "image", "source": {"type": "url"}})",
          "fetches nothing");
  CHECK_THAT(
      read_as(Protocol::messages,
              from("assistant", R"({"type": "image", "source": {"type": "base64", "data": ""}})")),
      ContainsSubstring("assistant: [A picture is left out") &&
          ContainsSubstring("assistant's message"));
}

TEST_CASE("a stored response is charged for its pictures") {
  const auto picture = std::make_shared<const Picture>(Picture{.file = std::string(9000, 'x')});
  responses::ResponseStore store;
  const responses::Input input{{{.pictures = {{0, picture}}}}};
  CHECK_FALSE(store.add({}, "a", "", input, 9000));
  CHECK(store.add({}, "a", "", input, 12000));
}

TEST_CASE("a stored response lasts for max_age after its own last use, or a later one's") {
  using namespace std::chrono_literals;
  responses::ResponseStore::Clock::time_point now;
  responses::ResponseStore store(10s, [&] { return now; });
  const Message message{Role::user, "text"};
  for (const char* id : {"first", "unused"}) store.add({}, id, "", {{message}}, 9000);
  store.add({}, "second", "first", {{message, message}}, 9000);
  store.add_item({}, "item", message, 9000);
  now += 9s;
  CHECK(store.find({}, "second"));
  now += 9s;
  CHECK((!store.find({}, "unused") && !store.find_item({}, "item")));
  CHECK(store.find({}, "second").value_or(responses::Input()).messages.size() == 2);
  now += 10s;
  CHECK((!store.find({}, "first") && !store.find({}, "second")));
}

TEST_CASE("a billing line is left out of system messages, and of no others") {
  const std::string line = "x-anthropic-billing-header: cc_version=2.1; cch=1;";
  std::vector<Message> messages = {{Role::system, line + "\n\nRules."},
                                   {Role::system, "More rules.\r\n" + line},
                                   {Role::system, "See " + line},
                                   {Role::user, line}};
  const std::vector<Message> cleaned = {
      {Role::system, "Rules."}, {Role::system, "More rules."}, messages[2], messages[3]};
  std::vector<std::string> warnings;
  for (int pass = 0; pass < 2; ++pass) {
    drop_billing_lines(messages, warnings);
    CHECK(messages == cleaned);
    REQUIRE(warnings.size() == 1);
    CHECK(warnings[0].find("billing line") != std::string::npos);
  }
}

}  // namespace
}  // namespace reprise
