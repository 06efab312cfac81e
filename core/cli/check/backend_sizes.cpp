// Ops at the sizes and magnitudes of real models, where kernels take other paths: rows of several
// thousand values, outliers, wide heads, long contexts and large positions.
#include <fmt/format.h>

#include "core/cli/check/op_bench.hpp"

namespace reprise::check {
namespace {

/// Past 8,192 and 4,096, and a multiple of no tile.
constexpr std::uint32_t kWidest = 8209;
constexpr std::uint32_t kWide = 4133;
/// Token ids that do not fit 16 bits.
constexpr std::uint32_t kVocabulary = 70'001;
/// Few tokens, since the reference is slow.
constexpr Feeding kFew{.first = 9};
constexpr Feeding kDeep{.first = 9, .depth = 4501};
/// A step of prefill, which takes several tiles of tokens.
constexpr Feeding kLongStep{.first = 521};
/// Positions that fit neither 16 bits nor 17.
constexpr Feeding kFar{.first = 9, .offset = 140'001};

void wide_product(OpBench& b, const char* op) {
  for (const Draw draw : {Draw::normal, Draw::outliers, Draw::small}) {
    const std::uint32_t n = draw == Draw::normal ? kWidest : 2880;
    b.check({op, {b.x(n, draw)}, {b.tensor({33, n}, REPRISE_F32, 0.02F)}});
  }
  b.check({op, {b.x(64)}, {b.tensor({kWide, 64}), b.tensor({kWide})}}, kFew);
  // Whole tiles, for which kernels have a path of their own, and results in the thousands.
  b.check({op, {b.x(2048, Draw::large)}, {b.tensor({64, 2048})}}, {.first = 20});
  b.check({op, {b.x(32)}, {b.tensor({kVocabulary, 32})}}, {.first = 1, .single = 1});
  for (const Feeding& feeding : {kLongStep, kDecoding})
    b.check({op, {b.x(96)}, {b.tensor({65, 96})}}, feeding);
}

void head_product(OpBench& b, const char* op) {
  b.check({op, {b.x(5 * 512)}, {b.tensor({5, 128, 512}, REPRISE_F32, 0.02F)}}, kFew);
}

sdk::Node route(OpBench& b, double experts) {
  return {"route", {b.x(experts, Draw::ranks)}, {}, {{"count", {8}}, {"normalize", {1}}}};
}

void expert_product(OpBench& b, const char* op) {
  for (const reprise_type type : {REPRISE_F16, REPRISE_Q4_0})
    b.check({op, {b.x(2880), b.add(route(b, 9))}, {b.tensor({9, 16, 2880}, type, 0.02F)}}, kFew);
  b.check({op, {b.x(32), b.add(route(b, 256))}, {b.tensor({256, 16, 32})}}, kFew);
}

void wide_norm(OpBench& b, const char* op) {
  for (const Draw draw :
       {Draw::normal, Draw::outliers, Draw::massive, Draw::small, Draw::shifted}) {
    sdk::Node node{op, {b.x(kWide, draw)}, {b.tensor({kWide})}, {{"epsilon", {1e-5}}}};
    if (node.op == "layer_norm") node.weights.push_back(b.tensor({kWide}));
    b.check(node, kFew);
  }
}

void wide_by_value(OpBench& b, const char* op) {
  const std::string_view name = op;
  for (const Draw draw : {Draw::normal, Draw::large}) {
    const std::uint32_t n = draw == Draw::normal ? kWide : 257;
    sdk::Node node{op, {b.x(n, draw)}};
    if (name == "tanh") {
      node.attributes["cap"] = {draw == Draw::large ? 1.0 : 30.0};
    } else if (name == "gelu") {
      node.attributes["tanh"] = {1};
    } else if (name == "scale") {
      node.attributes["factor"] = {50.6};
    } else if (name != "sigmoid") {
      node.inputs.push_back(b.x(n));
    }
    b.check(node, kFew);
  }
  if (name == "add") b.check({op, {b.x(257, Draw::massive), b.x(257)}}, kFew);
}

void far_rope(OpBench& b, const char* op) {
  for (const auto& [head, feeding] : {std::pair(128, kFar), {256, kFew}, {64, kDeep}}) {
    std::vector<double> frequencies(head / 2);
    for (int i = 0; i < head / 2; ++i) frequencies[i] = std::pow(1e6, -2.0 * i / head);
    b.check({op,
             {b.x(feeding.depth > 0 ? head : 9 * head)},
             {},
             {{"head_size", {1.0 * head}}, {"frequencies", frequencies}, {"adjacent", {0}}}},
            feeding);
  }
}

sdk::Node attention_of(OpBench& b, const char* op, double head, double heads, double key_heads,
                       Draw draw = Draw::normal) {
  return {op,
          {b.x(heads * head, draw), b.x(key_heads * head, draw), b.x(key_heads * head)},
          {},
          {{"head_size", {head}}, {"scale", {(draw == Draw::normal ? 2 : 1) / std::sqrt(head)}}}};
}

void long_attention(OpBench& b, const char* op) {
  b.check(attention_of(b, op, 128, 14, 2), kFew);
  for (const double head : {80, 256, 512}) b.check(attention_of(b, op, head, 2, 1), kFew);
  // The scores are over 100, and their exponentials beyond a float.
  b.check(attention_of(b, op, 128, 2, 1, Draw::shifted));
  if (op != std::string_view("attention"))
    return b.check(attention_of(b, op, 64, 2, 1), {.first = 9, .depth = 1101});
  for (const Feeding& feeding : {kDeep, kLongStep, kDecoding})
    b.check(attention_of(b, op, 64, 2, 1), feeding);
  sdk::Node windowed = attention_of(b, op, 64, 2, 1);
  windowed.attributes["window"] = {1024};
  b.check(windowed, {.first = 9, .depth = 1301});
}

void long_latent_attention(OpBench& b, const char* op) {
  for (const auto& [head, feeding] : {std::pair(576.0, kFew), {96.0, kDeep}}) {
    b.check({op,
             {b.x(2 * head), b.x(head)},
             {},
             {{"head_size", {head}},
              {"value_size", {head == 576 ? 512.0 : 64.0}},
              {"scale", {1.5 / std::sqrt(head)}}}},
            feeding);
  }
}

void long_sparse_attention(OpBench& b, const char* op) {
  sdk::Node node = attention_of(b, op, 64, 2, 1);
  node.inputs.push_back(b.add(whole_select(b, 32, 4, 64)));
  b.check(node, {.first = 9, .depth = 1101});
}

/// Its state fades slowly, so that what it took hundreds of tokens ago still counts.
void long_gated_delta(OpBench& b, const char* op) {
  for (const auto& [head, feeding] : {std::pair(128.0, kFew), {32.0, Feeding{9, 601}}}) {
    const sdk::Value slow = b.add({"scale", {b.x(2)}, {}, {{"offset", {-6}}}});
    b.check({op,
             {b.x(head), b.x(head), b.x(2 * head), slow, b.x(2)},
             {b.tensor({2}), b.tensor({2})},
             {{"head_size", {head}}, {"log_rates", {1}}, {"interleaved", {0}}}},
            feeding);
  }
}

constexpr std::pair<const char*, void (*)(OpBench&, const char*)> kSizeCases[] = {
    {"embed",
     [](OpBench& b, const char* op) {
       b.check({op, {}, {b.tensor({9, kWide})}}, kFew);
       b.check({op, {}, {b.tensor({kVocabulary, 32})}});
     }},
    {"matmul", wide_product},
    {"head_matmul", head_product},
    {"indexed_matmul", expert_product},
    {"route", [](OpBench& b, const char* /*op*/) { b.check(route(b, 256), kFew); }},
    {"mix",
     [](OpBench& b, const char* op) {
       b.check({op, {b.x(8 * 1100), b.add(route(b, 128))}}, kFew);
     }},
    {"rms_norm", wide_norm},
    {"layer_norm", wide_norm},
    {"add", wide_by_value},
    {"mul", wide_by_value},
    {"scale", wide_by_value},
    {"swiglu", wide_by_value},
    {"sigmoid_gate", wide_by_value},
    {"sigmoid", wide_by_value},
    {"tanh", wide_by_value},
    {"gelu", wide_by_value},
    {"position", [](OpBench& b, const char* op) { b.check({op}, kFar); }},
    {"scale_by_position",
     [](OpBench& b, const char* op) {
       b.check({op, {b.x(128)}, {}, {{"slope", {0.1}}, {"period", {16384}}}}, kFar);
     }},
    {"rope", far_rope},
    {"attention", long_attention},
    {"mutual_attention", long_attention},
    {"latent_attention", long_latent_attention},
    {"sparse_attention", long_sparse_attention},
    {"convolution",
     [](OpBench& b, const char* op) {
       b.check({op, {b.x(4224)}, {b.tensor({4224, 4})}}, kFew);
     }},
    {"gated_delta", long_gated_delta},
};

}  // namespace

Rules backend_size_rules(const Subject& subject) {
  Rules rules;
  for (const auto& each : kSizeCases) {
    rules.push_back({fmt::format("op {} agrees at a real model's sizes", each.first), [&] {
                       OpBench bench(subject);
                       each.second(bench, each.first);
                       subject.remark = bench.finish();
                     }});
  }
  return rules;
}

}  // namespace reprise::check
