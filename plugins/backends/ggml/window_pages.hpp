// Divides the pool of the window group among sequences, by pages. ggml's attention takes no block
// table, so before a step the pages that a feed sees are lined up. Most steps find them so, since a
// window gains a page only once in 128 tokens.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace reprise::ggml {

struct WindowPage {
  std::size_t place = 0;       ///< Its number in the pool.
  bool has_rows = false;       ///< Whether a move must keep them; its owner sets this.
  std::uint64_t last_use = 0;  ///< The step that last saw it, counted from 1.
};

class WindowPages {
 public:
  /// Is given two different places. There is a spare one after the last, for exchanges.
  using Copy = std::function<void(std::size_t from, std::size_t to)>;
  using Run = std::vector<WindowPage*>;

  WindowPages(std::size_t places, Copy copy) : owners_(places), copy_(std::move(copy)) {}

  std::size_t free_places() const;
  /// Gives a page the first free place, of which there must be one. It must stay where it is in
  /// memory until `release`.
  void take(WindowPage& page);
  void release(const WindowPage& page) { owners_[page.place] = nullptr; }

  /// Gives the pages of each run places that follow each other. Any page may move, and it needs no
  /// free place. No run is empty, and no page is in two.
  void line_up(std::span<const Run> runs);

 private:
  std::optional<std::size_t> best_start(const Run& run) const;
  void put(const Run& run, std::size_t start);
  void exchange(std::size_t first, std::size_t second);

  std::vector<WindowPage*> owners_;  ///< By place; null where it is free.
  Copy copy_;
  std::uint64_t now_ = 0;
};

}  // namespace reprise::ggml
