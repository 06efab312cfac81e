#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/model/runner.hpp"

namespace reprise::test {

/// A model whose logits are a hash of all the tokens so far, so any wrong reuse shows in the reply.
/// It holds its user to every rule of the Runner contract. With Capacity::state_bytes it is a
/// hybrid. Exports need 8 bytes for a token and for a state; they are hashes of the history too, so
/// bytes that are imported in the wrong place break a rule.
class FakeRunner final : public Runner {
 public:
  enum class Layout { shared_pages, extents };
  /// The tokens and the rows of logits of each feed in a step.
  using Step = std::vector<std::pair<std::size_t, std::size_t>>;

  /// If the capacity has any loans, they are replaced by the runner's own.
  explicit FakeRunner(Capacity capacity, Layout layout = Layout::shared_pages)
      : capacity_(capacity), layout_(layout) {
    if (capacity.loans != nullptr) capacity_.loans = &loans_;
  }

  /// Runs first in every step; it may block or throw.
  std::function<void()> before_step;
  /// May change the logits that follow `history`.
  std::function<void(std::span<const Token> history, std::span<float> logits)> edit_logits;

  std::vector<Step> steps;
  std::size_t tokens_fed = 0;
  std::size_t tokens_imported = 0;
  std::size_t forks = 0;
  std::size_t refusals = 0;  ///< Forks and reservations that found the pool full.
  /// Broken rules. They are thrown too, but an engine would take that for a failed step.
  std::vector<std::string> violations;

  std::size_t sequences() const { return sequences_.size(); }

  /// Only for the runner's own thread.
  PoolLoans& loans() { return loans_; }

  static std::vector<float> logits_after(std::span<const Token> history, std::size_t vocabulary) {
    std::uint64_t hash = hash_of(history);
    std::vector<float> logits(vocabulary);
    for (float& logit : logits) {
      hash = stir(hash);
      logit = static_cast<float>(hash >> 40) * 0x1p-21F - 4;
    }
    return logits;
  }

  const Capacity& capacity() const override { return capacity_; }
  std::unique_ptr<Sequence> create() override { return std::make_unique<State>(*this); }

  void step(std::span<const Feed> feeds) override {
    Step shape = check(feeds);
    if (before_step) before_step();
    for (const Feed& feed : feeds) {
      auto& state = static_cast<State&>(*feed.sequence);
      state.tokens.insert(state.tokens.end(), feed.tokens.begin(), feed.tokens.end());
      if (capacity_.state_bytes > 0) state.has_state = true;
      state.tentative = feed.draft_count;
      tokens_fed += feed.tokens.size();
      const std::size_t width = capacity_.vocabulary;
      const std::size_t rows = feed.logits.size() / width;
      for (std::size_t row = 0; row < rows; ++row) {
        const auto history = std::span(state.tokens).first(state.tokens.size() - rows + row + 1);
        const auto logits = feed.logits.subspan(row * width, width);
        std::ranges::copy(logits_after(history, width), logits.begin());
        if (edit_logits) edit_logits(history, logits);
      }
    }
    steps.push_back(std::move(shape));
  }

 private:
  /// One grain of the pool.
  struct Page {
    explicit Page(std::size_t& counter) : used(counter) { ++used; }
    Page(const Page&) = delete;
    ~Page() { --used; }
    std::size_t& used;
  };

  struct State final : Sequence {
    explicit State(FakeRunner& owner) : runner(owner) { runner.sequences_.insert(this); }
    ~State() override { runner.sequences_.erase(this); }

    std::unique_ptr<Sequence> fork(std::uint32_t length) const override {
      runner.require(length <= tokens.size(), "a fork beyond the end");
      give_back_room();
      auto copy = std::make_unique<State>(runner);
      if (runner.layout_ == Layout::shared_pages) {
        copy->pages.assign(pages.begin(), pages.begin() + length / runner.capacity_.token_grain);
      }
      if (!copy->grow(length)) return nullptr;
      copy->tokens.assign(tokens.begin(), tokens.begin() + length);
      ++runner.forks;
      return copy;
    }

    bool reserve(std::uint32_t count) override {
      runner.require(tokens.size() + count <= runner.capacity_.context, "room beyond the context");
      // A page that was truncated into may still be another sequence's.
      const std::size_t next = tokens.size() / runner.capacity_.token_grain;
      if (next < pages.size() && pages[next].use_count() > 1) {
        if (!runner.has_free(1)) return false;
        pages[next] = std::make_shared<Page>(runner.used_pages_);
      }
      return grow(std::max(room, tokens.size() + count));
    }

    void export_tokens(std::uint32_t first, std::uint32_t count,
                       std::span<std::byte> bytes) const override {
      runner.require(count > 0 && first + count <= tokens.size(), "an export beyond the end");
      runner.require(bytes.size() == count * runner.capacity_.token_bytes, "a wrong size");
      const auto run = std::as_bytes(std::span(tokens).subspan(first, count));
      std::ranges::copy(run, bytes.begin());
      std::ranges::copy(seal(first + count, bytes.size() - run.size()), bytes.begin() + run.size());
    }

