// The parts of the GPU plugins that need neither ggml nor a device.
#include <deque>
#include <numeric>
#include <random>

#include "plugins/backends/ggml/extents.hpp"
#include "plugins/backends/ggml/kind.hpp"
#include "plugins/backends/ggml/node_shapes.hpp"
#include "plugins/backends/ggml/window_pages.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace reprise;
using namespace reprise::ggml;

TEST_CASE("a card is found on the bus by its maker, and that maker's other devices are none") {
  const test::ScratchFolder bus;
  const auto plug = [&](const std::string& slot, const char* vendor, const char* code) {
    bus.write(slot + "/vendor", vendor);
    bus.write(slot + "/class", code);
  };
  plug("0000:00:02.0", "0x8086\n", "0x030000\n");
  plug("0000:01:00.1", "0x10de\n", "0x040300\n");
  CHECK_FALSE(has_display_card(0x10de, bus.path()));
  plug("0000:01:00.0", "0x10de\n", "0x030200\n");
  CHECK(has_display_card(0x10de, bus.path()));
  CHECK_FALSE(has_display_card(0x10de, bus.path() / "absent"));
}

TEST_CASE("extents keep their rows, and are refused only when the pool is full") {
  constexpr std::uint64_t kCapacity = 24 * kGrain;
  std::vector<std::uint64_t> pool(kCapacity);
  std::size_t copies = 0;
  Extents extents(kCapacity, [&](std::uint64_t from, std::uint64_t to, std::uint64_t count) {
    REQUIRE(std::max(from, to) + count <= kCapacity);
    REQUIRE(std::min(from, to) + count <= std::max(from, to));
    std::copy_n(&pool[from], count, &pool[to]);
    ++copies;
  });
  std::array<Extent, 6> all;
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    const std::size_t which = random() % all.size();
    Extent& extent = all[which];
    const std::uint64_t tokens = random() % 3 == 0 ? random() % 2 * (random() % (extent.used + 1))
                                                   : extent.used + random() % (4 * kGrain);
    std::uint64_t total = whole_grains(tokens) - extent.size;
    for (const Extent& each : all) total += each.size;
    extent.used = std::min(extent.used, tokens);
    REQUIRE(extents.resize(extent, tokens) == (total <= kCapacity));
    for (; total <= kCapacity && extent.used < tokens; ++extent.used) {
      pool.at(extent.start + extent.used) = which * kCapacity + extent.used;
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      std::vector<std::uint64_t> wanted(all[i].used);
      std::iota(wanted.begin(), wanted.end(), i * kCapacity);
      REQUIRE(all[i].start % kGrain == 0);
      REQUIRE(std::equal(wanted.begin(), wanted.end(), pool.begin() + all[i].start));
    }
  }
  CHECK(copies > 100);
}

TEST_CASE("sequences that grow side by side in a roomy pool never move") {
  Extents extents(256 * kGrain, [](auto...) { FAIL("an extent moved"); });
  std::array<Extent, 4> all;
  for (std::uint64_t tokens = 1; tokens < 60 * kGrain; tokens += 100) {
    for (Extent& each : all) {
      REQUIRE(extents.resize(each, tokens));
      each.used = tokens;
    }
  }
}

namespace {

/// Sequences whose windows slide through a pool. A page's rows are its own address.
class SlidingWindows {
 public:
  SlidingWindows(std::size_t places, std::size_t sequences) : rows_(places + 1), held_(sequences) {}

  /// Adds a page if there is room, and leaves it at most `most`.
  void slide(std::size_t sequence, std::size_t most) {
    std::deque<WindowPage>& own = held_[sequence];
    for (; own.size() >= most; own.pop_front()) pages_.release(own.front());
    if (pages_.free_places() > 0) pages_.take(own.emplace_back());
  }

