// Each op by itself, against the reference, in shapes that fit no vector or tile.
#include <fmt/format.h>

#include "core/cli/check/op_bench.hpp"

namespace reprise::check {
namespace {

/// Each is called with several awkward sizes.
struct OpCase {
  const char* op;
  void (*check)(OpBench& b, const char* op, std::uint32_t n);
};
constexpr std::uint32_t kSizes[] = {3, 33, 100, 257};

void two_rows(OpBench& b, const char* op, std::uint32_t n) {
  b.check({op, {b.x(n), b.x(n)}});
  if (op == std::string_view("sigmoid_gate")) b.check({op, {b.x(1), b.x(n)}});
  if (op == std::string_view("mul")) b.check({op, {b.x(3), b.x(3 * n)}});
  if (op == std::string_view("concat")) b.check({op, {b.x(6), b.x(3 * n)}, {}, {{"runs", {3}}}});
}

void by_value(OpBench& b, const char* op, std::uint32_t n) {
  static const std::map<std::string, sdk::Attributes> settings = {
      {"sigmoid", {}},
      {"tanh", {{"cap", {0.7}}}},
      {"signed_root", {{"least", {0.1}}}},
      {"clamp", {{"low", {-0.3}}, {"high", {0.8}}}},
      {"scale", {{"factor", {1.7}}, {"offset", {0.4}}}},
      {"scale_by_position", {{"slope", {0.5}}, {"period", {5}}}},
      {"repeat", {{"count", {3}}}},
      {"mean", {{"count", {3}}}},
      {"recent", {{"count", {3}}}}};
  b.check({op, {b.x(3 * n)}, {}, settings.at(op)});
  if (op == std::string_view("clamp")) b.check({op, {b.x(n)}, {}, {{"high", {0.2}}}});
  if (op != std::string_view("scale")) return;
  b.check({op, {b.x(n)}, {b.tensor({1})}});
  b.check({op, {b.x(n)}, {b.tensor({n})}, settings.at(op)});
}

void norm(OpBench& b, const char* op, std::uint32_t n) {
  if (op == std::string_view("layer_norm")) {
    return b.check({op, {b.x(n)}, {b.tensor({n}), b.tensor({n})}, {{"epsilon", {0.01}}}});
  }
  b.check({op, {b.x(n)}, {b.tensor({n})}, {{"epsilon", {0.1}}}});
  b.check({op, {b.x(3 * n)}, {b.tensor({n})}, {{"epsilon", {1e-6}}, {"gain_offset", {1}}}});
  b.check({op, {b.x(3 * n)}, {}, {{"epsilon", {1e-6}}, {"run", {1.0 * n}}}});
  b.check({op,
           {b.x(3 * n)},
           {b.tensor({3 * std::uint64_t{n}})},
           {{"epsilon", {1e-6}}, {"run", {1.0 * n}}}});
}

void rope(OpBench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 16 : 64;
  sdk::Attributes attributes{{"head_size", {head}},
                             {"frequencies", {1, 0.4, 0.1, 0.02, 0.005, 0}},
                             {"adjacent", {n % 2 * 1.0}}};
  b.check({op, {b.x(3 * head)}, {}, attributes});
  attributes.insert({{"axes", {0, 1, 2, 2, 1, 0}}, {"gain", {1.3}}});
  b.check({op, {b.x(3 * head)}, {}, attributes});
  attributes["placed"] = {1};
  const sdk::Value recent = b.add({"recent", {b.add({"position"})}, {}, {{"count", {2}}}});
  const sdk::Value before =
      b.add({"slice", {recent}, {}, {{"stride", {6}}, {"offset", {0}}, {"count", {3}}}});
  b.check({op, {b.x(3 * head), before}, {}, attributes});
}

void attention(OpBench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 64 : n == 100 ? 40 : 128;
  const double key_heads = n == 33 ? 3 : 1;
  const auto plain = [&] {
    return sdk::Node{op,
                     {b.x(3 * head), b.x(key_heads * head), b.x(key_heads * head)},
                     {},
                     {{"head_size", {head}}, {"scale", {0.2}}}};
  };
  b.check(plain());
  if (op != std::string_view("attention")) return;
  sdk::Node node = plain();
  node.attributes["window"] = {1.0 + n % 40};
  if (n == 100) node.attributes["lookahead"] = {1};
  if (n < 100) {
    node.attributes["sinks"] = {1};
    node.weights = {b.tensor({3})};
  }
  b.check(node);
  // The second reads the keys and values of the first.
  node = plain();
  sdk::Node first = node;
  first.attributes["window"] = {9};
  node.inputs[0] = b.add(first);
  b.check(node);
}

void latent_attention(OpBench& b, const char* op, std::uint32_t n) {
  const double head = n < 100 ? 96 : 40;
  b.check({op,
           {b.x((n == 33 ? 6 : 5) * head), b.x((n == 33 ? 2 : 1) * head)},
           {},
           {{"head_size", {head}}, {"value_size", {n < 100 ? 64.0 : 24.0}}, {"scale", {0.2}}}});
}

sdk::Node select(OpBench& b, std::uint32_t n) {
  return whole_select(b, 32, n == 33 ? 2 : 4, n < 100 ? 2 : 7);
}

void sparse_attention(OpBench& b, const char* op, std::uint32_t n) {
  const double keys = n == 33 ? 128 : 64;
  b.check({op,
           {b.x(6 * 64), b.x(keys), b.x(keys), b.add(select(b, n))},
           {},
           {{"head_size", {64}}, {"scale", {0.2}}}});
}

sdk::Node ngram_embed(OpBench& b, std::uint32_t columns, reprise_type type = REPRISE_F32) {
  const sdk::Value token = b.add({"token", {}, {}, {{"stand_in", {0}}}});
  return {"ngram_embed",
          {b.add({"recent", {token}, {}, {{"count", {3}}}})},
          {b.tensor({20, columns}, type), b.tensor({17, columns}, type)},
          {{"multipliers", {23703573157769, 20109073645365, 8052911324071}},
           {"lengths", {1, 2, 3}},
           {"moduli", {7, 17, 13}},
           {"offsets", {0, 7, 24}},
           {"end", {4}}}};
}

void gated_delta(OpBench& b, const char* op, std::uint32_t n) {
  const double key = n < 100 ? 32 : 16;
  b.check({op,
           {b.x(2 * key), b.x(2 * key), b.x(4 * 32), b.x(4), b.x(4)},
           {b.tensor({4}), b.tensor({4})},
           {{"head_size", {key}}, {"log_rates", {1}}, {"interleaved", {n % 2 * 1.0}}}});
}

void experts(OpBench& b, const char* op, std::uint32_t n) {
  const sdk::Node route{
      "route", {b.x(7, Draw::ranks)}, {}, {{"count", {2}}, {"normalize", {n % 2 * 1.0}}}};
  if (op == route.op) {
    b.check(route);
    for (const bool is_mixed : {false, true}) {
      sdk::Node by_sigmoid{op, {b.x(7, Draw::ranks)}, {b.tensor({7})}, route.attributes};
      by_sigmoid.attributes["sigmoid"] = {1};
      // Beside the ids, a share that is a little off hardly shows.
      b.check(is_mixed ? sdk::Node{"mix", {b.x(2 * n), b.add(by_sigmoid)}} : by_sigmoid);
    }
    return;
  }
  if (op == std::string_view("indexed_rows"))
    return b.check({op, {b.add(route)}, {n == 3 ? b.tensor({7}) : b.tensor({7, n})}});
  if (op == std::string_view("mix")) return b.check({op, {b.x(2 * n), b.add(route)}});
  sdk::Node node{op, {b.x(n == 100 ? 2 * n : n), b.add(route)}};
  for (int i = 0; i < (n == 33 ? 7 : 1); ++i) {
    node.weights.push_back(n == 33 ? b.tensor({48, n}) : b.tensor({7, 48, n}));
  }
  b.check(node);
}

constexpr OpCase kOpCases[] = {
    {"embed",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {}, {b.tensor({9, n})}});
     }},
    {"matmul",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {b.tensor({17, n})}});
       b.check({op, {b.x(96)}, {b.tensor({n, 96}), b.tensor({n})}});
     }},
    {"head_matmul",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(3 * n)}, {b.tensor({3, 48, n})}});
     }},
    {"token",
     [](OpBench& b, const char* op, std::uint32_t /*n*/) {
       b.check({op, {}, {}, {{"stand_in", {0}}}});
     }},
    {"position", [](OpBench& b, const char* op, std::uint32_t /*n*/) { b.check({op}); }},
    {"ngram_embed",
     [](OpBench& b, const char* /*op*/, std::uint32_t n) { b.check(ngram_embed(b, n)); }},
    {"dot",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n - n % 3), b.x(n - n % 3)}, {}, {{"run", {std::floor(n / 3.0)}}}});
     }},
    {"sigmoid", by_value},
    {"tanh", by_value},
    {"signed_root", by_value},
    {"clamp", by_value},
    {"scale", by_value},
    {"scale_by_position", by_value},
    {"repeat", by_value},
    {"mean", by_value},
    {"recent", by_value},
    {"mul", two_rows},
    {"add", two_rows},
    {"concat", two_rows},
    {"swiglu", two_rows},
    {"sigmoid_gate", two_rows},
    {"gelu",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {}, {{"tanh", {n % 2 * 1.0}}}});
     }},
    {"slice",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check(
           {op, {b.x(3 * n)}, {}, {{"stride", {1.0 * n}}, {"offset", {1}}, {"count", {n - 2.0}}}});
     }},
    {"rms_norm", norm},
    {"layer_norm", norm},
    {"rope", rope},
    {"lookup",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n % 3 + 1, Draw::halves)}, {b.tensor({9, n})}});
     }},
    {"resample",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(2, Draw::share)}, {b.tensor({25, n})}});
     }},
    {"route", experts},
    {"indexed_matmul", experts},
    {"indexed_rows", experts},
    {"mix", experts},
    {"join",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({op, {b.x(n)}, {}, {{"count", {4}}}});
     }},
    {"attention", attention},
    {"mutual_attention", attention},
    {"latent_attention", latent_attention},
    {"select", [](OpBench& b, const char* /*op*/, std::uint32_t n) { b.check(select(b, n)); }},
    {"sparse_attention", sparse_attention},
    {"convolution",
     [](OpBench& b, const char* op, std::uint32_t n) {
       const std::uint32_t channels = n == 3 ? 128 : n;
       b.check({op, {b.x(channels)}, {b.tensor({channels, 2 + n % 5})}});
       b.check({op, {b.x(channels)}, {b.tensor({channels, 4})}, {{"dilation", {3}}}});
     }},
    {"gated_delta", gated_delta},
    {"custom",
     [](OpBench& b, const char* op, std::uint32_t n) {
       b.check({.op = op,
                .inputs = {b.x(2), b.x(n)},
                .function = [](const float* const* in, float* out) { *out = in[0][1] * in[1][2]; },
                .width = 1});
     }},
};

