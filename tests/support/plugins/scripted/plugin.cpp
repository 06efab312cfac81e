// A backend that computes nothing, and says what a test tells it to: tests/support/scripted.py.
#include <chrono>
#include <cstring>
#include <reprise/backend.hpp>
#include <thread>
#include <utility>

#include "script.hpp"

namespace reprise::scripted {
namespace {

/// Its "keys and values" are its tokens, so a wrong restore changes what it says. Its "recurrent
/// state" is its length, so that one from another place is refused.
class Sequence : public sdk::Sequence {
 public:
  Sequence(const std::vector<Tokens>& pieces, bool hybrid) : pieces_(pieces), hybrid_(hybrid) {}

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override {
    auto copy = std::make_unique<Sequence>(*this);
    copy->truncate(length);
    return copy;
  }

  void reserve(std::uint32_t /*count*/) override {}

  void truncate(std::uint32_t length) override {
    if (length != tokens_.size()) has_state_ = length == 0;
    tokens_.resize(length);
    ends_.resize(length);
    text_.resize(length == 0 ? 0 : ends_.back());
  }

  void keep(std::uint32_t count) override {
    truncate(tokens_.size() - std::exchange(tentative_, 0) + count);
    has_state_ = true;
  }

  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    std::memcpy(bytes, tokens_.data() + first, count * sizeof(std::int32_t));
  }

  void import_tokens(std::uint32_t count, const void* bytes) override {
    Tokens tokens(count);
    std::memcpy(tokens.data(), bytes, count * sizeof(std::int32_t));
    append(tokens);
    has_state_ = false;
  }

  void export_state(void* bytes) const override {
    const std::uint64_t length = tokens_.size();
    std::memcpy(bytes, &length, sizeof length);
  }

  void import_state(const void* bytes) override {
    std::uint64_t length = 0;
    std::memcpy(&length, bytes, sizeof length);
    if (length != tokens_.size()) throw sdk::Failure("the state is from another place");
    has_state_ = true;
  }

  void step(const sdk::Feed& feed, const Script& script, std::size_t width) {
    if (hybrid_ && !has_state_) throw sdk::Failure("the sequence has no state");
    append(feed.tokens);
    tentative_ = feed.draft_count;
    for (std::size_t row = 0; row < feed.output_count; ++row) {
      const std::size_t length = tokens_.size() - feed.output_count + row + 1;
      script.fill(std::span(tokens_).first(length), std::span(ends_).first(length),
                  std::string_view(text_).substr(0, ends_[length - 1]),
                  {feed.logits + row * width, width});
    }
  }

 private:
  void append(std::span<const std::int32_t> tokens) {
    for (const std::int32_t token : tokens) {
      tokens_.push_back(token);
      text_ += as_text(pieces_.at(token));
      ends_.push_back(text_.size());
    }
  }

  const std::vector<Tokens>& pieces_;
  bool hybrid_;
  bool has_state_ = true;
  std::uint32_t tentative_ = 0;
  Tokens tokens_;
  std::string text_;
  std::vector<std::size_t> ends_;
};

bool is_hybrid(const sdk::Graph& graph) {
  return std::ranges::count(graph.nodes, std::string("gated_delta"), &sdk::Node::op) > 0;
}

class Model : public sdk::Model {
 public:
  Model(std::filesystem::path folder, const sdk::Graph& graph)
      : folder_(std::move(folder)),
        pieces_(read_lines(folder_ / "vocabulary")),
        width_(graph.nodes.back().width),
        hybrid_(is_hybrid(graph)) {}

  const sdk::Traits& traits() const override { return traits_; }

  std::unique_ptr<sdk::Sequence> create() override {
    return std::make_unique<Sequence>(pieces_, hybrid_);
  }

  void step(std::span<const sdk::Feed> feeds) override {
    while (std::filesystem::exists(folder_ / "hold")) {
      std::ofstream(folder_ / "held").close();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    if (std::filesystem::exists(folder_ / "fail")) throw sdk::Failure("the script says to fail");
    const Script script(folder_ / "script");
    std::this_thread::sleep_for(std::chrono::milliseconds(script.step_milliseconds()));
    for (const sdk::Feed& feed : feeds) {
      static_cast<Sequence*>(feed.sequence)->step(feed, script, width_);
    }
  }

 private:
  std::filesystem::path folder_;
  std::vector<Tokens> pieces_;
  std::size_t width_;
  bool hybrid_;
  sdk::Traits traits_{true, "scripted", "a script"};
};

class Backend : public sdk::Backend {
 public:
  sdk::Manifest manifest() const override {
    return {"scripted",
            "1",
            "Says what a test tells it to",
            {{"folder", REPRISE_OPTION_PATH, "", "Where the script is"}}};
  }

  sdk::Abilities abilities() const override { return {.drafts = true}; }

  void accept(sdk::Host /*host*/, const sdk::Node& /*node*/) const override {}

  sdk::Footprint plan(sdk::Host /*host*/, const sdk::Graph& graph,
                      const sdk::Limits& /*limits*/) const override {
    return {.token_bytes = sizeof(std::int32_t),
            .state_bytes = is_hybrid(graph) ? sizeof(std::uint64_t) : 0};
  }

  std::unique_ptr<sdk::Model> load(sdk::Host host, const sdk::Graph& graph,
                                   const sdk::Limits& /*limits*/) const override {
    return std::make_unique<Model>(host.option("folder"), graph);
  }
};

}  // namespace
}  // namespace reprise::scripted

REPRISE_PLUGIN(reprise::scripted::Backend)
