#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/memory_tier.hpp"
#include "tests/unit/chat/transcript/rehearsal.hpp"

namespace reprise::test {
namespace {

using Messages = std::vector<Message>;

/// Shows thoughts only after the last question, opens a think block, and groups results.
constexpr const char* kForgetful = R"(
{%- set ns = namespace(question=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.question = loop.index0 %}{% endif %}
{%- endfor %}
{%- if tools %}{{ '<|in|>tools\n' + tools | tojson + '<|out|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {{- '' if loop.previtem.role == 'tool' else '<|in|>results' }}{{ '\n<r>' + m.content + '</r>' }}
    {{- '' if not loop.last and loop.nextitem.role == 'tool' else '<|out|>\n' }}
  {%- else %}
    {{- '<|in|>' + m.role + '\n' }}
    {%- if m.role == 'assistant' and loop.index0 > ns.question %}
      {{- '<think>\n' + m.reasoning_content | default('') + '\n</think>\n\n' }}
    {%- endif %}
    {{- m.content.split('</think>')[-1] | trim }}
    {%- for call in m.tool_calls %}{{ '<c>' + call.function | tojson + '</c>' }}{% endfor %}
    {{- '<|out|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n<think>\n' }}
{%- if enable_thinking is false %}{{ '\n</think>\n\n' }}{% endif %}{% endif %})";

/// No control tokens, and turns that meet inside a token: ">\n" is one.
constexpr const char* kPlain = R"(
{%- for m in messages %}{{ '\n' + m.role + ': ' + m.content.split('</think>')[-1] + ' <end>' }}
{%- endfor %}{% if add_generation_prompt %}{{ '\nassistant: ' }}{% endif %})";

/// Builds its output in a variable, and has no header for the assistant.
constexpr const char* kBracketed = R"(
{%- set ns = namespace(out='') %}
{%- for m in messages %}
  {%- if m.role == 'assistant' %}{% set ns.out = ns.out + m.content + '<|out|>' %}
  {%- else %}{% set ns.out = ns.out + '<|in|>' + m.role + ' ' + m.content + '<|go|>' %}{% endif %}
{%- endfor %}{{ ns.out }})";

constexpr const char* kSimple = R"(
{%- for m in messages %}{{ '<|in|>' + m.role + '\n' + m.content + '<|out|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n' }}{% endif %})";

/// Gathers every system message at the top.
constexpr const char* kHoisting = R"(
{%- for m in messages if m.role == 'system' %}{{ m.content + '\n' }}{% endfor %}
{%- for m in messages if m.role != 'system' %}{{ '<|in|>' + m.role + '\n' + m.content + '<|out|>' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|in|>assistant\n' }}{% endif %})";

/// Puts the system prompt into the last message.
constexpr const char* kSinking = R"(
{%- for m in messages if m.role != 'system' %}{{ '<|in|>' + m.role + '\n' }}
{{- messages[0].content + '\n' if loop.last and messages[0].role == 'system' else '' }}
{{- m.content + '<|out|>' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|in|>assistant\n' }}{% endif %})";

/// Writes nothing of its own between messages.
constexpr const char* kSeamless =
    "{% for m in messages %}{{ m.content }}{% endfor %}{{ '>' if add_generation_prompt else '' }}";

const Tokenizer& tokenizer() {
  static const Tokenizer tiny =
      make_tokenizer(history_vocabulary({"<|unused|>", "<|in|>", "<|out|>", "<|go|>"}));
  return tiny;
}

Tokens bytes(std::string_view text) {
  Tokens tokens;
  for (const unsigned char byte : text) tokens.push_back(byte);
  return tokens;
}

Message user(const std::string& text) { return {Role::user, text}; }
Message assistant(const std::string& text, const std::string& reasoning = "") {
  return {Role::assistant, text, reasoning};
}

struct Rig {
  explicit Rig(const char* source, std::size_t bytes_held = PromptBuilder::kDefaultMemory)
      : chat_template(source, "test", {}), memory(bytes_held) {
    restart();
  }

  void restart() {
    prompt_builder.reset();
    store.reset();
    store = make_store({disk}, policy);
    prompt_builder.emplace(chat_template, tokenizer(),
                           PromptBuilder::Options{.store = store.get(), .memory = memory});
  }

  Prompt render(const Messages& messages) const {
    return prompt_builder.value().render({messages});
  }

  /// Returns the prompt and the reply.
  Tokens reply(const Messages& messages, std::string_view text, const Tokens& tokens) {
    Prompt prompt = render(messages);
    REQUIRE(prompt.turn);
    prompt_builder.value().remember(*prompt.turn, text, tokens);
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    return prompt.tokens;
  }
  Tokens reply(const Messages& messages, std::string_view text) {
    return reply(messages, text, bytes(text));
  }

  Tokens as_template(const Messages& messages) const {
    return tokenizer().encode(chat_template.render({messages}).prompt);
  }

  ChatTemplate chat_template;
  std::size_t memory;
  LruPolicy policy;
  std::shared_ptr<MemoryTier> disk = std::make_shared<MemoryTier>("disk", 1 << 26);
  std::unique_ptr<Store> store;
  std::optional<PromptBuilder> prompt_builder;
};

TEST_CASE("random conversations keep every property") {
  const char* source = GENERATE(kForgetful, kPlain, kBracketed, kSimple);
  Rig rig(source, GENERATE(std::size_t{0}, PromptBuilder::kDefaultMemory));
  const PromptBuilder plain(rig.chat_template, tokenizer(), {PromptBuilder::Mode::as_template});
  Findings findings;
  Rehearsal rehearsal(rig.chat_template, tokenizer(), "<|unused|>", findings);
  for (unsigned seed = 0; seed < 12; ++seed)
    rehearsal.play(rig.prompt_builder.value(), plain, seed);
  CAPTURE(source);
  for (const auto& [what, example] : findings.examples) {
    CAPTURE(what, example);
    CHECK_FALSE(what.starts_with("broken"));
  }
  CHECK(findings.counts["appends"] == 12 * 8);
}

TEST_CASE("a boundary is the first token of a message's header") {
  const Rig rig(kForgetful);
  const Message calls{Role::assistant, "", "", {{"1", "f", "{}"}, {"2", "f", "{}"}}};
  const Prompt prompt = rig.prompt_builder.value().render(
      {{user("<|out|>\n<|in|>assistant\n"), calls, {Role::tool, ""}, {Role::tool, "b"}},
       {R"({"function": {"name": "f"}})"}});
  const std::vector<std::string> starts = {"<|in|>user\n<|out|>", "<|in|>assistant\n<think>\n\n",
                                           "<|in|>results", ">\n<r>b",
                                           "<|in|>assistant\n<think>\n"};
  REQUIRE(prompt.boundaries.size() == starts.size());
  for (std::size_t index = 0; index < starts.size(); ++index) {
    const auto rest = std::span(prompt.tokens).subspan(prompt.boundaries[index]);
    CHECK(transcript::detokenize(tokenizer(), rest).substr(0, starts[index].size()) ==
          starts[index]);
  }
}

TEST_CASE("an echo gets the sampled tokens, and any other edit wins") {
  Rig rig(kForgetful);
  const std::string text = "Hmm.\n</think>\n\nOne word.\n";
  const Tokens served = rig.reply({user("Hi")}, text);
  for (const Message& echo :
       {assistant(text), assistant("\u00a0One word. "), assistant("One word.", "Hmm."),
        assistant("<think>Hmm.</think>One word.")}) {
    const Prompt prompt = rig.render({user("Hi"), echo, user("More")});
    CHECK(prompt.text == "<|in|>user\nHi<|out|>\n<|in|>assistant\n<think>\n" + text +
                             "<|out|>\n<|in|>user\nMore<|out|>\n<|in|>assistant\n<think>\n");
    CHECK(begins_with(prompt.tokens, served));
    CHECK(prompt.replayed == text.size());
  }
  for (const Message& edit :
       {assistant("One  word."), assistant("One word"), assistant("One word.", "Aha."),
        assistant("Aha.</think>One word."), assistant(""), user("One word."),
        Message{Role::assistant, "One word.", "", {{"1", "f", "{}"}}}}) {
    const Messages messages = {user("Hi"), edit, user("More")};
    CHECK(rig.render(messages).tokens == rig.as_template(messages));
    CHECK(rig.render(messages).replayed == 0);
  }
  CHECK(rig.render({user("Ho"), assistant(text), user("More")}).replayed == 0);
}

TEST_CASE("a reply that only mentions a think tag has no thoughts to drop") {
  Rig rig(kSimple);
  rig.reply({user("Hi")}, "Write </think> there");
  CHECK(rig.render({user("Hi"), assistant("there"), user("More")}).replayed == 0);
  CHECK(rig.render({user("Hi"), assistant("Write </think> there"), user("More")}).replayed > 0);
}

TEST_CASE("a reply that was cut off is replayed with all of its text") {
  struct Case {
    std::string sampled, text, rest;
  };
  const Case cut =
      GENERATE(Case{"a\xFF\xE2\x82z\xF0\x9F", "a\uFFFD\uFFFDz\uFFFD", ""},
               Case{"\xFFStop", "\uFFFDStop here", " here"},
               Case{"\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD!", "!"}, Case{"a\xE2\x82", "a€", "\xAC"},
               Case{"", "", ""}, Case{"", "<|unused|>", "<|unused|>"});
  Rig rig(kSimple);
  Tokens expected = rig.reply({user("Hi")}, cut.text, bytes(cut.sampled));
  for (const Token token : bytes(cut.rest)) expected.push_back(token);
  expected.push_back(tokenizer().encode({"<|out|>"})[0]);
  CHECK(begins_with(rig.render({user("Hi"), assistant(cut.text), user("More")}).tokens, expected));
}

TEST_CASE("a closer that the model wrote itself is not repeated") {
  Rig rig(kSimple);
  rig.reply({user("Hi")}, "Yes", tokenizer().encode({"Yes<|out|>"}));
  const Messages next = {user("Hi"), assistant("Yes"), user("More")};
  CHECK(rig.render(next).replayed == 4);
  CHECK(rig.render(next).tokens == rig.as_template(next));
}

TEST_CASE("branches outlive a restart, a respelled echo and a later reply with the same answer") {
  Rig rig(kForgetful);
  rig.reply({user("Hi")}, "First</think>Yes");
  rig.reply({user("Hi")}, "Second</think>No");
  const Tokens yes = rig.reply({user("Hi"), assistant("Yes"), user("A")}, "</think>B");
  const Tokens no = rig.reply({user("Hi"), assistant("No", "Second"), user("A")}, "</think>C");
  rig.reply({user("Hi")}, "Third</think>Yes");
  if (GENERATE(false, true)) rig.restart();
  CHECK(begins_with(
      rig.render({user("Hi"), assistant("Yes"), user("A"), assistant("B"), user("D")}).tokens,
      yes));
  CHECK(begins_with(
      rig.render({user("Hi"), assistant("No"), user("A"), assistant("C"), user("D")}).tokens, no));
}

TEST_CASE("rendering remembers nothing, and records belong to their template and variables") {
  Rig rig(kForgetful);
  const Messages next = {user("Hi"), assistant("Yes"), user("More")};
  rig.render(next);
  rig.store->flush();
  CHECK(rig.disk->snapshot().empty());

  rig.reply({user("Hi")}, "Hmm</think>Yes");
  CHECK(rig.render(next).replayed > 0);
  CHECK(rig.prompt_builder.value().render({next, {}, R"({"mood": 1})"}).replayed == 0);
  CHECK(rig.prompt_builder.value().render({next, {}, R"({"enable_thinking": false})"}).replayed >
        0);
  const ChatTemplate other(std::string("New ") + kForgetful, "other", {});
  CHECK(PromptBuilder(other, tokenizer(), {.store = rig.store.get()}).render({next}).replayed == 0);
  const Tokenizer wider = make_tokenizer(history_vocabulary({"<|in|>", "<|out|>"}));
  CHECK(
      PromptBuilder(rig.chat_template, wider, {.store = rig.store.get()}).render({next}).replayed ==
      0);
  const PromptBuilder plain(rig.chat_template, tokenizer(),
                            {PromptBuilder::Mode::as_template, rig.store.get()});
  CHECK(plain.render({next}).tokens == rig.as_template(next));
  CHECK_FALSE(plain.render({next}).turn);
}

TEST_CASE("a conversation keeps the time at which it began, and a new one gets the present") {
  const std::string source = std::string("{{ strftime_now('%S.%f') }}") + kSimple;
  Rig rig(source.c_str());
  const Tokens served = rig.reply({user("Hi")}, "Yes");
  for (int tries = 0; tries < 200 && begins_with(served, rig.render({user("Hi")}).tokens);
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  CHECK_FALSE(begins_with(served, rig.render({user("Hi")}).tokens));
  CHECK(begins_with(rig.render({user("Hi"), assistant("Yes"), user("More")}).tokens, served));
}

TEST_CASE("a template that moves or runs together messages is followed, with a warning") {
  const char* source = GENERATE(kSinking, kSeamless);
  Rig rig(source);
  Messages messages = {{Role::system, "Rule"}, user("Hi")};
  const Prompt first = rig.render(messages);
  if (first.turn) rig.prompt_builder.value().remember(*first.turn, "Yes", bytes("Yes"));
  messages.insert(messages.end(), {assistant("Yes"), user("More")});
  const Prompt prompt = rig.render(messages);
  CAPTURE(source);
  CHECK(prompt.tokens == rig.as_template(messages));
  REQUIRE(prompt.warnings.size() == 1);
  CHECK(prompt.warnings[0].find("history.render") != std::string::npos);
  CHECK(std::ranges::is_sorted(prompt.boundaries));
  if (source == kSeamless) CHECK(prompt.boundaries == std::vector<std::uint32_t>{0, 4, 6, 9, 12});
}

TEST_CASE("a system message stays in place with a template that hoists it or wants alternation") {
  const std::string strict =
      "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
      "{{ raise_exception('alternate') }}{% endif %}{% endfor %}" +
      std::string(kSimple);
  for (const char* source : {kHoisting, strict.c_str()}) {
    Rig rig(source);
    const Tokens served = rig.reply({user("Hi")}, "Yes");
    const Prompt prompt = rig.render({user("Hi"),
                                      assistant("Yes"),
                                      {Role::system, "One"},
                                      user("Two"),
                                      {Role::system, "Three"}});
    CHECK(begins_with(prompt.tokens, served));
    CHECK(prompt.text.find("<system>\nOne\n</system>") < prompt.text.find("Two"));
    CHECK(prompt.text.find("Two") < prompt.text.find("Three"));
    CHECK_THAT(prompt.text, ContainsSubstring("Three"));
    CHECK(prompt.warnings.size() == 1);
    CHECK(prompt.boundaries.size() == 6);
  }
}

TEST_CASE("without a reply's header the last boundary is the end, and nothing is remembered") {
  Rig rig(kForgetful);
  const Tokens served = rig.reply({user("Hi")}, "Hmm</think>Yes");
  const Prompt prompt = rig.prompt_builder.value().render(
      {{user("Hi"), assistant("Yes"), user("More")}, {}, "", false});
  CHECK(begins_with(prompt.tokens, served));
  CHECK(prompt.text.ends_with("Yes<|out|>\n<|in|>user\nMore<|out|>\n"));
  CHECK(prompt.boundaries.back() == prompt.tokens.size());
  CHECK_FALSE(prompt.turn);
}

TEST_CASE("a stored record that is not sound is reported, and the template takes over") {
  Rig rig(kForgetful, 0);
  rig.reply({user("Hi")}, "</think>Yes");
  rig.store->flush();
  const MemoryTier::Blobs sound = rig.disk->snapshot();
  REQUIRE(sound.size() == 3);
  const Key snapshot = std::ranges::max_element(sound, {}, [](const auto& it) {
                         return it.second.bytes.size();
                       })->first;
  const Messages next = {user("Hi"), assistant("Yes"), user("More")};
  for (const auto& [key, blob] : sound) {
    rig.disk->restore(sound);
    if (key != snapshot) rig.disk->remove(snapshot);
    rig.restart();
    const Payload payload = rig.store->fetch(key).get().payload.value();
    // Each byte in turn is where it ends, or is wrong; the store's own checksum is right.
    for (std::size_t index = 0; index < payload.size * 2; ++index) {
      const bool cut = index < payload.size;
      const auto copy =
          std::make_shared<std::vector<std::byte>>(payload.bytes().begin(), payload.bytes().end());
      if (!cut) (*copy)[index - payload.size] ^= std::byte{0x80};
      rig.store->put({key, BlobInfo::Kind::record},
                     {{copy, copy->data()}, cut ? index : payload.size});
      const Prompt prompt = rig.render(next);
      CAPTURE(index);
      REQUIRE(std::ranges::max(prompt.tokens) < static_cast<Token>(tokenizer().size()));
      REQUIRE(std::ranges::min(prompt.tokens) >= 0);
      REQUIRE(std::ranges::is_sorted(prompt.boundaries));
      REQUIRE(prompt.boundaries.size() == 4);
      if (!cut) continue;
      // The records stand in for a snapshot.
      REQUIRE((prompt.tokens == rig.as_template(next)) == (key != snapshot));
      REQUIRE(prompt.warnings.size() == (key != snapshot ? 1 : 0));
    }
  }
}

TEST_CASE("records that the store has lost are written again") {
  Rig rig(kForgetful);
  rig.reply({user("Hi")}, "Hmm</think>Yes");
  rig.store->flush();
  rig.disk->restore({});
  const Tokens served = rig.reply({user("Hi"), assistant("Yes"), user("A")}, "</think>B");
  rig.restart();
  CHECK(begins_with(
      rig.render({user("Hi"), assistant("Yes"), user("A"), assistant("B"), user("C")}).tokens,
      served));
}

TEST_CASE("without a store, the least recently used records leave a full memory") {
  const ChatTemplate chat_template(kSimple, "test", {});
  PromptBuilder prompt_builder(chat_template, tokenizer(), {.memory = 8000});
  const auto replayed = [&](int number) {
    return prompt_builder.render({{user(std::to_string(number)), assistant("Yes"), user("")}})
        .replayed;
  };
  for (int number = 0; number < 50; ++number) {
    prompt_builder.remember(*prompt_builder.render({{user(std::to_string(number))}}).turn, "Yes",
                            bytes("Yes"));
    CHECK(replayed(0) == 3);
  }
  CHECK(replayed(1) == 0);
  CHECK(replayed(49) == 3);
}

TEST_CASE("conversations that share an opening run at once") {
  Rig rig(kForgetful);
  std::array<int, 4> appended{};
  std::vector<std::thread> threads;
  threads.reserve(appended.size());
  for (std::size_t number = 0; number < appended.size(); ++number) {
    threads.emplace_back([&, number] {
      Messages messages = {user("Hi"), assistant(std::to_string(number)), user("Go")};
      Tokens served;
      for (int turn = 0; turn < 20; ++turn) {
        const Prompt prompt = rig.render(messages);
        appended[number] += begins_with(prompt.tokens, served) ? 1 : 0;
        rig.prompt_builder.value().remember(*prompt.turn, "Hmm</think>Yes",
                                            bytes("Hmm</think>Yes"));
        served = prompt.tokens;
        messages.insert(messages.end(), {assistant("Yes"), user("More")});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(appended == std::array{20, 20, 20, 20});
}

}  // namespace
}  // namespace reprise::test