    void import_tokens(std::uint32_t count, std::span<const std::byte> bytes) override {
      runner.require(count > 0 && tokens.size() + count <= room, "an import without room");
      runner.require(bytes.size() == count * runner.capacity_.token_bytes, "a wrong size");
      tokens.resize(tokens.size() + count);
      std::memcpy(&tokens[tokens.size() - count], bytes.data(), count * sizeof(Token));
      const auto rest = bytes.subspan(count * sizeof(Token));
      runner.require(std::ranges::equal(rest, seal(tokens.size(), rest.size())), "foreign tokens");
      runner.tokens_imported += count;
      has_state = false;
    }

    void export_state(std::span<std::byte> bytes) const override {
      runner.require(has_state && tentative == 0, "an export of no state");
      runner.require(bytes.size() == runner.capacity_.state_bytes, "a wrong size");
      std::ranges::copy(seal(tokens.size(), bytes.size()), bytes.begin());
    }

    void import_state(std::span<const std::byte> bytes) override {
      runner.require(std::ranges::equal(bytes, seal(tokens.size(), runner.capacity_.state_bytes)),
                     "a foreign state");
      has_state = true;
      runner.require(runner.states() <= runner.capacity_.state_slots, "too many states");
    }

    /// Bytes that only the first `length` tokens give.
    std::vector<std::byte> seal(std::size_t length, std::size_t size) const {
      std::uint64_t hash = hash_of(std::span(tokens).first(length)) + size;
      std::vector<std::byte> bytes(size);
      for (std::byte& byte : bytes) byte = static_cast<std::byte>((hash = stir(hash)) >> 32);
      return bytes;
    }

    void truncate(std::uint32_t length) override {
      runner.require(length <= tokens.size(), "a truncation beyond the end");
      tokens.resize(length);
      has_state = false;
      give_back_room();
    }

    void accept_drafts(std::uint32_t count) override {
      runner.require(tentative > 0 && count <= tentative, "keeping what is not tentative");
      tokens.resize(tokens.size() - std::exchange(tentative, 0) + count);
      give_back_room();
    }

    bool grow(std::size_t length) {
      if (!runner.has_free(runner.pages_for(length) - pages.size())) return false;
      while (pages.size() < runner.pages_for(length)) {
        pages.push_back(std::make_shared<Page>(runner.used_pages_));
      }
      room = length;
      return true;
    }

    void give_back_room() const {
      room = tokens.size();
      pages.resize(runner.pages_for(room));
    }

    FakeRunner& runner;
    std::vector<Token> tokens;
    bool has_state = false;
    std::uint32_t tentative = 0;
    mutable std::size_t room = 0;
    mutable std::vector<std::shared_ptr<Page>> pages;
  };

  static std::uint64_t stir(std::uint64_t bits) {
    bits = (bits + 1) * 0x9e3779b97f4a7c15U;
    return bits ^ (bits >> 29);
  }

  static std::uint64_t hash_of(std::span<const Token> history) {
    std::uint64_t hash = 0;
    for (const Token token : history) hash = stir(hash + token);
    return hash;
  }

  std::size_t states() const {
    return std::ranges::count_if(sequences_, [](const Sequence* each) {
      return static_cast<const State*>(each)->has_state;
    });
  }

  Step check(std::span<const Feed> feeds) {
    Step shape;
    std::set<const Sequence*> seen;
    std::size_t tokens = 0;
    std::size_t rows = 0;
    std::size_t slots = states();
    for (const Feed& feed : feeds) {
      require(sequences_.contains(feed.sequence), "an unknown sequence");
      require(seen.insert(feed.sequence).second, "a sequence fed twice");
      const auto& state = static_cast<const State&>(*feed.sequence);
      require(feed.tokens.size() > feed.draft_count, "an empty feed");
      require(feed.draft_count <= capacity_.draft_tokens, "too many drafts");
      require(state.tentative == 0, "a step after drafts that were not settled");
      if (capacity_.state_bytes > 0 && !state.has_state) {
        require(state.tokens.empty(), "a step without recurrent state");
        require(++slots <= capacity_.state_slots, "too many states");
      }
      require(state.tokens.size() + feed.tokens.size() <= state.room, "tokens without room");
      for (const std::uint32_t token : feed.tokens) {
        require(token < capacity_.vocabulary, "a token that the model lacks");
      }
      require(feed.logits.size() % capacity_.vocabulary == 0, "part of a row of logits");
      shape.emplace_back(feed.tokens.size(), feed.logits.size() / capacity_.vocabulary);
      require(shape.back().second <= shape.back().first, "more rows than tokens");
      tokens += shape.back().first;
      rows += shape.back().second;
    }
    require(!feeds.empty(), "an empty step");
    require(tokens <= capacity_.step_tokens, "too many tokens in a step");
    require(rows <= capacity_.step_outputs, "too many rows in a step");
    return shape;
  }

  void require(bool kept, const char* violation) {
    if (kept) return;
    violations.emplace_back(violation);
    throw std::logic_error(violation);
  }

  std::size_t pages_for(std::size_t length) const {
    return (length + capacity_.token_grain - 1) / capacity_.token_grain;
  }

  bool has_free(std::size_t pages) {
    const bool enough = (used_pages_ + pages) * capacity_.token_grain <= capacity_.usable_tokens();
    if (!enough) ++refusals;
    return enough;
  }

  Capacity capacity_;
  Layout layout_;
  PoolLoans loans_{[this](std::uint64_t tokens) {
    return used_pages_ * capacity_.token_grain + tokens <= capacity_.pool_tokens;
  }};
  std::size_t used_pages_ = 0;
  std::set<const Sequence*> sequences_;
};

}  // namespace reprise::test
