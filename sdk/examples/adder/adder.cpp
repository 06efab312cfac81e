// A backend that takes a single op. The host pairs it with `cpu`, which runs all the others.
#include <reprise/delegate.hpp>

using namespace reprise::sdk;

class Sums : public Ops {
 public:
  explicit Sums(std::span<const Offer> offers) {
    for (const Offer& offer : offers) widths_.push_back(offer.node.width);
  }

  const Traits& traits() const override { return traits_; }

  void run(const reprise_op_call& call) override {
    for (std::size_t row = 0; row < call.rows; ++row) {
      const float* a = call.inputs[0] + row * call.input_strides[0];
      const float* b = call.inputs[1] + row * call.input_strides[1];
      float* sum = call.output + row * call.output_stride;
      for (std::size_t i = 0; i < widths_[call.offer]; ++i) sum[i] = a[i] + b[i];
    }
  }

 private:
  Traits traits_{.exact = true, .numerics = "adder/1", .device = "sums in a plain loop"};
  std::vector<std::uint32_t> widths_;
};

class Adder : public Delegate {
  Manifest manifest() const override { return {"adder", "1.0", "Takes the op `add`"}; }

  // A priority below 0 keeps "auto" from choosing it.
  Verdict probe(Host /*host*/) const override {
    return {.detail = "needs no device", .priority = -1};
  }

  Share plan(Host /*host*/, std::span<const Offer> offers) const override {
    Share share;
    for (const Offer& offer : offers) {
      share.least_rows.push_back(offer.node.op == "add" && offer.node.attributes.empty() ? 1 : 0);
    }
    return share;
  }

  std::unique_ptr<Ops> load(Host /*host*/, std::span<const Offer> offers) const override {
    return std::make_unique<Sums>(offers);
  }
};

REPRISE_PLUGIN(Adder)
