#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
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
/// bytes that are imported in the wrong place break a rule. With Capacity::window it has window
/// pages, with 8 bytes or more for a token. With Capacity::shortlist it gives those.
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
  /// Is told of each feed after that: its sequence's tokens so far, and how many it adds.
  std::function<void(std::span<const Token> history, std::size_t count)> before_feed;
  /// May change the logits that follow `history`.
  std::function<void(std::span<const Token> history, std::span<float> logits)> edit_logits;
  /// If this is set, an export's bytes are wrong until the function that it is given is called,
  /// with a fault or with null.
  std::function<void(std::function<void(const char* fault)> arrive)> defer_export;
  std::size_t known_tokens = SIZE_MAX;  ///< Shortlists have only ids below this.

  /// What the device has memory for, in the pool and in that of windows, whatever their sizes.
  std::uint64_t granted_tokens = UINT64_MAX;
  std::uint64_t granted_window_tokens = UINT64_MAX;

  std::vector<Step> steps;
  std::size_t rows_read = 0;  ///< Whole rows that were asked for after their shortlists.
  std::size_t tokens_fed = 0;
  std::size_t tokens_imported = 0;
  std::size_t window_tokens_imported = 0;
  std::size_t forks = 0;
  std::size_t refusals = 0;  ///< Forks and reservations that found the pool full.
  /// Broken rules. They are thrown too, but an engine would take that for a failed step.
  std::vector<std::string> violations;

  std::size_t sequences() const { return sequences_.size(); }
  /// The tokens that the pool has in use.
  std::size_t pool_tokens() const { return used_pages_ * capacity_.token_grain; }
  /// The tokens that the pool of window pages has in use.
  std::size_t window_tokens() const { return used_window_pages_ * capacity_.token_grain; }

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
    whole_rows_.clear();
    for (const Feed& feed : feeds) {
      auto& state = static_cast<State&>(*feed.sequence);
      if (before_feed) before_feed(state.tokens, feed.tokens.size());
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
      if (feed.shortlists != nullptr) shorten(feed);
    }
    steps.push_back(std::move(shape));
  }

 private:
  static constexpr std::size_t kWindowPage = 128;

  /// Keeps the feed's rows to itself. Of equal logits it lists the higher ids, which the sampler
  /// likes least.
  void shorten(const Feed& feed) {
    require(capacity_.shortlist > 0 && feed.shortlists->temperature > 0, "a bad shortlist");
    Shortlists& lists = *feed.shortlists = {feed.shortlists->temperature};
    const std::size_t width = capacity_.vocabulary;
    for (std::size_t first = 0; first < feed.logits.size(); first += width) {
      const std::span<const float> row = feed.logits.subspan(first, width);
      const std::span<const float> known = row.first(std::min(width, known_tokens));
      std::vector<Token> ids(known.size());
      std::iota(ids.rbegin(), ids.rend(), 0);
      std::ranges::stable_sort(ids, [&](Token a, Token b) { return row[a] > row[b]; });
      ids.resize(capacity_.shortlist);
      const auto share = [&](std::span<const float> among, double temperature) {
        const double peak = *std::ranges::max_element(among);
        double listed = 0;
        double total = 0;
        for (const Token id : ids) listed += std::exp((row[id] - peak) / temperature);
        for (const float logit : among) total += std::exp((logit - peak) / temperature);
        return static_cast<float>(listed / total);
      };
      lists.tokens.insert(lists.tokens.end(), ids.begin(), ids.end());
      for (const Token id : ids) lists.logits.push_back(row[id]);
      lists.shares.insert(lists.shares.end(), {share(row, 1), share(known, lists.temperature)});
    }
    whole_rows_[feed.sequence].assign(feed.logits.begin(), feed.logits.end());
    std::ranges::fill(feed.logits, NAN);
  }

  /// One grain of a pool.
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
      for (const auto& [index, page] : window) {
        if (index >= runner.pages_for(length)) break;
        if (runner.layout_ == Layout::shared_pages) {
          copy->window[index] = page;
        } else if (!copy->own_window(index, index + 1)) {
          return nullptr;
        }
      }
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
      runner.require(runner.capacity_.window == 0 || tokens.size() % kWindowPage == 0,
                     "an import within a window page");
      window.erase(window.lower_bound(runner.pages_for(tokens.size())), window.end());
      tokens.resize(tokens.size() + count);
      std::memcpy(&tokens[tokens.size() - count], bytes.data(), count * sizeof(Token));
      const auto rest = bytes.subspan(count * sizeof(Token));
      runner.require(std::ranges::equal(rest, seal(tokens.size(), rest.size())), "foreign tokens");
      runner.tokens_imported += count;
      has_state = false;
    }

    bool reserve_window(std::uint32_t count) override {
      runner.require(runner.capacity_.window > 0 && holds_window(), "room after a lost window");
      return own_window(tokens.size() / runner.capacity_.token_grain,
                        runner.pages_for(tokens.size() + count));
    }

    void export_window(std::uint32_t first, std::uint32_t count,
                       std::span<std::byte> bytes) const override {
      runner.require(count > 0 && count <= window_page(first) && holds(first, first + count),
                     "an export of a window page that is not held");
      runner.require(bytes.size() == count * runner.capacity_.window_token_bytes, "a wrong size");
      std::ranges::copy(window_bytes(first, count), bytes.begin());
    }

    bool import_window(std::uint32_t first, std::uint32_t count,
                       std::span<const std::byte> bytes) override {
      const std::size_t own = window_page(first);
      runner.require(count >= own && count <= kWindowPage, "an import of a part of a window page");
      runner.require(!holds(first, first + 1), "an import of a window page that is held");
      runner.require(bytes.size() == count * runner.capacity_.window_token_bytes, "a wrong size");
      const std::vector<std::byte> wanted = window_bytes(first, own);
      runner.require(std::ranges::equal(bytes.first(wanted.size()), wanted),
                     "a foreign window page");
      if (!own_window(runner.pages_for(first), runner.pages_for(first + own))) return false;
      runner.window_tokens_imported += count;
      return true;
    }

    void drop_window(std::uint32_t first) override {
      const std::size_t end = first + window_page(first);
      runner.require(holds(first, end), "dropping a window page that is not held");
      window.erase(window.find(runner.pages_for(first)), window.lower_bound(runner.pages_for(end)));
    }

    /// Each token's bytes are a hash of the history up to it.
    std::vector<std::byte> window_bytes(std::size_t first, std::size_t count) const {
      const std::size_t each = runner.capacity_.window_token_bytes;
      std::vector<std::byte> bytes(count * each);
      std::uint64_t hash = hash_of(std::span(tokens).first(first));
      for (std::size_t at = 0; at < count; ++at) {
        hash = stir(hash + tokens[first + at]);
        std::memcpy(&bytes[at * each], &hash, sizeof hash);
      }
      return bytes;
    }

    /// The tokens in the window page that starts at `first`.
    std::size_t window_page(std::size_t first) const {
      runner.require(first % kWindowPage == 0 && first < tokens.size(), "no such window page");
      return std::min(kWindowPage, tokens.size() - first);
    }

    bool holds(std::size_t first, std::size_t end) const {
      for (std::size_t at = first / runner.capacity_.token_grain; at < runner.pages_for(end);
           ++at) {
        if (!window.contains(at)) return false;
      }
      return true;
    }

    bool holds_window() const {
      const std::size_t length = tokens.size();
      const std::size_t seen =
          std::max<std::size_t>(runner.capacity_.window - 1, length % kWindowPage);
      return seen == 0 || holds(length - std::min(length, seen), length);
    }

    /// Makes these grains of the window its own.
    bool own_window(std::size_t first, std::size_t end) {
      std::vector<std::size_t> wanted;
      for (std::size_t at = first; at < end; ++at) {
        if (!window.contains(at) || window[at].use_count() > 1) wanted.push_back(at);
      }
      if (runner.window_tokens() + wanted.size() * runner.capacity_.token_grain >
          std::min(runner.capacity_.window_tokens, runner.granted_window_tokens))
        return false;
      for (const std::size_t at : wanted)
        window[at] = std::make_shared<Page>(runner.used_window_pages_);
      return true;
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

    void begin_export(const Export& wanted) const override {
      if (!runner.defer_export) return Sequence::begin_export(wanted);
      Export at_once = wanted;
      at_once.done = [](const char* /*fault*/) {};
      Sequence::begin_export(at_once);
      const auto flip = [wanted] {
        for (const std::span<std::byte> part : {wanted.tokens, wanted.window, wanted.state}) {
          for (std::byte& byte : part) byte = ~byte;
        }
      };
      flip();
      runner.defer_export([flip, done = wanted.done](const char* fault) {
        if (fault == nullptr) flip();
        done(fault);
      });
    }

    void read_logits(std::uint32_t row, std::span<float> logits) const override {
      const std::vector<float>& rows = runner.whole_rows_[this];
      runner.require(
          logits.size() == runner.capacity_.vocabulary && (row + 1) * logits.size() <= rows.size(),
          "a row of logits that the last step did not give");
      std::copy_n(&rows[row * logits.size()], logits.size(), logits.begin());
      ++runner.rows_read;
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
      window.erase(window.lower_bound(pages.size()), window.end());
    }

    FakeRunner& runner;
    std::vector<Token> tokens;
    bool has_state = false;
    std::uint32_t tentative = 0;
    mutable std::size_t room = 0;
    mutable std::vector<std::shared_ptr<Page>> pages;
    mutable std::map<std::size_t, std::shared_ptr<Page>> window;  ///< By the index of a grain.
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
      if (capacity_.window > 0) {
        const std::size_t length = state.tokens.size();
        require(state.holds_window(), "a step without its window");
        require(state.holds(length, length + feed.tokens.size()) &&
                    state.window.at(length / capacity_.token_grain).use_count() == 1,
                "tokens without room in the window");
      }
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
    const std::uint64_t tokens = (used_pages_ + pages) * capacity_.token_grain;
    const bool enough =
        tokens <= capacity_.usable_tokens() && (pages == 0 || tokens <= granted_tokens);
    if (!enough) ++refusals;
    return enough;
  }

  Capacity capacity_;
  Layout layout_;
  PoolLoans loans_{[this](std::uint64_t tokens) {
    return used_pages_ * capacity_.token_grain + tokens <= capacity_.pool_tokens;
  }};
  std::size_t used_pages_ = 0;
  std::size_t used_window_pages_ = 0;
  std::set<const Sequence*> sequences_;
  std::map<const Sequence*, std::vector<float>> whole_rows_;
};

}  // namespace reprise::test
