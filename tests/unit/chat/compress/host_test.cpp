// What the host guarantees, whatever a plugin does.
#include <atomic>
#include <future>

#include "core/chat/compress/cuts.hpp"
#include "core/engine/store/blob.hpp"
#include "tests/unit/chat/compress/desk.hpp"

namespace reprise::test {
namespace {

using Deed = std::function<void(sdk::History)>;

class Scripted : public sdk::Editor {
 public:
  Scripted(Deed epoch, Deed ahead) : epoch_(std::move(epoch)), ahead_(std::move(ahead)) {}

 private:
  void start(std::uint32_t /*context*/) override {}
  std::uint32_t high_water(std::uint32_t /*settled*/) const noexcept override { return 0; }
  std::string compress(sdk::History history) override {
    if (history.size() == 5) epoch_(history);
    return "scripted";
  }
  void prepare(sdk::History history) override { ahead_(history); }

  Deed epoch_;
  Deed ahead_;
};

MakeEditor scripted(const Deed& epoch, const Deed& ahead = {}) {
  return [=] { return std::make_unique<Scripted>(epoch, ahead); };
}

Messages five_messages(const std::string& arguments = "{}") {
  return {{Role::system, "rules"},
          {Role::user, "a漢b"},
          {Role::assistant, "", "", {{"0", "edit", arguments}}},
          {Role::tool, "done"},
          {Role::assistant, "so"}};
}

Deed cutting(std::size_t message, std::size_t field, const std::vector<sdk::Cut>& cuts) {
  return [=](sdk::History history) { history.cut(message, field, cuts); };
}

std::shared_ptr<MemoryTier> new_tier() { return std::make_shared<MemoryTier>("disk", 1 << 24); }

TEST_CASE("a cut argument stays JSON, and all around it keeps its spelling") {
  const Messages messages = five_messages(R"({"a\":" : "\u00e9",  "b": [1.50, "x\n\"yz\\"]})");
  const auto result = Desk(scripted(cutting(2, 2, {{3, 5, "\"~\n"}})), 99).preview(messages);
  CHECK(result.conversation.messages[2].tool_calls[0].arguments ==
        R"({"a\":" : "\u00e9",  "b": [1.50, "x\n\"\"~\n\\"]})");
}

TEST_CASE("an epoch that breaks a rule changes nothing, and the reply says why") {
  const auto [deed, why] = GENERATE(table<Deed, std::string>({
      {cutting(0, 0, {{0, 1, "~"}}), "system message"},
      {cutting(1, 0, {{0, 2, "~"}}), "splits a character"},
      {cutting(1, 0, {{0, 1, ""}}), "no mark"},
      {cutting(1, 0, {{0, 1, "\xFF"}}), "no mark"},
      {cutting(1, 0, {{4, 6, "~"}}), "outside the text"},
      {cutting(1, 0, {{4, 5, "~"}, {0, 1, "~"}}), "out of order"},
      {cutting(1, 2, {}), "no field 2"},
      {cutting(9, 0, {}), "message 9"},
      {[](sdk::History history) { history.drop(2, 3); }, "not whole turns"},
      {[](sdk::History history) { history.drop(1, 4); }, "not whole turns"},
      {[](sdk::History) { throw std::runtime_error("out of\nideas"); }, "out of\\x0"},
  }));
  const Deed after_a_good_cut = [bad = deed](sdk::History history) {
    cutting(3, 0, {{0, 4, "~"}})(history);
    bad(history);
  };
  const auto result = Desk(scripted(after_a_good_cut), 99).preview(five_messages());
  CHECK(result.conversation.messages == five_messages());
  CHECK_THAT(result.prompt.warnings.at(0), ContainsSubstring(why));
}

TEST_CASE("pictures keep their places in the text that is left") {
  Messages messages = five_messages();
  messages[3].content = "0123456789";
  const auto picture = std::make_shared<const Picture>();
  for (const std::size_t at : {0, 1, 3, 5, 6, 10}) messages[3].pictures.push_back({at, picture});
  const Deed cut = [](sdk::History history) {
    if (history[3].attachments == 6) history.cut(3, 0, {{{1, 5, "~"}, {7, 8, "..."}}});
  };
  const Message shown = Desk(scripted(cut), 99).preview(messages).conversation.messages[3];
  std::string places = shown.content;
  for (auto each = shown.pictures.rbegin(); each != shown.pictures.rend(); ++each) {
    places.insert(each->at, "P");
  }
  CHECK(places == "P0P~PP5P6...89P");
}

TEST_CASE("gaps that touch or overlap become one") {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    compress::Cuts cuts;
    std::vector<bool> dropped(32);
    for (int gap = 0; gap < 5; ++gap) {
      const std::size_t first = 1 + random() % 24;
      const std::size_t end = first + 1 + random() % 6;
      cuts.drop(first, end);
      std::fill(dropped.begin() + first, dropped.begin() + end, true);
    }
    for (std::size_t index = 1; index < dropped.size(); ++index) {
      REQUIRE((cuts.is_dropped(index) == dropped[index] &&
               cuts.gaps.contains(index) == (dropped[index] && !dropped[index - 1])));
    }
  }
}

