// What crosses the bus: pages, states and logits.
#include <future>
#include <random>
#include <set>

#include "plugins/backends/ggml/shortlists.hpp"
#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

/// While it lasts, it sees every copy between the card and the host that ggml is asked for. It can
/// hold up or fail those of other threads than the test's.
class BusSpy {
 public:
  struct Copy {
    std::size_t size;
    const void* host;
    bool is_beside;  ///< Another thread made it.
  };

  BusSpy() { self_ = this; }

  /// These return what has been seen since they were last called.
  std::vector<Copy> from_card() { return take(from_card_); }
  std::vector<Copy> to_card() { return take(to_card_); }

  std::function<void()> before_copy_beside;

 private:
  std::vector<Copy> take(std::vector<Copy>& copies) {
    const std::lock_guard lock(mutex_);
    return std::exchange(copies, {});
  }
  void note(std::vector<Copy>& copies, const ggml_tensor* tensor, const void* host,
            std::size_t size) {
    if (ggml::ggml_backend_buffer_is_host(tensor->buffer)) return;
    const bool is_beside = std::this_thread::get_id() != thread_;
    if (is_beside && before_copy_beside) before_copy_beside();
    const std::lock_guard lock(mutex_);
    copies.push_back({size, host, is_beside});
  }
  static void get(const ggml_tensor* tensor, void* to, std::size_t offset, std::size_t size) {
    self_->note(self_->from_card_, tensor, to, size);
    real_get_(tensor, to, offset, size);
  }
  static void set(ggml_tensor* tensor, const void* from, std::size_t offset, std::size_t size) {
    self_->note(self_->to_card_, tensor, from, size);
    real_set_(tensor, from, offset, size);
  }

  static inline BusSpy* self_ = nullptr;
  static inline decltype(&get) real_get_ = nullptr;
  static inline decltype(&set) real_set_ = nullptr;
  Replaced<decltype(get)> get_{ggml::ggml_backend_tensor_get, get, real_get_};
  Replaced<decltype(set)> set_{ggml::ggml_backend_tensor_set, set, real_set_};
  std::thread::id thread_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::vector<Copy> from_card_;
  std::vector<Copy> to_card_;
};

/// While it lasts, it notes the buffers that are taken of the host's memory for the bus.
class PinSpy {
 public:
  explicit PinSpy(const ggml::Device& device) {
    type_ = device.port_memory(ggml::kHost);
    buffers.clear();
  }
  /// Returns the size of the one that starts there, or 0.
  static std::size_t size_at(const void* start) { return buffers[start]; }

 private:
  static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
    ggml_backend_buffer_t buffer = real_(type, size);
    if (type == type_ && size > 0) buffers[ggml::ggml_backend_buffer_get_base(buffer)] = size;
    return buffer;
  }

  static inline std::map<const void*, std::size_t> buffers;
  static inline ggml_backend_buffer_type_t type_ = nullptr;
  static inline decltype(&allocate) real_ = nullptr;
  Replaced<decltype(allocate)> allocate_{ggml::ggml_backend_buft_alloc_buffer, allocate, real_};
};

/// Room for an export, and its end.
struct Landing {
  explicit Landing(std::size_t size) : bytes(size) {}
  ggml::Transfers::Done done() const {
    return [promise = ended](const char* text) { promise->set_value(text ? text : ""); };
  }
  bool is_over() const {
    return fault.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  std::vector<std::byte> bytes;
  std::shared_ptr<std::promise<std::string>> ended = std::make_shared<std::promise<std::string>>();
  std::shared_future<std::string> fault = ended->get_future();
};

/// Room for a feed's shortlists.
struct Listed {
  Listed(sdk::Feed& feed, std::size_t length, double temperature)
      : tokens(feed.output_count * length), logits(tokens.size()), shares(2 * feed.output_count) {
    feed.listed_tokens = tokens.data();
    feed.listed_logits = logits.data();
    feed.listed_shares = shares.data();
    feed.temperature = temperature;
  }

