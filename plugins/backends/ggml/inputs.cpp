#include "inputs.hpp"

#include <cmath>
#include <numeric>

#include "node_shapes.hpp"

namespace reprise::ggml {
namespace {

/// One token of a step.
struct Spot {
  const Fed* fed;
  std::size_t launch;  ///< Of attention.
  /// The address that its sequence's token 0 has, or would have if that page were read.
  ByPool<std::int64_t> origin;
  std::int32_t first;      ///< Its feed's first row in the step.
  std::int32_t index = 0;  ///< Within its feed.
  bool is_padding = false;

  const sdk::Feed& feed() const { return *fed->feed; }
  std::int32_t after() const { return static_cast<std::int32_t>(fed->size.count) - 1 - index; }
  bool is_wanted() const {
    return !is_padding && after() < static_cast<std::int32_t>(fed->size.outputs);
  }
  const float* embedding() const { return feed().embeddings ? feed().embeddings[index] : nullptr; }
  /// Within its sequence.
  std::int64_t number() const { return static_cast<std::int64_t>(fed->size.length) - 1 - after(); }
  std::int64_t position(std::uint32_t axis) const {
    if (feed().positions != nullptr) return feed().positions[REPRISE_AXES * index + axis];
    return number() + feed().position_offset;
  }
};

std::span<const Fed> feeds_of(const Given& given, std::size_t launch) {
  const std::size_t first = launch == 0 ? 0 : given.plan.feed_ends[launch - 1];
  return std::span(given.feeds).subspan(first, given.plan.feed_ends[launch] - first);
}

std::vector<Spot> spots_of(const StepShape& shape, const Given& given) {
  std::vector<Spot> spots;
  for (std::size_t launch = 0; launch < given.plan.feed_ends.size(); ++launch) {
    ByPool<std::int64_t> pages{};
    for (const Fed& fed : feeds_of(given, launch)) {
      Spot spot{&fed, launch, {}, static_cast<std::int32_t>(spots.size())};
      for (const Pool pool : {kTokenPool, kWindowPool}) {
        spot.origin[pool] = (pages[pool] - fed.first_page[pool]) * kPage;
        pages[pool] += std::ssize(fed.pages[pool]);
      }
      for (; spot.after() >= 0; ++spot.index) spots.push_back(spot);
    }
  }
  while (spots.size() < shape.tokens) spots.emplace_back(Spot(spots.back())).is_padding = true;
  return spots;
}

class Filler {
 public:
  Filler(Input input, const ggml_tensor* tensor, void* staging, const StepShape& shape,
         const Given& given)
      : input_(input), width_(tensor->ne[0]), next_(staging), shape_(shape), given_(given) {}

  void fill(std::span<const Spot> spots) {
    if (input_.sort >= Input::kMovedFrom) return put_moves();
    if (input_.sort >= Input::kRunRows) return put_runs();
    if (input_.sort >= Input::kPageAddresses) return put_zone();
    if (input_.sort == Input::kWanted) std::fill_n(static_cast<std::int32_t*>(next_), width_, 0);
    if (input_.sort == Input::kRowsOfRuns) return put_rows_of_runs();
    for (const Spot& spot : spots) {
      if (input_.sort < Input::kSightBegins) {
        put_for_step(spot);
      } else if (spot.launch == input_.launch) {
        put_for_launch(spot);
      }
    }
  }

 private:
  template <class Value>
  void put(Value value, std::size_t count = 1) {
    next_ = std::fill_n(static_cast<Value*>(next_), count, value);
  }
  void put_row(const float* row) { next_ = std::copy_n(row, width_, static_cast<float*>(next_)); }

