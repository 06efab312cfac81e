// The shipped compressors through the real host.
#include "core/lib/base/unicode.hpp"
#include "plugins/compressors/shared/epoch.hpp"
#include "tests/unit/chat/compress/desk.hpp"

namespace reprise::test {
namespace {

using compressors::Scope;
using compressors::Settings;

constexpr std::uint32_t kContext = 20000;

Messages with_results(const std::vector<std::size_t>& sizes) {
  Author author(1);
  Messages messages = author.opening();
  for (const std::size_t size : sizes) {
    messages.push_back({Role::assistant, "", "", {{"0", "read", "{}"}}});
    messages.push_back({Role::tool, author.text(size), "", {}, "0"});
  }
  return messages;
}

/// Every result answers a call of the reply before it, and no side speaks twice.
void check_well_formed(const Messages& messages) {
  std::size_t open_calls = 0;
  for (std::size_t index = 1; index < messages.size(); ++index) {
    const Message& message = messages[index];
    if (message.role == Role::tool) {
      REQUIRE(open_calls-- > 0);
      continue;
    }
    REQUIRE((open_calls == 0 && message.role != messages[index - 1].role));
    open_calls = message.tool_calls.size();
    for (const ToolCall& call : message.tool_calls) {
      const Json arguments = parse_json(call.arguments, "a call");
      REQUIRE((arguments["path"] == "a.c" && arguments["lines"][0] == 1));
    }
  }
}

TEST_CASE("random runs keep every promise of an epoch") {
  const unsigned seed = GENERATE(range(0U, 4U));
  CAPTURE(seed);
  Author author(seed);
  Desk desk(shipped(), kContext);
  Messages messages = author.opening();
  std::string previous;
  std::size_t epochs = 0;
  for (int turn = 0; turn < 50; ++turn) {
    author.add_turn(messages, 3000);
    const CompressedPrompt now = desk.serve(messages);
    const std::string& text = now.prompt.text;
    const Messages& shown = now.conversation.messages;
    const std::size_t whole = spell_out({messages, now.conversation.tools}).text.size();
    REQUIRE(now.removed == whole - text.size());
    REQUIRE(text.size() <= kContext * 0.8);
    REQUIRE((now.removed > 0) == (whole > kContext * 0.8));
    REQUIRE(text.starts_with(previous) == now.epoch.empty());
    REQUIRE(valid_utf8_length(text) == text.size());
    REQUIRE(std::equal(shown.begin(), shown.begin() + 2, messages.begin()));
    REQUIRE(std::equal(shown.rbegin(), shown.rbegin() + 2, messages.rbegin()));
    check_well_formed(shown);
    previous = text;
    if (now.epoch.empty()) continue;
    ++epochs;
    // A left fold: one that has seen none of the earlier requests makes the same cuts.
    REQUIRE(Desk(shipped(), kContext).preview(messages).prompt.text == text);
    for (const Message& message : shown) {
      REQUIRE(
          (std::ranges::count(messages, message) > 0 || is_marked(spell_out({{message}}).text)));
    }
  }
  CHECK(epochs >= 5);
  CHECK(epochs <= 16);
  CHECK_THAT(previous, ContainsSubstring("messages dropped"));
}

TEST_CASE("an epoch cuts the oldest first, then deeper, and only then drops turns") {
  const auto epoch_of = [](const std::vector<std::size_t>& sizes, const Settings& settings) {
    const CompressedPrompt result = Desk(shipped(settings), kContext).preview(with_results(sizes));
    CHECK(std::ssize(result.prompt.tokens) <= settings.low_water.within(kContext));
    return result.conversation.messages;
  };
  const std::vector<std::size_t> sizes{3500, 3500, 3500, 3500, 1200};
  const Messages mild = epoch_of(sizes, {.low_water = {13000}});
  CHECK(mild[3].content.size() <= 0.35 * 3540);
  CHECK(mild[3].content.size() >= 0.3 * 3500);
  CHECK(!is_marked(mild[9].content));

  const Messages deep = epoch_of(sizes, {.low_water = {6000}});
  CHECK(deep.size() == 12);
  CHECK(deep[3].content.size() <= 0.1 * 3540);
  CHECK(deep[9].content.size() >= 0.3 * 3500);

  const Messages dropped = epoch_of(std::vector<std::size_t>(36, 390), {});
  CHECK_THAT(dropped[2].content, ContainsSubstring("messages dropped"));
}

TEST_CASE("the user's latest words, system messages and pictures outlast other turns") {
  Messages messages = with_results(std::vector<std::size_t>(80, 400));
  messages.insert(messages.begin() + 10, {Role::user, "Now do it in Rust."});
  messages.insert(messages.begin() + 6, {Role::system, "Never push."});
  messages[15].pictures.push_back({0, std::make_shared<const Picture>()});
  const CompressedPrompt result = Desk(shipped(), kContext).preview(messages);
  const std::string& text = result.prompt.text;
  CHECK(std::ranges::count(result.conversation.messages, messages[15]) == 1);
  CHECK(text.find(messages[3].content) == text.npos);
  CHECK_THAT(text, ContainsSubstring("Now do it in Rust.") && ContainsSubstring("Never push."));
}

TEST_CASE("the user's latest words outlast turns that all have a system message") {
  Messages messages = with_results({});
  for (int turn = 0; turn < 100; ++turn) {
    messages.push_back({Role::assistant, "", "", {{"0", "read", "{}"}}});
    messages.push_back({Role::tool, std::string(400, 'r')});
    messages.push_back({Role::system, "A reminder."});
    if (turn == 3) messages.push_back({Role::user, "Now do it in Rust."});
  }
  CHECK_THAT(Desk(shipped(), kContext).preview(messages).prompt.text,
             ContainsSubstring("Now do it in Rust.") && ContainsSubstring("messages dropped"));
}

TEST_CASE("a conversation that cannot be made to fit is not rendered at every turn") {
  const Settings settings =
      GENERATE(Settings{.scope = Scope::oversized}, Settings{.drop_turns = false});
  int renders = 0;
  const auto counted = [&](const Conversation& conversation) {
    ++renders;
    return spell_out(conversation);
  };
  Desk desk(shipped(settings), kContext);
  const auto result =
      desk.host().compress({with_results(std::vector<std::size_t>(1000, 400))}, counted);
  CHECK(result.prompt.tokens.size() > kContext);
  CHECK(renders < 30);
}

TEST_CASE("without the last stage the prompt is left too long") {
  const Messages messages = with_results(std::vector<std::size_t>(60, 400));
  CHECK(Desk(shipped({.drop_turns = false}), kContext).preview(messages).conversation.messages ==
        messages);
}

TEST_CASE("an oversized new message is cut alone, and nothing is read again") {
  const Scope scope = GENERATE(Scope::oversized, Scope::aged_and_oversized);
  Desk desk(shipped({.scope = scope}), kContext);
  const std::string before = desk.serve(with_results({3000, 3000})).prompt.text;
  const CompressedPrompt now = desk.serve(with_results({3000, 3000, 90000}));
  CHECK(now.prompt.text.starts_with(before));
  CHECK(now.prompt.tokens.size() <= 0.9 * kContext);
  CHECK(now.epoch.empty());
  CHECK_THAT(now.prompt.warnings.at(0), ContainsSubstring("oversized"));
}

TEST_CASE("an oversized first prompt keeps its request, and its short messages") {
  std::string pasted;
  for (int line = 0; line < 2000; ++line) pasted += fmt::format("entry_{} is fine\n", line);
  const Messages messages{{Role::system, std::string(900, 's')},
                          {Role::user, std::string(700, 't')},
                          {Role::user, "Read this log.\n" + pasted + "So what about entry_1234?"}};
  const Messages shown = Desk(shipped(), kContext).preview(messages).conversation.messages;
  CHECK(std::equal(shown.begin(), shown.begin() + 2, messages.begin()));
  CHECK(shown[2].content.size() <= kContext / 2);
  CHECK(shown[2].content.starts_with("Read this log."));
  CHECK(shown[2].content.ends_with("So what about entry_1234?"));
  CHECK_THAT(shown[2].content, ContainsSubstring("entry_1234 is fine"));
}

TEST_CASE("pflash leaves aged messages alone") {
  const Messages messages = with_results({5000, 5000, 5000, 3000});
  CHECK(Desk(shipped({.scope = Scope::oversized}), kContext).preview(messages).removed == 0);
}

TEST_CASE("conversations of odd shapes come through") {
  const std::string big(30000, 'x');
  const Messages messages = GENERATE_COPY(
      Messages{}, Messages{{Role::system, big}}, Messages{{Role::assistant, big}},
      Messages{{Role::system, big}, {Role::user, ""}, {Role::assistant, ""}, {Role::user, "a"}},
      Messages{{Role::user, "a"}, {Role::assistant, big}},
      Messages{
          {Role::user, "a"}, {Role::assistant, "", "", {{"0", "f", "{\"" + big}}}, {Role::tool}});
  const CompressedPrompt result = Desk(shipped(), kContext).preview(messages);
  CHECK(result.conversation.messages == messages);
  CHECK(result.prompt.warnings.empty());
}

/// Its scorer fails on any text that holds a "!".
class Brittle : public sdk::Editor, compressors::NameScorer {
  void start(std::uint32_t context) override { marks_ = compressors::marks_in({}, context); }
  std::uint32_t high_water(std::uint32_t /*settled*/) const noexcept override {
    return marks_.high;
  }
  std::string compress(sdk::History history) override {
    return compressors::run_epoch(history, {}, marks_, *this);
  }
  compressors::Scores score(const compressors::Passage& passage,
                            const compressors::Words& seen) override {
    if (passage.text.find('!') != std::string_view::npos) throw std::runtime_error("no luck");
    return NameScorer::score(passage, seen);
  }
  compressors::Marks marks_;
};

TEST_CASE("a failing scorer leaves the message whole, and says so") {
  Messages messages = with_results({8000, 4000, 3000, 500});
  messages[3].content += "!";
  const CompressedPrompt result =
      Desk([] { return std::make_unique<Brittle>(); }, kContext).preview(messages);
  CHECK(result.conversation.messages[3] == messages[3]);
  CHECK(is_marked(result.conversation.messages[5].content));
  CHECK_THAT(result.prompt.warnings.at(0), ContainsSubstring("message 3 was left whole: no luck"));
}

TEST_CASE("marks that do not suit the context stop the start") {
  CHECK_THROWS_WITH(Desk(shipped({.high_water = {30000}}), kContext),
                    ContainsSubstring("raise model.context"));
  CHECK_THROWS_WITH(Desk(shipped({.high_water = {8000}}), kContext),
                    ContainsSubstring("low_water below high_water"));
}

}  // namespace
}  // namespace reprise::test