  void check(std::size_t output, std::span<const float> row, std::size_t known,
             double temperature) const {
    const std::size_t length = tokens.size() / (shares.size() / 2);
    const auto ids = std::span(tokens).subspan(output * length, length);
    REQUIRE(std::set(ids.begin(), ids.end()).size() == length);
    REQUIRE(static_cast<std::size_t>(std::ranges::max(ids)) < known);
    const auto listed = std::span(logits).subspan(output * length, length);
    CHECK(std::ranges::equal(ids, listed, {}, [&](std::int32_t id) { return row[id]; }));
    const auto is_higher = [floor = std::ranges::min(listed)](float it) { return it > floor; };
    CHECK(std::ranges::count_if(row.first(known), is_higher) ==
          std::ranges::count_if(listed, is_higher));
    const auto weight = [peak = std::ranges::max(listed)](std::span<const float> all, double by) {
      double total = 0;
      for (const double logit : all) total += std::exp((logit - peak) / by);
      return total;
    };
    CHECK(shares[2 * output] ==
          Approx(weight(listed, 1) / weight(row, 1)).epsilon(REPRISE_SHARE_ERROR));
    CHECK(shares[2 * output + 1] ==
          Approx(weight(listed, temperature) / weight(row.first(known), temperature))
              .epsilon(REPRISE_SHARE_ERROR));
  }

  std::vector<std::int32_t> tokens;
  Logits logits;
  Logits shares;
};

}  // namespace

