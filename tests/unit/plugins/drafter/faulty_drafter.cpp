// A drafter that goes wrong in the way that its option says.
#include <array>
#include <cmath>
#include <reprise/drafter.hpp>

namespace {
using namespace reprise::sdk;

/// Each of its calls fails.
class BrokenTrack : public Track {
  [[noreturn]] static void fail() { throw Failure("the track is broken"); }

  std::unique_ptr<Track> fork(std::uint32_t) override { fail(); }
  void truncate(std::uint32_t) override { fail(); }
  void append(std::span<const std::int32_t>, const float*) override { fail(); }
  bool export_range(std::uint32_t, std::uint32_t, std::byte*, std::byte*) override { fail(); }
  void import_tokens(std::uint32_t, const std::byte*) override { fail(); }
  void import_state(const std::byte*) override { fail(); }
};

class FaultyDrafting : public Drafting {
 public:
  explicit FaultyDrafting(Host host) : fault_(host.option("fault")) {}

  void describe(reprise_draft_traits& traits) const override {
    traits.max_depth = 7;
    traits.fixed = 1;
  }
  void plan(const reprise_limits&, reprise_draft_needs& needs) override {
    needs.export_token_bytes = fault_ == "track" ? 8 : 0;
  }
  std::unique_ptr<Track> create() override {
    return fault_ == "track" ? std::make_unique<BrokenTrack>() : nullptr;
  }

  void propose(std::span<reprise_proposal* const> proposals) override {
    if (fault_ == "throws") throw Failure("nothing comes to mind");
    constexpr std::array kOutside{-1, 1 << 20, INT32_MAX, INT32_MIN};
    for (reprise_proposal* proposal : proposals) {
      std::fill_n(proposal->tokens, proposal->most, '~');
      std::fill_n(proposal->probabilities, proposal->most, fault_ == "range" ? NAN : 1);
      proposal->count = fault_ == "range" ? 1000 : proposal->most;
      if (fault_ != "range") continue;
      const std::uint32_t length = proposal->history_count;
      proposal->tokens[length % proposal->most] = kOutside.at(length % kOutside.size());
    }
  }

 private:
  std::string fault_;
};

class Faulty : public Drafter {
  Manifest manifest() const override {
    return {"faulty_drafter",
            "1",
            "A drafter for tests",
            {{"fault",
              REPRISE_OPTION_STRING,
              "wrong",
              "How it goes wrong",
              {"wrong", "range", "throws", "track"}}}};
  }
  std::unique_ptr<Drafting> open(Host host) const override {
    return std::make_unique<FaultyDrafting>(host);
  }
};

}  // namespace

REPRISE_PLUGIN(Faulty)
