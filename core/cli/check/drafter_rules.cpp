#include <reprise/drafter.h>

#include "core/cli/check/real_model.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise::check {
namespace {

class Session {
 public:
  using Track = std::unique_ptr<reprise_track, void (*)(reprise_track*)>;

  explicit Session(const Subject& subject)
      : table(*subject.handle<reprise_drafter>(REPRISE_DRAFTER_INTERFACE).table),
        service_(subject.serve_if_named()),
        handle_(nullptr, table.close) {
    subject.open_or_skip([&] {
      reprise_drafting* opened = nullptr;
      sdk::checked(table.open, &table, subject.plugin.host(), &opened, &traits);
      handle_.reset(opened);
    });
    require(traits.max_depth >= 1 && traits.max_depth <= REPRISE_DEEPEST_DRAFT,
            "its max_depth is out of range");
    reprise_limits limits = kTrialLimits;
    limits.draft_tokens = traits.max_depth;
    sdk::checked(table.plan, handle_.get(), &limits, &needs);
    Key identity{};
    sdk::checked(table.load, handle_.get(), &limits, identity.data());
    if (traits.tap != nullptr) rows_.assign(history.size() * subject.width_of(traits.tap), 0.1F);
    for (std::size_t i = 0; i < history.size(); ++i) history[i] = static_cast<Token>(40 + i % 7);
  }

  /// Null for a drafter that keeps none.
  Track track_of(std::uint32_t length) const {
    reprise_track* created = nullptr;
    if (table.create != nullptr) sdk::checked(table.create, handle_.get(), &created);
    Track track(created, table.release);
    if (track && length > 0)
      sdk::checked(table.append, track.get(), history.data(),
                   rows_.empty() ? nullptr : rows_.data(), length);
    return track;
  }

  /// After `length` tokens and one more.
  std::vector<Token> propose(const Track& track, std::uint32_t length, std::uint32_t most) const {
    std::vector<Token> tokens(most + 1, -7);
    Floats chances(most + 1, -7);
    reprise_proposal proposal{sizeof proposal, track.get(),   history.data(), length + 1, most,
                              tokens.data(),   chances.data()};
    reprise_proposal* const list = &proposal;
    sdk::checked(table.propose, handle_.get(), &list, 1);
    require(proposal.count <= most && tokens[most] == -7 && chances[most] == -7,
            "it proposed more than `most`");
    tokens.resize(proposal.count);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      require(tokens[i] >= 0, "it proposed a negative token");
      require(chances[i] >= 0 && chances[i] <= 1, "a probability is not from 0 to 1");
    }
    return tokens;
  }

  const reprise_drafter& table;
  reprise_draft_traits traits = sdk::sized<reprise_draft_traits>();
  reprise_draft_needs needs = sdk::sized<reprise_draft_needs>();
  std::vector<Token> history = std::vector<Token>(200);

 private:
  Floats rows_;  ///< Of its tap, for each token of the history.
  std::unique_ptr<Service> service_;
  std::unique_ptr<reprise_drafting, void (*)(reprise_drafting*)> handle_;
};

void stays_within_bounds(const Session& it) {
  for (const std::uint32_t length : {0, 1, 150}) {
    for (const std::uint32_t most : {1U, it.traits.max_depth})
      it.propose(it.track_of(length), length, most);
  }
}

void tracks_travel(const Session& it) {
  constexpr std::uint32_t kCount = 128;
  const auto source = it.track_of(kCount);
  if (!source) throw Skipped("it keeps no tracks");
  std::vector<std::byte> tokens(kCount * it.needs.export_token_bytes);
  std::vector<std::byte> state(it.needs.export_state_bytes);
  std::int32_t written = 0;
  sdk::checked(it.table.export_range, source.get(), 0, kCount, tokens.data(),
               state.empty() ? nullptr : state.data(), &written);
  for (const bool gap : {written == 0, true}) {
    const auto copy = it.track_of(0);
    sdk::checked(it.table.import_tokens, copy.get(), kCount, gap ? nullptr : tokens.data());
    if (!state.empty())
      sdk::checked(it.table.import_state, copy.get(), gap ? nullptr : state.data());
    it.propose(copy, kCount, 1);
  }
  reprise_track* forked = nullptr;
  sdk::checked(it.table.fork, source.get(), 100, &forked);
  const Session::Track branch(forked, it.table.release);
  sdk::checked(it.table.truncate, branch.get(), 50);
  if (!state.empty()) sdk::checked(it.table.import_state, branch.get(), nullptr);
  it.propose(branch, 50, 1);
}

void serves(const Subject& subject) {
  subject.handle<reprise_drafter>(REPRISE_DRAFTER_INTERFACE);
  const ReplyEnd drafted = sample_reply(*subject.serve(subject.plugin.name()));
  require(drafted.report.warnings.empty(), join(drafted.report.warnings));
}

/// The reply goes on with a text that the prompt has twice, so any drafter can foresee much of it.
void drafts_well(const Subject& subject) {
  constexpr double kMostRefused = 0.75;
  subject.handle<reprise_drafter>(REPRISE_DRAFTER_INTERFACE);
  if (!knows_english(subject.checkpoint())) throw Skipped("the model is too small to know English");
  const auto service = subject.serve(subject.plugin.name());
  const Tokenizer& tokenizer = service->pipeline().tokenizer();
  const std::string line = std::string(kProse) + '\n';
  const Report report =
      sample_reply(*service, text_tokens(tokenizer, line + line + line.substr(0, line.find('.'))))
          .report;
  require(report.drafted > 0, "it proposed nothing that was worth checking");
  require_within("share that is wrong", 1 - 1.0 * report.accepted / report.drafted, kMostRefused,
                 "drafts of a repeated text");
}

}  // namespace

Rules drafter_rules(const Subject& subject) {
  return {
      {"proposals stay within their bounds", [&] { stays_within_bounds(Session(subject)); }},
      {"tracks bear exports, gaps, forks and cuts", [&] { tracks_travel(Session(subject)); }},
      {"it serves a reply without a fault", [&] { serves(subject); }},
      {"the model takes its drafts of a repeated text", [&] { drafts_well(subject); }},
  };
}

}  // namespace reprise::check