TEST_CASE("stored cuts bind a server that would have cut otherwise") {
  const auto tier = new_tier();
  Messages messages = Author(5).run(20);
  const compressors::Settings other{.keep = 0.2};
  const std::string own = Desk(shipped(other), 20000).preview(messages).prompt.text;

  Desk replica(shipped(other), 20000, tier);
  Desk first(shipped(), 20000, tier);
  const std::string stored = first.preview(messages).prompt.text;
  REQUIRE(stored != own);
  CHECK(tier->snapshot().empty());
  first.serve(messages);
  CHECK(replica.preview(messages).prompt.text == stored);
  CHECK(Desk(shipped(other), 20000, tier).preview(messages).prompt.text == stored);

  SECTION("also under another system prompt") {
    messages[0].content[0] = '#';
    CHECK(replica.preview(messages).prompt.text.ends_with(stored.substr(400)));
  }
  SECTION("unless the whole conversation is below its mark") {
    CHECK(Desk(shipped(), 200000, tier).preview(messages).conversation.messages == messages);
  }
}

TEST_CASE("stored cuts hold when a client drops reasoning and respells arguments") {
  const auto tier = new_tier();
  Messages messages = five_messages(R"({"b":"long text","a":"other"})");
  messages[2].reasoning = "a thought";
  const Deed cut = [](sdk::History history) {
    for (const std::size_t field : {1, 2, 3}) cutting(2, field, {{2, 4, "~"}})(history);
  };
  Desk(scripted(cut), 99, tier).serve(messages);
  Desk later(scripted([](sdk::History) {}), 99, tier);
  CHECK(later.preview(messages).conversation.messages[2].reasoning == "a ~ought");

  messages[2].reasoning = GENERATE("", "another thought");
  messages[2].tool_calls[0].arguments = R"({"a": "\u006Fther", "b": "long text"})";
  const Message shown = later.preview(messages).conversation.messages[2];
  CHECK(shown.reasoning == messages[2].reasoning);
  CHECK(shown.tool_calls[0].arguments == R"({"a": "ot~r", "b": "lo~ text"})");
}

TEST_CASE("an epoch ends when its client leaves, or the server stops") {
  std::atomic<bool> left = false;
  const bool stops = GENERATE(false, true);
  std::function<void()> stop;
  bool was_told = false;
  Desk desk(scripted([&](sdk::History history) {
              if (stops) stop();
              left = !stops;
              was_told = history.interrupted();
            }),
            99);
  stop = [&] { desk.host().stop(); };
  CHECK_THROWS_AS(desk.host().compress({five_messages()}, spell_out, &left), Compressor::Abandoned);
  CHECK(was_told);
}

TEST_CASE("lost cuts are made again, and damage is reported") {
  const auto tier = new_tier();
  const Messages messages = Author(5).run(20);
  const std::string stored = Desk(shipped(), 20000, tier).serve(messages).prompt.text;
  const std::string forged = GENERATE(
      "", "[",
      R"({"version":1,"settled":1,"removed":1,"rewrite":"","reasonings":[],"dropped":[[1,3]],"cuts":[]})",
      R"({"version":1,"settled":1,"removed":1,"rewrite":"","reasonings":[],"dropped":[],"cuts":[[1,0,5,9999,"~"]]})");
  for (const auto& [key, blob] : tier->snapshot()) {
    const auto text = std::make_shared<const std::string>(forged);
    const Payload payload{{text, reinterpret_cast<const std::byte*>(text->data())}, text->size()};
    if (forged.empty()) {
      tier->flip_bit(key, 8 * store::kBlobHeaderBytes + 3);
    } else {
      store::write_blob(*tier, {{key, BlobInfo::Kind::record}, payload}, 0);
    }
  }
  const CompressedPrompt again = Desk(shipped(), 20000, tier).serve(messages);
  CHECK(again.prompt.text == stored);
  CHECK_THAT(again.prompt.warnings.at(0), ContainsSubstring("earlier cuts is lost"));
  CHECK(Desk(shipped(), 20000, tier).preview(messages).prompt.warnings.empty());
}

TEST_CASE("work ahead yields to requests, goes on after them, and can change nothing") {
  std::atomic<bool> idle = true;
  std::atomic<int> calls = 0;
  std::promise<std::string> refusal;
  const Deed ahead = [&](sdk::History history) {
    if (++calls == 1) {
      idle = false;
      const bool yielded = history.interrupted();
      idle = true;
      if (!yielded) refusal.set_value("it was not interrupted");
      return;
    }
    try {
      cutting(3, 0, {{0, 4, "~"}})(history);
      refusal.set_value("it could cut");
    } catch (const sdk::Failure& failure) {
      refusal.set_value(failure.what());
    }
  };
  Desk desk(scripted([](sdk::History) {}, ahead), 99, nullptr, [&] { return idle.load(); });
  desk.serve(five_messages());
  auto future = refusal.get_future();
  REQUIRE(future.wait_for(std::chrono::minutes(2)) == std::future_status::ready);
  CHECK(future.get() == "only an epoch can cut");
}

TEST_CASE("requests for one conversation may come at once") {
  const Messages messages = Author(7).run(15);
  Desk desk(shipped(), 20000, new_tier());
  std::vector<std::future<std::string>> prompts(4);
  for (auto& prompt : prompts) {
    prompt = std::async(std::launch::async, [&] { return desk.serve(messages).prompt.text; });
  }
  const std::string alone = Desk(shipped(), 20000).preview(messages).prompt.text;
  REQUIRE(is_marked(alone));
  for (auto& prompt : prompts) CHECK(prompt.get() == alone);
}

}  // namespace
}  // namespace reprise::test
