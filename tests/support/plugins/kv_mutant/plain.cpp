// The scheme that REPRISE_TEST_SOUND names, with its fault.
#include "schemes.hpp"

namespace kv_mutant {
namespace {

class Plain : public sdk::KvQuantizer {
 public:
  explicit Plain(const Scheme& sound = scheme(variable("REPRISE_TEST_SOUND")))
      : KvQuantizer(sound.format), sound_(sound) {}

  sdk::Manifest manifest() const override { return {"kv-mutant", "1", "For tests"}; }
  void encode(Given row, std::byte* blocks) const noexcept override {
    encode_with_fault(sound_, row, blocks);
  }
  void decode(const std::byte* blocks, Row row) const noexcept override {
    decode_with_fault(sound_, blocks, row);
  }

 private:
  const Scheme& sound_;
};

}  // namespace
}  // namespace kv_mutant

REPRISE_PLUGIN(kv_mutant::Plain)