  void put_for_step(const Spot& at) {
    switch (input_.sort) {
      case Input::kTokens:
        return put<std::int32_t>(at.embedding() ? 0 : at.feed().tokens[at.index]);
      case Input::kPositions:
        return put<std::int32_t>(at.position(input_.detail));
      case Input::kTokenValues:
        return put<float>(1.0 + (at.embedding() ? input_.detail : at.feed().tokens[at.index]));
      case Input::kPlaces:
        for (std::uint32_t axis = 0; axis < REPRISE_AXES; ++axis) put<float>(at.position(axis));
        return;
      case Input::kGrowth:
        return put<float>(1 + input_.slope * std::log1p(static_cast<std::uint64_t>(at.position(0)) /
                                                        input_.detail));
      case Input::kRows:
        return put_row(at.feed().inputs + at.index * width_);
      case Input::kEmbeddings:
        return at.embedding() ? put_row(at.embedding()) : put<float>(0, width_);
      case Input::kFromTable:
        return put<float>(at.embedding() ? 0 : 1);
      case Input::kPoolRows:
        return put<std::int64_t>(pool_row(at));
      case Input::kJournalRows:
        return put<std::int64_t>(journal_row(at));
      case Input::kBlockEnds:
        return put<std::int32_t>(
            at.first + at.index +
            std::min<std::int32_t>(at.after(), input_.detail - 1 - at.number() % input_.detail));
      case Input::kBlockRows:
        return put<std::int64_t>(pool_row(at) / input_.detail);
      case Input::kWanted:
        return put<std::int32_t>(at.first + at.index, at.is_wanted() ? 1 : 0);
      default:
        if (input_.sort == Input::kJoined || at.is_wanted()) put_joined(at);
    }
  }

  void put_for_launch(const Spot& at) {
    const std::int64_t end = at.number() + 1;
    const std::int64_t origin = at.origin[input_.pool];
    switch (input_.sort) {
      case Input::kSightBegins:
        return put<float>(origin +
                          (input_.reach == 0 ? 0 : std::max<std::int64_t>(end - input_.reach, 0)));
      case Input::kSightEnds:
        return put<float>(origin + end + tokens_ahead(at));
      case Input::kTextBegins:
        return put<float>(at.first - first_row());
      case Input::kTextEnds:
        return put<float>(at.first - first_row() + std::int64_t{at.fed->size.count});
      case Input::kFirstBlocks:
        return put<float>(block_of(origin));
      case Input::kEndedBlocks:
        return put<float>(block_of(end));
      case Input::kOwnBlock:
        return put<float>(block_of(at.number()), width_);
      default:
        return put_gathered_mask(at);
    }
  }

  std::int64_t block_of(std::int64_t token) const { return token / input_.detail; }

  std::int64_t first_row() const {
    std::int64_t row = 0;
    for (std::size_t i = 0; i < input_.launch; ++i) row += shape_.attention[i].tokens;
    return row;
  }

  std::int64_t tokens_ahead(const Spot& at) const {
    if (!input_.looks_ahead || at.feed().lookahead == nullptr) return 0;
    return std::min<std::int64_t>(at.feed().lookahead[at.index], at.after());
  }

  std::int64_t pool_row(const Spot& at) {
    if (at.is_padding) return given_.spare_page[input_.pool] * kPage + padding_++ % kPage;
    const Pages& pages = at.fed->pages[input_.pool];
    return pages[at.number() / kPage - at.fed->first_page[input_.pool]]->place * kPage +
           at.number() % kPage;
  }

  /// `detail` is a journal's rows, and `reach` the number of the spare row.
  std::int64_t journal_row(const Spot& at) const {
    const std::int64_t waiting = at.index - std::int64_t{at.fed->size.settled};
    if (at.is_padding || waiting < 0) return input_.reach;
    return std::int64_t{at.fed->slot} * input_.detail + waiting;
  }

  /// So many columns of a mask, of which the first `seen` are seen.
  void put_seen(std::uint64_t seen, std::uint64_t columns) {
    put<std::uint16_t>(0, seen);
    put(sdk::to_f16(-INFINITY), columns - seen);
  }

  /// A selection has its -1s last. A token that ends its block sees that only if it is selected.
  void put_gathered_mask(const Spot& at) {
    const std::int64_t selected = std::int64_t{input_.reach} * input_.detail;
    const std::int64_t unfinished = (at.number() + 1) % input_.detail;
    put_seen(std::min(selected, at.number() + 1 - unfinished), selected);
    put_seen(unfinished, width_ - selected);
  }

