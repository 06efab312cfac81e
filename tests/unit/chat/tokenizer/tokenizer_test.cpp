// The host's side of reprise.tokenizer: which plugin is taken, what it sees, and what it is held
// to.
#include "core/chat/tokenizer/tokenizer.hpp"

#include <set>

#include "core/chat/tokenizer/checkpoint_view.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/tokenizers.hpp"

namespace reprise::test {
namespace {

using namespace std::string_literals;

/// Three tokens, and answers that a test sets.
struct Canned : sdk::TextEncoder {
  Facts stated{.token_count = 3};
  std::vector<Token> ids;
  Token found = -1;

  Facts facts() const noexcept override { return stated; }
  Piece piece(Token token) const noexcept override { return {{&"abc"[token], 1}, token == 2}; }
  Token find_token(std::string_view /*spelling*/) const noexcept override { return found; }
  std::vector<Token> encode(sdk::MarkedText text) const override {
    if (text.bytes == "fail") throw sdk::Failure("two\nlines; mend it");
    return ids;
  }
};

LinkedTokenizer canned(const Canned& answers) {
  return LinkedTokenizer([answers](const auto&) { return std::make_unique<Canned>(answers); },
                         "canned");
}

LinkedTokenizer failing(const char* name, reprise_status status) {
  return LinkedTokenizer(
      [=](const auto&) -> std::unique_ptr<sdk::TextEncoder> {
        throw sdk::Failure(name + " says no; try that"s, status);
      },
      name);
}

template <class... Plugins>
std::string taker(const Plugins&... plugins) {
  const std::vector<PluginHandle<reprise_tokenizer>> handles{plugins.handle()...};
  return Tokenizer(Checkpoint{"model"}, handles).plugin();
}

TEST_CASE("the first plugin that takes a checkpoint has it, unless one before finds it damaged") {
  const auto declines = failing("one", REPRISE_UNSUPPORTED);
  const auto fails = failing("two", REPRISE_FAILED);
  CHECK(taker(declines, canned({}), fails) == "canned");
  CHECK(refusal([&] { taker(declines, fails, canned({})); }) == "two says no; try that");
}

TEST_CASE("a checkpoint that no plugin takes is refused with every reason") {
  const auto one = failing("one", REPRISE_UNSUPPORTED);
  const auto two = failing("two", REPRISE_UNSUPPORTED);
  CHECK(refusal([&] { taker(one); }) ==
        "one says no; try that, or add a tokenizer plugin for it to plugins.path");
  CHECK_THAT(refusal([&] { taker(one, two); }),
             ContainsSubstring("takes model") && ContainsSubstring("plugins.path") &&
                 ContainsSubstring("one: one says no") && ContainsSubstring("two: two says no"));
  CHECK_THAT(refusal([&] { taker(); }), ContainsSubstring("none is installed"));
}

TEST_CASE("no id outside the vocabulary gets past the host") {
  const std::vector<Token> bad = {GENERATE(-2, 3)};
  const auto blamed = ContainsSubstring("tokenizer canned gave the id " + std::to_string(bad[0]));
  using Facts = sdk::TextEncoder::Facts;
  for (const Facts& facts :
       {Facts{.token_count = 3, .prefix = bad}, Facts{.token_count = 3, .suffix = bad},
        Facts{.token_count = 3, .end_tokens = bad}, Facts{.token_count = 3, .unknown = bad[0]}}) {
    Canned answers;
    answers.stated = facts;
    CHECK_THAT(refusal([&] { canned(answers).load(); }), blamed);
  }
  Canned answers;
  answers.ids = {0, bad[0]};
  answers.found = bad[0];
  const Tokenizer tokenizer = canned(answers).load();
  CHECK_THAT(refusal([&] { tokenizer.encode({"a"}); }), blamed);
  CHECK_THAT(refusal([&] { tokenizer.find("a"); }), blamed);
  CHECK(refusal([&] { tokenizer.encode({"fail"}); }) == "two\\x0alines; mend it");
  answers.stated.token_count = REPRISE_TOKENIZER_MAX_TOKENS + 1;
  CHECK_THAT(refusal([&] { canned(answers).load(); }), ContainsSubstring("over the limit"));
}

TEST_CASE("a control token is shown only as a marker") {
  const Tokenizer tokenizer = canned({}).load();
  CHECK(tokenizer.shown(1) == "b");
  CHECK(tokenizer.shown(2).empty());
  CHECK(tokenizer.shown(2, std::vector{2}) == "c");
}

TEST_CASE("the build id is empty for a shipped plugin until it raises its revision") {
  const auto build_id = [](const char* binary, std::uint32_t revision) {
    Canned answers;
    answers.stated.revision = revision;
    const auto plugin = canned(answers);
    auto handle = plugin.handle();
    handle.build_id = binary;
    return Tokenizer(Checkpoint(), {&handle, 1}).build_id();
  };
  CHECK(build_id("", 0).empty());
  const std::set all = {build_id("", 0), build_id("", 1), build_id("", 2), build_id("ab", 0),
                        build_id("cd", 0)};
  CHECK(all.size() == 5);
}

TEST_CASE("a plugin sees the checkpoint's own lists, with zero bytes and without a copy") {
  const Checkpoint checkpoint{.metadata = {{"tokens", std::vector{"a\0b"s, ""s}},
                                           {"scores", std::vector{-1.5, 2.0}},
                                           {"empty", std::vector<std::string>()}}};
  CheckpointView view(checkpoint);
  const sdk::TokenizerSource source(view.get());
  const std::vector<std::string_view> tokens = source.texts("tokens").value();
  CHECK(std::ranges::equal(tokens, *checkpoint.texts("tokens")));
  CHECK((tokens[0].data() == checkpoint.texts("tokens")->front().data()));
  CHECK(source.numbers("scores").value().data() == checkpoint.numbers("scores")->data());
  CHECK(source.numbers("scores").value().size() == 2);
  CHECK(source.texts("empty").value().empty());
  CHECK_FALSE((source.numbers("tokens") || source.texts("scores") || source.has_key("absent")));
}

TEST_CASE("a plugin sees a folder's files, each read once, and nothing outside it") {
  const ScratchFolder folder;
  const std::string binary = "\xEF\xBB\xBF\0\xFF"s;
  folder.write("model/tokenizer.model", binary);
  folder.write("model/a.json", R"({"z":[1.5,true,null,"x\u0000y"],"a":{"b":false}})");
  folder.write("model/pointer", "version https://git-lfs.github.com/spec/v1");
  std::filesystem::resize_file(folder.write("model/large", "x"), (64U << 20) + 1);
  const auto outside = folder.write("outside", "");
  const Checkpoint checkpoint{folder.path() / "model", REPRISE_FORMAT_HUGGING_FACE};
  CheckpointView view(checkpoint);
  const sdk::TokenizerSource source(view.get());

  CHECK(source.read_file("tokenizer.model") == binary);
  const sdk::JsonNode list = source.read_json("a.json").at(0);
  CHECK((list.name() == "z" && list.size() == 4 && list.at(0).number() == 1.5));
  CHECK((list.at(1).flag() && list.at(2).is_null() && list.at(3).text() == "x\0y"s));
  CHECK((list.at(4).is_null() && list["z"]["deeper"].is_null()));
  folder.write("model/a.json", "no longer JSON");
  CHECK_FALSE(source.read_json("a.json")["a"]["b"].flag(true));

  CHECK_THROWS_WITH(source.read_file("pointer"), ContainsSubstring("Git LFS"));
  CHECK_THROWS_WITH(source.read_file("large"), ContainsSubstring("over the limit of 64.0 MiB"));
  for (const std::string& name : {"absent"s, "../outside"s, outside.string()}) {
    CHECK_FALSE(source.has_file(name));
    CHECK_THROWS_WITH(source.read_file(name), ContainsSubstring("has no " + name));
  }
}

TEST_CASE("neither side of the tokenizer interface touches a field beyond a struct's size") {
  const auto plugin = canned({});
  const reprise_tokenizer& table = *plugin.handle().table;
  const Checkpoint checkpoint;
  CheckpointView view(checkpoint);
  reprise_tokenizer_source source = *view.get();
  reprise_text_encoder* encoder = nullptr;
  sdk::checked(table.open, &table, nullptr, &source, &encoder);

  reprise_tokenizer_facts facts{.size = offsetof(reprise_tokenizer_facts, unknown), .unknown = 7};
  table.facts(encoder, &facts);
  CHECK((facts.token_count == 3 && facts.unknown == 7));
  const reprise_tokenizer_input input{.size = offsetof(reprise_tokenizer_input, emit)};
  CHECK_THROWS_WITH(sdk::checked(table.encode, encoder, &input), ContainsSubstring("too short"));
  table.close(encoder);
  source.size = offsetof(reprise_tokenizer_source, json_item);
  CHECK_THROWS_WITH(sdk::checked(table.open, &table, nullptr, &source, &encoder),
                    ContainsSubstring("too short"));
}

}  // namespace
}  // namespace reprise::test
