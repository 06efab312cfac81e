// A compressor that waits at a gate with each prompt of over 500 tokens, and then cuts nothing.
#include <reprise/compressor.hpp>

#include "gate.hpp"

namespace reprise::stalling {
namespace {

class Editor : public sdk::Editor {
 public:
  explicit Editor(sdk::Host host) : gate_(host) {}

  void start(std::uint32_t /*context*/) override {}
  std::uint32_t high_water(std::uint32_t /*settled*/) const noexcept override { return 500; }

  std::string compress(sdk::History history) override {
    gate_.pass([&] { return history.interrupted(); });
    throw sdk::Failure("it only waits");
  }

 private:
  Gate gate_;
};

class Compressor : public sdk::HistoryCompressor {
  sdk::Manifest manifest() const override {
    return {"stalling", "1", "Waits until a test lets it go on", {Gate::option()}};
  }
  std::unique_ptr<sdk::Editor> open(sdk::Host host) const override {
    return std::make_unique<Editor>(host);
  }
};

}  // namespace
}  // namespace reprise::stalling

REPRISE_PLUGIN(reprise::stalling::Compressor)