  /// Lines up the last `seen` pages of each, and checks all rows.
  void step(const std::vector<std::size_t>& sequences, std::size_t seen) {
    std::vector<WindowPages::Run> runs;
    for (const std::size_t sequence : sequences) {
      std::deque<WindowPage>& own = held_[sequence];
      if (own.empty()) continue;
      runs.emplace_back();
      for (std::size_t i = own.size() - std::min(seen, own.size()); i < own.size(); ++i) {
        runs.back().push_back(&own[i]);
      }
    }
    pages_.line_up(runs);
    for (const WindowPages::Run& run : runs) {
      for (std::size_t i = 0; i < run.size(); ++i) {
        REQUIRE(run[i]->place == run[0]->place + i);
        if (!std::exchange(run[i]->has_rows, true)) rows_.at(run[i]->place) = run[i];
      }
    }
    for (const auto& own : held_) {
      REQUIRE(std::ranges::all_of(own, [&](const WindowPage& page) {
        return page.place + 1 < rows_.size() && (!page.has_rows || rows_[page.place] == &page);
      }));
    }
  }

  std::size_t copies = 0;

 private:
  std::vector<const WindowPage*> rows_;
  std::vector<std::deque<WindowPage>> held_;
  WindowPages pages_{rows_.size() - 1, [this](std::size_t from, std::size_t to) {
                       rows_.at(to) = rows_.at(from);
                       ++copies;
                     }};
};

}  // namespace

TEST_CASE("window pages line up and keep their rows, even in a pool that is full") {
  SlidingWindows windows(20, 5);
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::size_t> stepped;
    for (std::size_t sequence = 0; sequence < 5; ++sequence) {
      if (random() % 2 == 0) windows.slide(sequence, random() % 20 == 0 ? 1 : 7);
      if (random() % 4 > 0) stepped.push_back(sequence);
    }
    windows.step(stepped, 1 + random() % 7);
  }
  CHECK(windows.copies > 1000);
}

TEST_CASE("windows that take turns move only when they gain a page, and then little") {
  SlidingWindows windows(96, 3);
  constexpr std::size_t kRounds = 300;
  for (std::size_t round = 0; round < kRounds; ++round) {
    for (const std::size_t sequence : {0, 1, 2}) {
      windows.slide(sequence, 10);
      windows.step({sequence}, 9);
    }
    const std::size_t before = windows.copies;
    for (const std::size_t sequence : {0, 1, 2}) windows.step({sequence}, 9);
    REQUIRE(windows.copies == before);
  }
  CHECK(windows.copies < 2 * kRounds * 3);
}

TEST_CASE("the best card is a real one, with the most memory of its own") {
  std::vector<Card> cards = {{"llvmpipe (LLVM 15)", 900}, {"Iris", 800, 0, true}};
  CHECK(choose_card("vulkan", cards, -1) == 1);
  cards.insert(cards.end(), {{"small", 4}, {"large", 8}, {"large", 8}});
  CHECK(choose_card("vulkan", cards, -1) == 3);
  CHECK(choose_card("vulkan", cards, 2) == 2);
  CHECK_THROWS_WITH(choose_card("vulkan", cards, 5), ContainsSubstring("1 is Iris"));
  CHECK_THROWS_WITH(choose_card("vulkan", {}, -1), ContainsSubstring("no vulkan device"));
}

TEST_CASE("a part of the card stays free, unless a size is given") {
  constexpr std::uint64_t kGiB = 1 << 30;
  const auto with_free = [](std::uint64_t bytes) { return Card{"card", 24 * kGiB, bytes}; };
  CHECK(usable_bytes(with_free(8 * kGiB), {}) == 7 * kGiB);
  CHECK(usable_bytes(with_free(2 * kGiB), {}) == 3 * kGiB / 2);
  CHECK(usable_bytes(with_free(0), {}) == 0);
  CHECK(usable_bytes(with_free(8 * kGiB), {.memory = 2 * kGiB}) == 2 * kGiB);
  CHECK(usable_bytes(with_free(8 * kGiB), {.memory = 24 * kGiB}) == 8 * kGiB);
}
