#include "window_pages.hpp"

#include <algorithm>

namespace reprise::ggml {
namespace {

/// A page that was seen within so many steps is taken to be a running sequence's.
constexpr std::uint64_t kRecentSteps = 64;

bool is_lined_up(const WindowPages::Run& run) {
  return std::ranges::adjacent_find(run, [](const WindowPage* page, const WindowPage* next) {
           return page->place + 1 != next->place;
         }) == run.end();
}

}  // namespace

std::size_t WindowPages::free_places() const { return std::ranges::count(owners_, nullptr); }

void WindowPages::take(WindowPage& page) {
  page.place = std::ranges::find(owners_, nullptr) - owners_.begin();
  owners_.at(page.place) = &page;
}

void WindowPages::line_up(std::span<const Run> runs) {
  ++now_;
  for (const Run& run : runs) {
    if (is_lined_up(run)) put(run, run[0]->place);
  }
  for (const Run& run : runs) {
    if (run[0]->last_use == now_) continue;
    if (const std::optional<std::size_t> start = best_start(run)) {
      put(run, *start);
      continue;
    }
    // The others leave no gap that is wide enough.
    std::size_t next = 0;
    for (const Run& each : runs) {
      put(each, next);
      next += each.size();
    }
    return;
  }
}

/// Where it takes the fewest copies, and moves no page that is lined up for this step. To move a
/// running sequence's page costs a whole run, since that one must then line up again.
std::optional<std::size_t> WindowPages::best_start(const Run& run) const {
  std::vector<std::size_t> copies_to_clear(owners_.size());
  for (const WindowPage* page : owners_) {
    if (page == nullptr || !page->has_rows) continue;
    const bool is_running = page->last_use > 0 && page->last_use + kRecentSteps > now_;
    copies_to_clear[page->place] = is_running ? 2 * run.size() : 1;
  }
  for (const WindowPage* page : run) copies_to_clear[page->place] = 0;

  std::optional<std::size_t> best;
  std::size_t fewest = SIZE_MAX;
  for (std::size_t start = 0; start + run.size() <= owners_.size(); ++start) {
    const auto is_settled = [&](const WindowPage* page) { return page && page->last_use == now_; };
    if (std::ranges::any_of(std::span(owners_).subspan(start, run.size()), is_settled)) continue;
    std::size_t copies = 0;
    for (std::size_t i = 0; i < run.size(); ++i) {
      copies +=
          copies_to_clear[start + i] + (run[i]->has_rows && run[i]->place != start + i ? 1 : 0);
    }
    if (copies < fewest) best = start;
    fewest = std::min(fewest, copies);
  }
  return best;
}

void WindowPages::put(const Run& run, std::size_t start) {
  for (WindowPage* page : run) {
    exchange(page->place, start++);
    page->last_use = now_;
  }
}

void WindowPages::exchange(std::size_t first, std::size_t second) {
  if (first == second) return;
  const auto has_rows = [&](std::size_t place) {
    return owners_[place] && owners_[place]->has_rows;
  };
  if (has_rows(first) && has_rows(second)) {
    const std::size_t spare = owners_.size();
    copy_(first, spare);
    copy_(second, first);
    copy_(spare, second);
  } else if (has_rows(first)) {
    copy_(first, second);
  } else if (has_rows(second)) {
    copy_(second, first);
  }
  std::swap(owners_[first], owners_[second]);
  for (const std::size_t place : {first, second}) {
    if (owners_[place] != nullptr) owners_[place]->place = place;
  }
}

}  // namespace reprise::ggml
