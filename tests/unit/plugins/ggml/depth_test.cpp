// Layers that keep or read less than all tokens, far past their window and their budget.
#include "tests/unit/plugins/ggml/rig.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

constexpr ModelShape kWindowed{.heads = 2, .head_size = 64, .window = 20};
constexpr ModelShape kLatent{.heads = 2, .head_size = 64, .latent = true};
constexpr ModelShape kSparse{.heads = 2, .head_size = 64, .blocks = 5};

sdk::Limits deep_limits(const reprise_kv_quantizer* kv = nullptr) {
  sdk::Limits limits{768, 128, 128, 1536, 2};
  limits.kv = kv;
  limits.draft_tokens = 5;
  return limits;
}

/// Of two sequences with `length` tokens: a step that fails, the same again with drafts for the
/// first, and that one's next tokens after `keep`.
void check_drafts(ggml::Model& model, sdk::Sequence& first, sdk::Sequence& second, Tokens text,
                  std::size_t length, const Logits& wanted) {
  std::vector<std::int32_t> guessed(&text[length], &text[length + 2]);
  guessed.resize(6, 7);
  Logits got(6 * kVocabulary);
  Logits other(3 * kVocabulary);
  first.reserve(6);
  second.reserve(3);
  const sdk::Feed feeds[] = {{&first, guessed, 6, got.data(), 5},
                             {&second, text.subspan(length, 3), 3, other.data()}};
  {
    const FailingDevice device;
    CHECK_THROWS_WITH(model.step(feeds), ContainsSubstring("failed a step"));
  }
  model.step(feeds);
  first.keep(1);
  got.resize(2 * kVocabulary);
  CHECK(error_at(got, wanted, length) < kWholeModel);
  CHECK(error_at(other, wanted, length) < kWholeModel);
  CHECK(error_at(feed(model, first, kVocabulary, text.subspan(length + 2), 1), wanted, length + 2) <
        kWholeModel);
}

/// A prompt; a copy of it by a fork, an export and an import; then a failed step, drafts and
/// decoding.
void check_sequences(const ModelShape& shape, std::uint32_t length,
                     const reprise_kv_quantizer* kv = nullptr) {
  CAPTURE(shape.window, shape.latent, shape.blocks, length, kv != nullptr);
  RandomModel weights(shape);
  const auto text = weights.tokens(length + 9);
  const Logits wanted = run_cold(weights.graph, with_threads(1), text, SIZE_MAX, kv);
  const sdk::Limits limits = deep_limits(kv);
  const sdk::Footprint sizes = footprint(weights.graph, limits);
  ggml::Model model = on_gpu(weights.graph, limits);
  const auto source = model.create();
  const Logits got = feed(model, *source, kVocabulary, Tokens(text).first(length), 101);
  // A near tie may select another block, which shows in that token's row alone.
  std::size_t apart = 0;
  for (std::size_t row = 0; row < length; ++row) {
    const auto at = got.begin() + row * kVocabulary;
    apart += error_at({at, at + kVocabulary}, wanted, row) < kWholeModel ? 0 : 1;
  }
  CHECK(apart <= (shape.blocks > 0 ? length / 100 : 0));

  const std::uint32_t shared = length / 64 * 32;
  std::vector<std::byte> page((length - shared) * sizes.token_bytes);
  std::vector<std::byte> state(sizes.state_bytes);
  source->export_tokens(shared, length - shared, page.data());
  source->export_state(state.data());
  const auto copy = source->fork(shared);
  copy->reserve(length - shared);
  copy->import_tokens(length - shared, page.data());
  copy->import_state(state.data());
  check_drafts(model, *copy, *source, text, length, wanted);
  CHECK(model.scratch_bytes(ggml::kDevice) <= sizes.scratch_bytes);
  CHECK(model.scratch_bytes(ggml::kHost) <= sizes.host_bytes);
}