TEST_CASE("rows of real widths give their highest logits and their shares", "[.full]") {
  const auto sizes = GENERATE(std::pair(151'936U, 151'669U), std::pair(262'145U, 262'145U));
  const std::size_t width = sizes.first;
  const std::size_t known = sizes.second;
  constexpr std::uint32_t kRows = 4;
  sdk::Limits limits{64, 8, kRows, 64};
  limits.shortlist = 128;
  limits.known_tokens = known;
  const ggml::Device device(tested_kind(), gpu_options());
  ggml::Shortlists shortlists(device, width, limits);
  REQUIRE(shortlists.length() == 128);
  shortlists.allocate();

  // The best are spread out, or crowd at the end, or tie. The last row has a NaN.
  std::minstd_rand random(1);
  Logits rows(kRows * width);
  for (float& logit : rows) logit = -2 * std::log((1 + random() % 99'991) / 99'991.0) - 30;
  for (std::size_t id = width - 400; id < width; ++id) rows[width + id] += 20;
  for (std::size_t id = 0; id < width; ++id) rows[2 * width + id] = static_cast<float>(id % 7);
  rows[3 * width + 77'777] = NAN;
  ggml::TensorSet set(device, ggml::kDevice, 1, GGML_BACKEND_BUFFER_USAGE_ANY);
  ggml_tensor* const logits = set.declare(GGML_TYPE_F32, width, kRows);
  set.allocate();
  ggml::ggml_backend_tensor_set(logits, rows.data(), 0, rows.size() * sizeof(float));

  sdk::Feed feeds[] = {{nullptr, {}, 1, nullptr}, {nullptr, {}, 3, nullptr}};
  const Listed cold(feeds[0], 128, 0.05);
  const Listed warm(feeds[1], 128, 1.2);
  BusSpy spy;
  shortlists.serve(logits, feeds);
  const std::vector copies = spy.from_card();
  REQUIRE(copies.size() == 1);
  CHECK(copies[0].size == kRows * 1032);
  cold.check(0, std::span(rows).first(width), known, 0.05);
  for (const std::size_t at : {0, 1}) {
    warm.check(at, std::span(rows).subspan((1 + at) * width, width), known, 1.2);
  }
  CHECK(std::isnan(warm.shares[4]));
}

TEST_CASE("reads that lap the staging many times all arrive as their ranges were") {
  constexpr std::size_t kSize = 3000;
  const ggml::Device device(tested_kind(), gpu_options());
  ggml::TensorSet on_card(device, ggml::kDevice, 2, GGML_BACKEND_BUFFER_USAGE_ANY);
  ggml::TensorSet on_host(device, ggml::kHost, 1, GGML_BACKEND_BUFFER_USAGE_ANY);
  const std::array tensors{on_card.declare(GGML_TYPE_I8, kSize),
                           on_host.declare(GGML_TYPE_I8, kSize),
                           on_card.declare(GGML_TYPE_I8, kSize)};
  on_card.allocate();
  on_host.allocate();
  std::array<std::array<std::byte, kSize>, 3> mirrors{};
  std::minstd_rand random(1);
  std::deque<Landing> landings;
  std::vector<std::vector<std::byte>> wanted;
  BusSpy spy;
  spy.before_copy_beside = [] { std::this_thread::sleep_for(std::chrono::microseconds(500)); };
  {
    ggml::Transfers transfers(device, {1000, 2500});
    for (int round = 0; round < 60; ++round) {
      const bool writes = round % 6 == 0;
      ggml::Ranges ranges;
      std::vector<std::byte> bytes;
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        const std::size_t size = writes ? 2000 : random() % 1200;
        ranges.push_back({tensors.at(i), random() % (kSize - size), size});
        for (std::byte& byte : std::span(mirrors.at(i)).subspan(ranges[i].offset, size)) {
          bytes.push_back(byte = writes ? static_cast<std::byte>(random()) : byte);
        }
      }
      if (writes) {
        transfers.write(ranges, bytes.data());
        continue;
      }
      Landing& landing = landings.emplace_back(bytes.size());
      const ggml::Transfers::Parcel parcel{ranges, landing.bytes.data()};
      transfers.begin_read({&parcel, 1}, landing.done());
      wanted.push_back(bytes);
    }
  }
  for (std::size_t i = 0; i < landings.size(); ++i) {
    REQUIRE(landings[i].is_over());
    CHECK(landings[i].fault.get().empty());
    REQUIRE(landings[i].bytes == wanted[i]);
  }
}

TEST_CASE("a page and a state each cross in one copy of pinned memory, beside the next steps") {
  const ModelShape shape =
      GENERATE(ModelShape{.heads = 2, .head_size = 64, .layers = 1, .delta_layers = 2},
               ModelShape{.heads = 2, .head_size = 64, .window = 20});
  RandomModel weights(shape);
  sdk::Limits limits{768, 64, 64, 1024, 3};
  limits.window_tokens = 1024;
  limits.leaving_tokens = 256;
  const sdk::Footprint sizes = footprint(weights.graph, limits);
  const PinSpy pins(ggml::Device(tested_kind(), gpu_options()));
  ggml::Model model = on_gpu(weights.graph, limits);
  const std::size_t page = 128 * sizes.token_bytes;
  const std::size_t other = shape.window > 0 ? 128 * sizes.window_token_bytes : sizes.state_bytes;
  // CUDA leaves this model's narrow convolutions, and their states, to the host.
  const ggml::Device device(tested_kind(), gpu_options());
  const ggml::State state(device, weights.graph, limits,
                          ggml::place(device, weights.graph, limits).places);
  const std::size_t crossing = other - state.state_bytes(ggml::kHost);
  std::vector<std::byte> bytes(page + other);
  std::minstd_rand random(1);
  for (std::byte& each : bytes) each = static_cast<std::byte>(random() & 0x3b);

  BusSpy spy;
  const auto check_two_copies = [&](const std::vector<BusSpy::Copy>& copies, bool is_beside) {
    REQUIRE(copies.size() == 2);
    CHECK((copies[0].size == page && copies[1].size == crossing));
    for (const BusSpy::Copy& copy : copies) {
      CHECK(copy.is_beside == is_beside);
      CHECK(PinSpy::size_at(copy.host) == std::max(page, crossing));
    }
  };
  auto sequence = model.create();
  sequence->reserve(128);
  sequence->import_tokens(128, bytes.data());
  if (shape.window > 0) sequence->import_window(0, 128, &bytes[page]);
  if (shape.window == 0) sequence->import_state(&bytes[page]);
  check_two_copies(spy.to_card(), false);

  Landing landing(bytes.size());
  {
    // However this ends, the bus opens again.
    std::promise<void> held;
    spy.before_copy_beside = [open = held.get_future().share()] { open.wait(); };
    sdk::Export wanted{.count = 128, .tokens = landing.bytes.data(), .done = landing.done()};
    (shape.window > 0 ? wanted.window : wanted.state) = &landing.bytes[page];
    sequence->begin_export(wanted);
    // Another sequence takes the same page and slot, and writes over them.
    sequence = nullptr;
    sequence = model.create();
    const auto text = weights.tokens(2);
    sequence->reserve_window(2);
    CHECK(error_at(feed(model, *sequence, kVocabulary, text, 1),
                   run_cold(weights.graph, with_threads(1), text), 0) < kWholeModel);
    CHECK_FALSE(landing.is_over());
    spy.from_card();
  }
  CHECK(landing.fault.get().empty());
  CHECK(landing.bytes == bytes);
  check_two_copies(spy.from_card(), true);
}

TEST_CASE("the footprint has what the bus needs, which is bounded") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 1});
  sdk::Limits limits{768, 64, 64, 1024, 3};
  const sdk::Footprint plain = footprint(weights.graph, limits);
  limits.leaving_tokens = 640;
  CHECK(footprint(weights.graph, limits).scratch_bytes ==
        plain.scratch_bytes + 512 * plain.token_bytes);
  const ggml::Transfers::Sizes large = ggml::Transfers::sizes_for(1152, 1 << 17, 1 << 19, 1 << 30);
  CHECK((large.pinned == 64 << 20 && large.staging == 256 << 20));
}