  /// The rows before a feed's last few are never asked for, so any will do for them.
  void put_joined(const Spot& at) {
    const auto count = static_cast<std::int32_t>(input_.detail);
    const std::int32_t group =
        static_cast<std::int32_t>(at.fed->size.count) / count - 1 - at.after();
    for (std::int32_t i = 0; i < count; ++i) put(at.first + (group < 0 ? 0 : group * count + i));
  }

  /// The zone's pages, counted from its first, in the order of their addresses.
  std::vector<std::size_t> pages_by_address() const {
    const Zone& zone = shape_.attention[input_.launch].zones[input_.pool];
    std::vector<bool> is_read(zone.rows / kPage);
    std::vector<std::size_t> order;
    for (const Fed& fed : feeds_of(given_, input_.launch)) {
      for (const Page* page : fed.pages[input_.pool]) {
        is_read.at(order.emplace_back(page->place - zone.first / kPage)) = true;
      }
    }
    for (std::size_t page = 0; page < is_read.size(); ++page) {
      if (!is_read[page]) order.push_back(page);
    }
    return order;
  }

  void put_zone() {
    const std::vector<std::size_t> order = pages_by_address();
    auto* values = static_cast<float*>(next_);
    const std::size_t blocks = input_.sort == Input::kPageAddresses ? 0 : kPage / input_.detail;
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      if (blocks == 0) values[order[rank]] = static_cast<float>(rank * kPage);
      std::pair at(order[rank] * blocks, rank * blocks);
      if (input_.sort == Input::kBlockPlaces) std::swap(at.first, at.second);
      std::iota(values + at.first, values + at.first + blocks, static_cast<float>(at.second));
    }
  }

  /// A run is padded with its last token.
  void put_runs() {
    const RecurrenceLaunch& launch = shape_.recurrence[input_.launch];
    for (const Run& run : given_.plan.runs[input_.launch]) {
      const Slot& state = given_.feeds[run.feed].state;
      switch (input_.sort) {
        case Input::kRunRows:
          for (std::uint32_t i = 0; i < run.count; ++i) put<std::int32_t>(run.first + i);
          put<std::int32_t>(run.first + run.count - 1, launch.rows - run.count);
          break;
        case Input::kRunIsReal:
          put<float>(1, run.count);
          put<float>(0, launch.rows - run.count);
          break;
        case Input::kLatestRows:
          for (std::uint32_t i = 0; i < input_.detail; ++i) put<std::int32_t>(run.count + i);
          break;
        case Input::kStatesRead:
          put<std::int32_t>(launch.goes_on ? state.other_row() : state.row);
          break;
        default:
          put<std::int64_t>(state.other_row());
      }
    }
  }

  void put_rows_of_runs() {
    auto* rows = static_cast<std::int32_t*>(next_);
    std::fill_n(rows, width_, 0);
    std::int32_t first = 0;
    for (std::size_t launch = 0; launch < given_.plan.runs.size(); ++launch) {
      for (const Run& run : given_.plan.runs[launch]) {
        std::iota(rows + run.first, rows + run.first + run.count, first);
        first += static_cast<std::int32_t>(shape_.recurrence[launch].rows);
      }
    }
  }

  /// The last is repeated, which writes the same bytes again.
  void put_moves() {
    for (std::size_t i = 0; i < static_cast<std::size_t>(width_); ++i) {
      const Move& move = given_.moves[std::min(i, given_.moves.size() - 1)];
      input_.sort == Input::kMovedFrom ? put<std::int32_t>(move.from) : put<std::int64_t>(move.to);
    }
  }

  Input input_;
  std::int64_t width_;
  void* next_;
  const StepShape& shape_;
  const Given& given_;
  std::size_t padding_ = 0;
};

}  // namespace

void fill_inputs(Lowering& lowered, const Given& given) {
  const std::vector<Spot> spots = spots_of(lowered.shape(), given);
  for (const auto& [input, tensor] : lowered.inputs()) {
    Filler(input, tensor, lowered.program().staging_of(tensor), lowered.shape(), given).fill(spots);
  }
}

}  // namespace reprise::ggml
