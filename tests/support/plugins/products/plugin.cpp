// A delegate for matmul that works as one of several kinds of device does. Its options say which,
// what it declares, and what it gets wrong.
#include <bit>
#include <cmath>
#include <map>
#include <reprise/delegate.hpp>
#include <reprise/half.hpp>

namespace {
using namespace reprise::sdk;

constexpr auto kF32 = REPRISE_PRECISION_F32;
constexpr auto kF16 = REPRISE_PRECISION_F16;
constexpr auto kBf16 = REPRISE_PRECISION_BF16;
constexpr auto kInt8 = REPRISE_PRECISION_INT8;

const std::map<std::string, Arithmetic> kKinds = {
    {"f32", {kF32, kF32, kF32, kF32, kF32}},
    {"f16", {kF16, kF16, kF32, kF32, kF32}},
    {"f16 sums", {kF16, kF16, kF32, kF16, kF32}},
    {"bf16 cut", {kBf16, kBf16, kF32, kF32, kF32}},
    {"int8 blocks", {kInt8, kInt8, kF32, kF32, kF32, 32}},
    {"int8 rows", {kInt8, kInt8, kF32, kF32, kF32}},
    {"nothing", {}}};

float as_half(float value) { return from_f16(to_f16(value)); }

void hold(const Arithmetic& kind, std::span<float> row) {
  for (float& value : row) {
    if (kind.float_products == kF16) value = as_half(value);
    if (kind.float_products == kBf16) value = from_bf16(std::bit_cast<std::uint32_t>(value) >> 16);
  }
  if (kind.float_products != kInt8) return;
  const std::size_t block = kind.int8_block == 0 ? row.size() : kind.int8_block;
  for (std::size_t at = 0; at < row.size(); at += block) {
    const auto some = row.subspan(at, std::min(block, row.size() - at));
    const float peak = std::abs(std::ranges::max(some, {}, [](float it) { return std::abs(it); }));
    for (float& value : some) value = peak > 0 ? std::round(value / peak * 127) * peak / 127 : 0;
  }
}

class Products : public Ops {
 public:
  Products(Host host, std::span<const Offer> offers)
      : kind_(kKinds.at(host.option("works"))),
        fault_(host.option("fault")),
        traits_{true, "products", "loops", kKinds.at(host.option("declares"))},
        matrices_(offers.size()) {
    for (std::size_t i = 0; i < offers.size(); ++i) {
      const Node& node = offers[i].node;
      if (node.op != "matmul") continue;
      const std::size_t columns = offers[i].input_widths[0];
      matrices_[i].rows.assign(node.width, std::vector<float>(columns));
      for (std::size_t row = 0; row < node.width; ++row) {
        offers[i].read_matrix(row, 1, matrices_[i].rows[row].data());
        hold(kind_, matrices_[i].rows[row]);
      }
      matrices_[i].bias = node.weights.size() > 1 && fault_ != "no bias"
                              ? node.weights[1].floats()
                              : std::vector<float>(node.width);
    }
  }

  const Traits& traits() const override { return traits_; }

  void run(const reprise_op_call& call) override {
    const auto& [rows, bias] = matrices_[call.offer];
    const bool is_more = fault_ == "2% more" || (fault_ == "2% in decode" && call.rows == 1);
    const float gain = is_more ? 1.02F : fault_ == "2% less" ? 0.98F : 1;
    const std::size_t tokens = fault_.ends_with(" tokens")
                                   ? std::min<std::size_t>(call.rows, std::stoul(fault_))
                                   : call.rows;
    for (std::size_t token = 0; token < tokens; ++token) {
      const float* given = call.inputs[0] + token * call.input_strides[0];
      std::vector<float> x(given, given + rows[0].size());
      if (fault_ == "1024 inputs") x.resize(std::min<std::size_t>(x.size(), 1024));
      if (fault_ == "no tail") x.resize(x.size() / 16 * 16);
      if (fault_ == "whole tiles" && x.size() % 512 == 0) x.resize(x.size() - 32);
      hold(kind_, x);
      for (std::size_t row = 0; row < rows.size(); ++row) {
        float sum = 0;
        for (std::size_t i = 0; i < x.size(); ++i) {
          sum += x[i] * rows[row][i];
          if (kind_.sums == kF16) sum = as_half(sum);
        }
        if (fault_ == "results to 1000") sum = std::clamp(sum, -1000.0F, 1000.0F);
        call.output[token * call.output_stride + row] = gain * sum + bias[row];
      }
    }
  }

 private:
  struct Matrix {
    std::vector<std::vector<float>> rows;
    std::vector<float> bias;
  };

  Arithmetic kind_;
  std::string fault_;
  Traits traits_;
  std::vector<Matrix> matrices_;
};

class Devices : public Delegate {
  Manifest manifest() const override {
    return {"products",
            "1",
            "Products, as some device has them",
            {{"works", REPRISE_OPTION_STRING, "f32", "Its arithmetic"},
             {"declares", REPRISE_OPTION_STRING, "f32", "The arithmetic that it declares"},
             {"fault", REPRISE_OPTION_STRING, "", "What it gets wrong"}}};
  }
  Verdict probe(Host /*host*/) const override { return {.priority = -1}; }
  Share plan(Host /*host*/, std::span<const Offer> offers) const override {
    Share share;
    for (const Offer& offer : offers) share.least_rows.push_back(offer.node.op == "matmul" ? 1 : 0);
    return share;
  }
  std::unique_ptr<Ops> load(Host host, std::span<const Offer> offers) const override {
    return std::make_unique<Products>(host, offers);
  }
};

}  // namespace

REPRISE_PLUGIN(Devices)