/// The most rows of keys that any attention of the step reads for a token, by node.
std::vector<std::int64_t> rows_read(const ModelShape& shape, std::uint32_t depth) {
  const RandomModel weights(shape);
  const ggml::Device device(tested_kind(), gpu_options());
  sdk::Limits limits{depth, 128, 128, depth, 1};
  limits.window_tokens = 1024;
  ggml::Layout layout(device, weights.graph, limits, ggml::place(device, weights.graph, limits));
  const ggml::Lowering lowered(layout, ggml::pretend_steps(layout, limits).front());
  std::map<sdk::Value, std::int64_t> most;
  for (const auto& [tensor, node] : lowered.owners()) {
    if (tensor->op == GGML_OP_FLASH_ATTN_EXT)
      most[node] = std::max(most[node], tensor->src[1]->ne[1]);
  }
  std::vector<std::int64_t> rows;
  rows.reserve(most.size());
  for (const auto& [node, count] : most) rows.push_back(count);
  return rows;
}

/// Scores that are whole numbers, so that no rounding changes a choice, and many are equal.
void check_selection(std::uint32_t length, double count) {
  std::mt19937 random(1);
  MemoryTensor table(REPRISE_F32, {kVocabulary, 3 * 20});
  for (std::size_t at = 0; at < table.bytes.size(); at += sizeof(float)) {
    table.put(at, static_cast<float>(random() % 3) - 1);
  }
  sdk::Graph graph;
  sdk::append(graph, {"embed", {}, {table.tensor()}});
  sdk::append(graph, {"slice", {0}, {}, {{"stride", {3}}, {"offset", {1}}, {"count", {1}}}});
  sdk::append(graph, {"select", {0, 1}, {}, {{"block", {4}}, {"count", {count}}}});
  std::vector<std::int32_t> text(length);
  for (std::int32_t& token : text) token = static_cast<std::int32_t>(random() % kVocabulary);
  const Logits wanted = reference_logits(graph, text);
  ggml::Model model = on_gpu(graph, {length, 150, 150, length, 1});
  const auto sequence = model.create();
  // Of a long text, only the end is asked for.
  const std::size_t first = length - std::min(length, 300U);
  for (std::size_t done = 0; done < first; done += 150) {
    const sdk::Feed silent{sequence.get(), Tokens(text).first(first).subspan(
                                               done, std::min<std::size_t>(150, first - done))};
    sequence->reserve(silent.tokens.size());
    model.step({&silent, 1});
  }
  const std::size_t width = graph.nodes.back().width;
  Logits got = feed(model, *sequence, width, Tokens(text).subspan(first, length - first - 6), 147);
  std::ranges::copy(feed(model, *sequence, width, Tokens(text).last(6), 1),
                    std::back_inserter(got));
  CHECK(std::ranges::equal(got, std::span(wanted).subspan(first * width)));
}

}  // namespace

TEST_CASE("a token is kept once, a latent alone, and one key for a block") {
  constexpr std::uint64_t kRow = 64 * sizeof(std::uint16_t);
  const auto bytes = [](const ModelShape& shape) {
    return footprint(RandomModel(shape).graph, deep_limits()).token_bytes;
  };
  CHECK(bytes(kWindowed) == 4 * kRow);  // Of four layers, two share.
  CHECK(bytes(kLatent) == 3 * kRow);
  CHECK(bytes(kSparse) == 4 * kRow + 32 * sizeof(std::uint16_t) / 4);
}

TEST_CASE("at depth, windows and sparse attention read no more rows than near the start") {
  constexpr std::int64_t kDepth = 1 << 16;
  CHECK(rows_read(kWindowed, kDepth) == std::vector<std::int64_t>{512, kDepth, 512, kDepth});
  CHECK(rows_read(kSparse, kDepth) == std::vector<std::int64_t>{kDepth, 256});
}

TEST_CASE("blocks are selected as in the reference, ties and order included") {
  // The second takes all blocks until its second grain.
  for (const double count : {5, 64}) check_selection(300, count);
}

TEST_CASE("windows, latents and sparse attention go on through forks, failures and drafts") {
  for (const ModelShape& shape : {kWindowed, kLatent, kSparse}) check_sequences(shape, 70);
}