TEST_CASE("a copy that fails is told to its own export, and to no other") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 1});
  const sdk::Limits limits{768, 64, 64, 1024, 3};
  ggml::Model model = on_gpu(weights.graph, limits);
  const std::vector bytes(256 * footprint(weights.graph, limits).token_bytes, std::byte{7});
  const auto sequence = model.create();
  sequence->reserve(256);
  sequence->import_tokens(256, bytes.data());
  BusSpy spy;
  spy.before_copy_beside = [copies = 0]() mutable {
    if (copies++ % 4 == 0) throw std::runtime_error("device lost");
  };
  Landing failed(bytes.size());
  Landing sound(bytes.size());
  for (Landing* each : {&failed, &sound}) {
    sequence->begin_export({.count = 256, .tokens = each->bytes.data(), .done = each->done()});
  }
  CHECK_THAT(failed.fault.get(), ContainsSubstring("device lost"));
  CHECK(sound.fault.get().empty());
  CHECK(sound.bytes == bytes);
  CHECK_THROWS_WITH(sequence->export_tokens(0, 1, sound.bytes.data()),
                    ContainsSubstring("device lost"));
  CHECK_THROWS(sequence->begin_export({.count = 257, .tokens = sound.bytes.data()}));
}

TEST_CASE("only shortlists come back from steady decoding, and no graph is built for them") {
  constexpr std::uint32_t kWidth = 1003;
  constexpr std::uint32_t kKnown = 990;
  constexpr std::uint32_t kLength = 5;
  RandomModel weights({.heads = 2, .head_size = 64, .vocabulary = kWidth, .layers = 1});
  sdk::Limits limits{768, 64, 12, 1024, 3};
  limits.draft_tokens = 5;
  limits.shortlist = kLength;
  limits.known_tokens = kKnown;
  REQUIRE(footprint(weights.graph, limits).shortlist == kLength);
  ggml::Model model = on_gpu(weights.graph, limits);
  const std::array sequences{model.create(), model.create()};
  const auto text = weights.tokens(6);
  const auto step = [&](std::uint32_t first, std::uint32_t second, bool is_checked) {
    for (const auto& sequence : sequences) sequence->reserve(6);
    sdk::Feed feeds[] = {
        {sequences[0].get(), Tokens(text).first(first), first, nullptr, first - 1},
        {sequences[1].get(), Tokens(text).last(second), second, nullptr, second - 1}};
    const std::array temperatures{0.1 * first, 1.5};
    const std::array listed{Listed(feeds[0], kLength, temperatures[0]),
                            Listed(feeds[1], kLength, temperatures[1])};
    BusSpy spy;
    model.step(feeds);
    std::size_t bytes = 0;
    for (const BusSpy::Copy& copy : spy.from_card()) bytes += copy.size;
    // Beside them, one number for each token and its padding, which shows an overflow.
    CHECK(bytes <= ((first + second) * (2 * kLength + 2) + 16) * sizeof(float));
    for (const auto& sequence : sequences) sequence->keep(0);
    Logits row(kWidth);
    for (std::size_t i = 0; is_checked && i < 2; ++i) {
      for (std::uint32_t output = 0; output < feeds[i].output_count; ++output) {
        sequences.at(i)->read_logits(output, row.data());
        listed.at(i).check(output, row, kKnown, temperatures.at(i));
      }
      CHECK_THROWS(sequences.at(i)->read_logits(feeds[i].output_count, row.data()));
    }
  };
  step(6, 4, true);
  const auto graphs_built = [&] {
    const Watch watch(false);
    for (std::uint32_t sizes = 0; sizes < 36; ++sizes) step(1 + sizes / 6, 1 + sizes % 6, false);
    return Watch::counts.graphs_built;
  };
  const std::uint64_t programs = model.programs_built();
  const std::size_t graphs = graphs_built();
  // The model's own programs account for these: one graph each, and one to clear the allocator.
  CHECK(graphs == 2 * (model.programs_built() - programs));
  CHECK(graphs_built() == 0);
}

TEST_CASE("a card that lacks an op for shortlists gives whole rows") {
  RandomModel weights({.heads = 2, .head_size = 64, .layers = 1});
  sdk::Limits limits{768, 64, 64, 1024, 3};
  const sdk::Footprint plain = footprint(weights.graph, limits);
  limits.shortlist = limits.known_tokens = 5;
  static decltype(ggml::ggml_backend_dev_supports_op) real = nullptr;
  const Replaced without_top_k(
      ggml::ggml_backend_dev_supports_op,
      [](ggml_backend_dev_t device, const ggml_tensor* op) {
        return op->op != GGML_OP_TOP_K && real(device, op);
      },
      real);
  const sdk::Footprint lacking = footprint(weights.graph, limits);
  CHECK((lacking.shortlist == 0 && lacking.scratch_bytes == plain.scratch_bytes));
}