void refuses_the_unknown(const Subject& subject) {
  const auto backend = backend_of(subject);
  // Or a backend that refuses everything would pass.
  const Trial known(backend, {{{.op = "input", .width = 8}, {"add", {0, 0}, {}, {}, {}, 8}}});
  for (const sdk::Node& node : {sdk::Node{.op = "unheard_of", .inputs = {0}, .width = 8},
                                sdk::Node{"add", {0, 0}, {}, {{"unheard_of", {1}}}, {}, 8}}) {
    const sdk::ExportedGraph graph({{{.op = "input", .width = 8}, node}});
    auto error = sdk::sized<reprise_error>();
    require(backend.table->accepts(backend.table, backend.host, graph.get()->nodes[1], &error) ==
                    REPRISE_UNSUPPORTED &&
                error.message[0] != '\0',
            "`accepts` did not give REPRISE_UNSUPPORTED, with a reason, for " + node.op);
  }
}

}  // namespace

Rules backend_op_rules(const Subject& subject) {
  Rules rules{{"it refuses an op or an attribute that it does not know",
               [&] { refuses_the_unknown(subject); }}};
  for (const OpCase& each : kOpCases) {
    rules.push_back({fmt::format("op {} agrees with the reference", each.op), [&] {
                       OpBench bench(subject);
                       for (const std::uint32_t size : kSizes) each.check(bench, each.op, size);
                       subject.remark = bench.finish();
                     }});
  }
  std::ranges::move(backend_size_rules(subject), std::back_inserter(rules));
  for (const sdk::TypeInfo& type : sdk::kTypes) {
    rules.push_back(
        {fmt::format("weights of type {} agree with the reference", type.name), [&] {
           OpBench b(subject);
           b.check({"embed", {}, {b.tensor({9, 256}, type.type)}});
           for (const Feeding& feeding : {Feeding{}, kDecoding})
             b.check({"matmul", {b.x(768)}, {b.tensor({33, 768}, type.type)}}, feeding);
           b.check({"matmul", {b.x(4352)}, {b.tensor({17, 4352}, type.type, 0.02F)}},
                   {.first = 17});
           b.check({"matmul", {b.x(768, Draw::outliers)}, {b.tensor({33, 768}, type.type, 0.02F)}});
           b.check(ngram_embed(b, 256, type.type));
           subject.remark = b.finish();
         }});
  }
  return rules;
}

}  // namespace reprise::check