TEST_CASE("windows that are kept apart slide through a pool that is shorter than their sequences",
          "[.full]") {
  constexpr std::uint32_t kPage = REPRISE_WINDOW_PAGE;
  RandomModel weights(kWindowed);
  const std::vector<std::int32_t> texts[] = {weights.tokens(400), weights.tokens(400)};
  const Logits wanted[] = {run_cold(weights.graph, with_threads(1), texts[0]),
                           run_cold(weights.graph, with_threads(1), texts[1])};
  sdk::Limits limits = deep_limits();
  const std::uint64_t all_bytes = footprint(weights.graph, limits).token_bytes;
  limits.window_tokens = std::uint64_t{4} * kPage;
  const sdk::Footprint sizes = footprint(weights.graph, limits);
  CHECK(sizes.window == kWindowed.window);
  CHECK((sizes.token_bytes == all_bytes / 2 && sizes.window_token_bytes == all_bytes / 2));
  ggml::Model model = on_gpu(weights.graph, limits);
  std::unique_ptr<sdk::Sequence> sequences[] = {model.create(), model.create()};
  std::vector<std::byte> page(kPage * sizes.window_token_bytes);
  const auto step = [&](std::uint32_t first, std::uint32_t count) {
    Logits got[] = {Logits(count * kVocabulary), Logits(count * kVocabulary)};
    std::vector<sdk::Feed> feeds;
    for (const std::size_t i : {0, 1}) {
      sequences[i]->reserve(count);
      sequences[i]->reserve_window(count);
      feeds.push_back(
          {sequences[i].get(), Tokens(texts[i]).subspan(first, count), count, got[i].data()});
    }
    model.step(feeds);
    CAPTURE(first);
    for (const std::size_t i : {0, 1}) CHECK(error_at(got[i], wanted[i], first) < kWholeModel);
  };
  for (std::uint32_t first = 0, held = 0; first < 400; first += 50) {
    if (first >= held + kPage + kWindowed.window - 1) {
      if (held == kPage) sequences[0]->export_window(held, kPage, page.data());
      for (const auto& sequence : sequences) sequence->drop_window(held);
      held += kPage;
    }
    step(first, 50);
  }
  CHECK_THROWS_AS(sequences[1]->reserve_window(kPage), sdk::PoolFull);
  CHECK_THROWS_AS(sequences[1]->fork(260), sdk::PoolFull);
  CHECK(model.scratch_bytes(ggml::kDevice) <= sizes.scratch_bytes);

  // Back to where the window reaches into a dropped page.
  sequences[1].reset();
  sequences[1] = sequences[0]->fork(260);
  const Tokens rest = Tokens(texts[0]).subspan(260, 2);
  CHECK_THROWS_WITH(feed(model, *sequences[1], kVocabulary, rest),
                    ContainsSubstring("no window page"));
  sequences[1]->import_window(kPage, kPage, page.data());
  CHECK(error_at(feed(model, *sequences[1], kVocabulary, rest, 1), wanted[0], 260) < kWholeModel);

  // The export of a page may go on past the sequence's length.
  sequences[1].reset();
  sequences[1] = sequences[0]->fork(200);
  sequences[1]->import_window(kPage, kPage, page.data());
  CHECK(error_at(feed(model, *sequences[1], kVocabulary, Tokens(texts[0]).subspan(200, 2)),
                 wanted[0], 200) < kWholeModel);
}

TEST_CASE("sequences go on at more depth, and with quantized keys and values", "[.full]") {
  for (const ModelShape& shape : {kWindowed, kLatent, kSparse}) check_sequences(shape, 601, &kQ8);
  // Its window leaves the first grain behind.
  check_sequences(kWindowed, 509);
  // It starts to gather in the middle of the prompt.
  check_sequences({.heads = 2, .head_size = 64, .blocks = 64}, 509);
  // Its values end inside a block.
  check_sequences({.heads = 2, .head_size = 32, .latent = true}, 70, &kQ8);
}

TEST_CASE("a real budget is selected from more blocks than one workgroup sorts", "[.full]") {
  check_selection(4500, 512);
}
