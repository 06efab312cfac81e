// What a backend promises of sequences, on a small dense model, a small hybrid one, and one
// with a window.
#include <fmt/format.h>

#include <reprise/quantize.hpp>

#include "core/cli/check/scene.hpp"

namespace reprise::check {
namespace {

void agrees(const Subject& subject, bool hybrid) {
  const Scene it(subject, hybrid);
  const reprise_traits traits = it.trial.traits();
  require(traits.numerics != nullptr && *traits.numerics != '\0' && traits.device != nullptr,
          "its traits lack `numerics` or `device`");
  require(it.trial.footprint().token_bytes > 0 && (it.trial.footprint().state_bytes > 0) == hybrid,
          "its footprint has the wrong token_bytes or state_bytes");
  it.require_as_reference();
}

void batches(const Subject& subject, bool hybrid) {
  const Scene it(subject, hybrid);
  it.require_as_cold(it.trial.feed(it.trial.create(), it.text, 37), 0, "37 tokens a step");
  it.require_as_cold(it.trial.feed(it.up_to(250), it.between(250, 260), 1), 250,
                     "one token a step");
  const auto deep = it.up_to(kCut);
  const auto fresh = it.trial.create();
  reprise_feed last_only = feed_of(fresh, it.between(0, 20));
  last_only.output_count = 1;
  const auto both = it.trial.step({last_only, feed_of(deep, it.between(kCut, kCut + 3))});
  it.require_as_cold(both[0], 19, "the first of two feeds");
  it.require_as_cold(both[1], kCut, "the second of two feeds");
}

void carries_on_from_exports(const Scene& it) {
  const reprise_backend& table = it.trial.table();
  const auto source = it.up_to(kCut);
  const auto copy = it.trial.create();
  for (const auto& [first, count] : {std::pair(0U, 128U), std::pair(128U, kCut - 128)}) {
    const std::size_t size = count * it.trial.footprint().token_bytes;
    std::vector bytes(size + 1, std::byte{0x5A});
    sdk::checked(table.export_tokens, source.get(), first, count, bytes.data());
    require(bytes[size] == std::byte{0x5A}, "`export_tokens` wrote past its room");
    sdk::checked(table.reserve, copy.get(), count);
    sdk::checked(table.import_tokens, copy.get(), count, bytes.data());
  }
  it.restore(copy, it.state_of(source));
  it.require_goes_on(copy, kCut, "after an import");
  it.require_goes_on(source, kCut, "after an export");
}

void exports(const Subject& subject, bool hybrid) { carries_on_from_exports({subject, hybrid}); }

void holds_q8(const Subject& subject, bool hybrid) {
  static constexpr reprise_kv_quantizer kBlocks{
      sizeof kBlocks,
      nullptr,
      REPRISE_KV_LAYOUT_Q8_0,
      1,
      32,
      34,
      1,
      [](auto, const float* row, std::size_t count, void* blocks) {
        sdk::encode_q8({row, count}, static_cast<std::byte*>(blocks));
      },
      [](auto, const void* blocks, std::size_t count, float* row) {
        sdk::decode_q8(static_cast<const std::byte*>(blocks), {row, count});
      }};
  reprise_limits limits = kTrialLimits;
  limits.kv = &kBlocks;
  const Scene it(subject, hybrid, limits);
  it.require_as_reference();
  carries_on_from_exports(it);
}

/// A backend that refuses this could serve no model.
void takes_a_decoder(const Subject& subject) {
  const auto backend = backend_of(subject);
  try {
    const Trial trial(backend, RandomModel({.head_size = 64, .layers = 1}).graph);
  } catch (const Skipped& reason) {
    throw Error(std::string(reason.what()) + "; a backend for only some ops is a delegate");
  }
}

void forks(const Subject& subject, bool hybrid) {
  const Scene it(subject, hybrid);
  const auto source = it.up_to(kCut);
  const auto state = it.state_of(source);
  it.trial.feed(source, it.between(kCut, kCut + 20));
  reprise_sequence* forked = nullptr;
  sdk::checked(it.trial.table().fork, source.get(), kCut, &forked);
  const Trial::Sequence branch(forked, it.trial.table().release);
  it.restore(branch, state);
  it.require_goes_on(branch, kCut, "a fork");
  it.trial.feed(branch, it.between(0, 30));
  it.require_goes_on(source, kCut + 20, "the source of a fork");
  sdk::checked(it.trial.table().truncate, branch.get(), kCut);
  it.restore(branch, state);
  it.require_goes_on(branch, kCut, "after `truncate`");
}

void keeps(const Subject& subject, bool hybrid) {
  if (backend_of(subject).table->keep == nullptr) throw Skipped("it has no `keep`");
  reprise_limits limits = kTrialLimits;
  limits.draft_tokens = 4;
  const Scene it(subject, hybrid, limits);
  const auto sequence = it.up_to(kCut);
  std::vector drafted(it.text.begin() + kCut, it.text.begin() + kCut + 3);
  drafted.insert(drafted.end(), {1, 2});
  reprise_feed feed = feed_of(sequence, drafted);
  feed.draft_count = 4;
  it.trial.step({feed});
  sdk::checked(it.trial.table().keep, sequence.get(), 2);
  it.require_goes_on(sequence, kCut + 3, "after keeping two of four");
}

void fills_up(const Subject& subject, bool hybrid) {
  reprise_limits limits = kTrialLimits;
  limits.pool_tokens = limits.context;
  const Scene it(subject, hybrid, limits);
  const auto kept = it.up_to(kCut);
  const auto greedy = it.trial.create();
  auto error = sdk::sized<reprise_error>();
  const reprise_status status = it.trial.table().reserve(greedy.get(), limits.context, &error);
  require(status == REPRISE_FULL, fmt::format("`reserve` beyond the pool gave status {}", status));
  it.require_goes_on(kept, kCut, "after REPRISE_FULL");
}

void drops_window_pages(const Subject& subject) {
  constexpr std::uint32_t kPage = WindowScene::kPage;
  constexpr std::uint32_t kEnd = WindowScene::kEnd;
  const WindowScene it(subject);
  const reprise_backend& table = it.trial.table();
  it.require_as_reference();
  const auto source = it.up_to(kEnd);
  const auto first_page = it.window_page(source, 0, kPage);
  reprise_sequence* forked = nullptr;
  sdk::checked(table.fork, source.get(), kCut, &forked);
  const Trial::Sequence branch(forked, table.release);
  sdk::checked(table.drop_window, source.get(), 0);
  it.require_goes_on(source, kEnd, "after `drop_window`");
  it.require_goes_on(branch, kCut, "a fork whose source dropped a page");
  sdk::checked(table.truncate, source.get(), kCut);
  sdk::checked(table.import_window, source.get(), 0, kPage, first_page.data());
  it.require_goes_on(source, kCut, "after `truncate` and `import_window`");
}

void imports_a_window(const Subject& subject) {
  constexpr std::uint32_t kPage = WindowScene::kPage;
  constexpr std::uint32_t kEnd = WindowScene::kEnd;
  const WindowScene it(subject);
  const reprise_backend& table = it.trial.table();
  const auto source = it.up_to(kLength);
  const auto copy = it.trial.create();
  std::vector<std::byte> bytes(kEnd * it.trial.footprint().token_bytes);
  sdk::checked(table.export_tokens, source.get(), 0, kEnd, bytes.data());
  sdk::checked(table.reserve, copy.get(), kEnd);
  sdk::checked(table.import_tokens, copy.get(), kEnd, bytes.data());
  for (const std::uint32_t first : {kPage, 2 * kPage}) {
    const std::uint32_t count =
        std::min(kPage, kLength - first);  // The last is longer than needed.
    sdk::checked(table.import_window, copy.get(), first, count,
                 it.window_page(source, first, count).data());
  }
  it.require_goes_on(copy, kEnd, "after an import of its window alone");
}

void frees_window_pages(const Subject& subject) {
  constexpr std::uint32_t kPool = 4 * WindowScene::kPage;
  const WindowScene it(subject, kPool);
  if (it.trial.footprint().token_grain > WindowScene::kPage)
    throw Skipped("its grain is over a page");
  const reprise_backend& table = it.trial.table();
  const auto kept = it.up_to(WindowScene::kEnd);
  const auto greedy = it.trial.create();
  auto error = sdk::sized<reprise_error>();
  const reprise_status status = table.reserve_window(greedy.get(), kPool / 2, &error);
  require(status == REPRISE_FULL,
          fmt::format("`reserve_window` beyond the pool gave status {}", status));
  sdk::checked(table.drop_window, kept.get(), 0);
  sdk::checked(table.reserve_window, greedy.get(), kPool / 2);
  it.require_goes_on(kept, WindowScene::kEnd, "after its dropped page was taken");
}

}  // namespace

Rules backend_sequence_rules(const Subject& subject) {
  const std::pair<const char*, void (*)(const Subject&, bool)> promises[] = {
      {"logits agree with the reference", agrees},
      {"batching changes nothing", batches},
      {"exported tokens and state carry a sequence on", exports},
      {"keys and values may be Q8_0 blocks", holds_q8},
      {"forks and truncation carry a sequence on", forks},
      {"`keep` drops the other tentative tokens", keeps},
      {"a full pool says so, and changes nothing", fills_up}};
  Rules rules{{"it takes a plain decoder", [&] { takes_a_decoder(subject); }}};
  for (const bool hybrid : {false, true}) {
    for (const auto& [name, run] : promises) {
      rules.push_back({fmt::format("{} model: {}", hybrid ? "hybrid" : "dense", name),
                       std::bind_front(run, std::cref(subject), hybrid)});
    }
  }
  rules.insert(rules.end(),
               {{"windowed model: forks and truncation need only the pages in a window",
                 [&] { drops_window_pages(subject); }},
                {"windowed model: an imported window carries a sequence on",
                 [&] { imports_a_window(subject); }},
                {"windowed model: dropped pages go back to their pool",
                 [&] { frees_window_pages(subject); }}});
  rules.push_back({"keys and values of each layer are held as their quantizer chose",
                   [&] { holds_rows_as_chosen(subject); }});
  std::ranges::move(backend_transfer_rules(subject), std::back_inserter(rules));
  std::ranges::move(backend_model_rules(subject), std::back_inserter(rules));
  return rules;
}

}  // namespace reprise::check
