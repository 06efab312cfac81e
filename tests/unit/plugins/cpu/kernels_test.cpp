// Every instruction set against the reference, and against each other.
#include "plugins/backends/cpu/matrix.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_model.hpp"
#include "tests/unit/plugins/cpu/all_kernels.hpp"
#include "tests/unit/plugins/cpu/harness.hpp"

using namespace reprise;
using namespace reprise::test;

namespace {

using Wanted = std::function<Logits(const cpu::InstructionSet&)>;

/// Holds each instruction set within `bound` of what is wanted of it, whole and token by token, and
/// those with the same numerics to the same bits.
void check_against(const Wanted& wanted, const sdk::Graph& graph,
                   const std::vector<std::int32_t>& tokens, double bound,
                   const reprise_kv_quantizer* kv) {
  std::map<std::string, Logits> first;
  for (const auto& set : all_instruction_sets()) {
    CAPTURE(set.name);
    const Logits got = run_cold(graph, {set, 2}, tokens, SIZE_MAX, kv);
    CHECK(worst_error(got, wanted(set), graph.nodes.back().width) < bound);
    CHECK(same_bits(got, run_cold(graph, {set, 1}, tokens, 1, kv)));
    CHECK(same_bits(got, first.try_emplace(set.numerics, got).first->second));
  }
}

void check_all_sets(const sdk::Graph& graph, const std::vector<std::int32_t>& tokens,
                    double bound) {
  const Logits reference = reference_logits(graph, tokens);
  check_against([&](const auto&) { return Logits(reference); }, graph, tokens, bound, nullptr);
}

std::vector<std::int32_t> count_to(std::size_t count) {
  std::vector<std::int32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

/// Rows that lose nothing when they are quantized: small integers, with 127 in every block.
void fill_with_codes(MemoryTensor& table, std::mt19937& random) {
  const std::size_t columns = table.tensor().columns();
  for (std::size_t i = 0; i < table.bytes.size() / 4; ++i) {
    const float code = i % columns % 32 == 0 ? 127 : static_cast<int>(random() % 255) - 127;
    table.put(4 * i, i / columns == 0 ? 127 : i / columns == 1 ? -127 : code);
  }
}

}  // namespace

TEST_CASE("the x86 instruction sets are tested, natively or emulated, and share their numerics") {
  for (const std::string name : {"avx2", "avx512bw", "avx512"}) {
    INFO(name << " is missing; if this build was configured on another processor, delete it");
    CHECK(std::ranges::any_of(all_instruction_sets(), [&](const cpu::InstructionSet& set) {
      return (set.name == name || set.name == "emulated " + name) && set.numerics == "avx2";
    }));
  }
}

TEST_CASE("instruction sets with the same numerics continue what another has exported") {
  RandomModel weights({.type = REPRISE_Q8_0, .layers = 1, .delta_layers = 1});
  const auto tokens = weights.tokens(70);
  const Tokens opening = Tokens(tokens).first(67);
  const Tokens rest = Tokens(tokens).subspan(opening.size());
  for (const reprise_kv_quantizer* kv :
       {static_cast<decltype(&kQ8)>(nullptr), &kQ8, &kQ4, kMixed[2], kMixed[3]}) {
    sdk::Limits limits = kLimits;
    limits.kv = kv;
    const sdk::Footprint footprint = cpu::Model::plan(weights.graph, limits, with_threads(1));
    std::vector<std::byte> pages(opening.size() * footprint.token_bytes);
    std::vector<std::byte> state(footprint.state_bytes);
    cpu::Model writer(weights.graph, limits, with_threads(1));
    const auto written = writer.create();
    feed(writer, *written, kVocabulary, opening);
    written->export_tokens(0, opening.size(), pages.data());
    written->export_state(state.data());
    const Logits wanted = feed(writer, *written, kVocabulary, rest);

    for (const auto& set : all_instruction_sets()) {
      CAPTURE(set.name);
      cpu::Model reader(weights.graph, limits, {set, 1});
      const bool shares = reader.traits().numerics == writer.traits().numerics;
      CHECK(shares == (set.numerics == with_threads(1).instruction_set.numerics));
      if (!shares) continue;
      const auto read = reader.create();
      read->reserve(opening.size());
      read->import_tokens(opening.size(), pages.data());
      read->import_state(state.data());
      CHECK(same_bits(feed(reader, *read, kVocabulary, rest), wanted));
    }
  }
}

TEST_CASE("products are right for every weight type, tile and edge") {
  std::mt19937 random(1);
  for (const sdk::TypeInfo& info : sdk::kTypes) {
    for (const std::uint64_t rows : {15, 49}) {
      CAPTURE(info.name, rows);
      const std::uint64_t columns = info.is_float() ? 77 : 3 * info.block_values;
      MemoryTensor table(REPRISE_F32, {39, columns});
      MemoryTensor matrix(info.type, {rows, columns});
      MemoryTensor bias(REPRISE_F16, {rows});
      fill_with_codes(table, random);
      matrix.randomize(random, 1);
      bias.randomize(random, 100);
      sdk::Graph graph;
      const sdk::Value x = sdk::append(graph, {"embed", {}, {table.tensor()}});
      sdk::append(graph, {"matmul", {x}, {matrix.tensor(), bias.tensor()}});
      check_all_sets(graph, count_to(39), 1e-5);
    }
  }
}

TEST_CASE("a product has the same bits for every count of tokens") {
  std::mt19937 random(7);
  const auto tokens = count_to(cpu::kTileTokens);
  for (const sdk::TypeInfo& info : sdk::kTypes) {
    MemoryTensor table(REPRISE_F32, {tokens.size(), 512});
    MemoryTensor matrix(info.type, {17, 512});
    table.randomize(random, 1);
    matrix.randomize(random, 1);
    sdk::Graph graph;
    const sdk::Value x = sdk::append(graph, {"embed", {}, {table.tensor()}});
    sdk::append(graph, {"matmul", {x}, {matrix.tensor()}});
    for (const auto& set : all_instruction_sets()) {
      const Logits alone = run_cold(graph, {set, 1}, tokens, 1);
      for (std::size_t count = 2; count <= tokens.size(); ++count) {
        CAPTURE(info.name, set.name, count);
        CHECK(same_bits(run_cold(graph, {set, 1}, tokens, count), alone));
      }
    }
  }
}

TEST_CASE("the largest codes times the largest inputs overflow nothing") {
  std::mt19937 random(2);
  const std::map<reprise_type, std::vector<std::size_t>> scale_offsets = {
      {REPRISE_Q8_0, {0}},    {REPRISE_Q4_0, {0}},    {REPRISE_Q5_0, {0}},
      {REPRISE_Q5_1, {0, 2}}, {REPRISE_Q4_K, {0, 2}}, {REPRISE_Q5_K, {0, 2}},
      {REPRISE_Q6_K, {208}},  {REPRISE_Q4_1, {0, 2}}, {REPRISE_Q2_K, {80, 82}},
      {REPRISE_Q3_K, {108}},  {REPRISE_IQ4_NL, {0}},  {REPRISE_IQ4_XS, {0}},
      {REPRISE_IQ3_XXS, {0}}, {REPRISE_IQ3_S, {0}},   {REPRISE_IQ2_S, {0}},
      {REPRISE_IQ2_XS, {0}},  {REPRISE_IQ2_XXS, {0}}, {REPRISE_IQ1_S, {0}},
      {REPRISE_IQ1_M, {}},    {REPRISE_Q2_0, {0}},    {REPRISE_MXFP4, {}}};
  for (const sdk::TypeInfo& info : sdk::kTypes) {
    if (info.is_float()) continue;
    const reprise_type type = info.type;
    const std::vector<std::size_t>& offsets = scale_offsets.at(type);
    for (const std::uint8_t byte : {0xFF, 0x7F, 0x80, 0x77}) {
      CAPTURE(type, byte);
      MemoryTensor table(REPRISE_F32, {6, 256});
      MemoryTensor matrix(type, {16, 256});
      fill_with_codes(table, random);
      std::ranges::fill(matrix.bytes, byte);
      for (std::size_t at = 0; at < matrix.bytes.size(); at += matrix.tensor().type().block_bytes) {
        for (const std::size_t offset : offsets) matrix.put(at + offset, sdk::to_f16(1));
        if (type == REPRISE_IQ1_M) matrix.put_iq1_m_scale(at, sdk::to_f16(1));
        if (type == REPRISE_MXFP4) matrix.bytes[at] = 127;
      }
      sdk::Graph graph;
      sdk::append(
          graph,
          {"matmul", {sdk::append(graph, {"embed", {}, {table.tensor()}})}, {matrix.tensor()}});
      check_all_sets(graph, count_to(6), 1e-5);
    }
  }
}

TEST_CASE("a packed matrix takes about the memory of its file") {
  for (const sdk::TypeInfo& info : sdk::kTypes) {
    CAPTURE(info.name);
    const MemoryTensor matrix(info.type, {64, info.type == REPRISE_MXFP4 ? 2880U : 1024U});
    const std::size_t percent = info.type == REPRISE_MXFP4   ? 100
                                : info.type == REPRISE_IQ2_S ? 140
                                                             : 116;
    CHECK(100 * cpu::Matrix(matrix.tensor()).bytes() <= percent * matrix.bytes.size());
  }
}

TEST_CASE("whole models agree with the reference, across pages and spans") {
  // The bound is that of keys and values in 16 bits.
  for (const ModelShape& shape :
       {ModelShape{.width = 50, .heads = 3, .key_heads = 1, .head_size = 32},
        ModelShape{.width = 24, .heads = 2, .key_heads = 2, .head_size = 80, .layers = 1},
        ModelShape{.type = REPRISE_BF16, .heads = 14, .key_heads = 2, .head_size = 16}}) {
    CAPTURE(shape.heads, shape.head_size);
    RandomModel model(shape);
    check_all_sets(model.graph, model.tokens(shape.heads == 3 ? 530 : 270), 1e-2);
  }
}

TEST_CASE("attention with windows, latents and selected blocks agrees with the reference") {
  RandomModel windows({.heads = 7, .head_size = 80, .window = 70, .latent = true});
  check_all_sets(windows.graph, windows.tokens(270), 1e-2);
  RandomModel sparse({.heads = 7, .blocks = 9});
  check_all_sets(sparse.graph, sparse.tokens(60), 1e-2);
}

TEST_CASE("mixtures of experts agree with the reference") {
  RandomModel model({.width = 48, .head_size = 24, .experts = 5});
  check_all_sets(model.graph, model.tokens(70), 1e-2);
}

TEST_CASE("delta nets agree with the reference") {
  RandomModel model({.width = 40, .layers = 0, .delta_layers = 2});
  check_all_sets(model.graph, model.tokens(90), 1e-4);
}

TEST_CASE("quantized keys and values are read as their plugin decodes them") {
  for (const std::uint32_t head_size : {64, 96}) {
    CAPTURE(head_size);
    RandomModel model({.heads = 5, .head_size = head_size, .layers = 1});
    const auto tokens = model.tokens(275);
    const auto decoded = [&](const reprise_kv_quantizer* kv) {
      return [&, kv](const cpu::InstructionSet& set) {
        return run_cold(model.graph, {set, 2}, tokens, SIZE_MAX, kv);
      };
    };
    check_against(decoded(&kForeignQ8), model.graph, tokens, 1e-2, &kQ8);
    check_against(decoded(&kForeignQ4), model.graph, tokens, 1e-2, &kQ4);
    check_against(decoded(kMixed[4]), model.graph, tokens, 1e-2, kMixed[0]);
    check_against(decoded(kMixed[5]), model.graph, tokens, 1e-2, kMixed[3]);
    const Logits q8 = decoded(&kQ8)(cpu::choose_instruction_set("auto"));
    const Logits q4 = decoded(&kQ4)(cpu::choose_instruction_set("auto"));

    const Logits wanted = reference_logits(model.graph, tokens);
    CHECK(worst_error(q8, wanted, ModelShape{}.vocabulary) < 0.05);
    CHECK(worst_error(q4, wanted, ModelShape{}.vocabulary) < 0.6);
    CHECK(worst_error(q4, q8, ModelShape{}.vocabulary) > 0.05);
  }
}

TEST_CASE("a quantized model stays near the reference") {
  RandomModel model({.type = REPRISE_Q8_0, .layers = 1});
  check_all_sets(model.graph, model.tokens(70), 5e-2);
}

TEST_CASE("swiglu's exp is accurate over its whole range") {
  std::vector<float> gates(4096);
  for (std::size_t i = 0; i < gates.size(); ++i) gates[i] = (i - 2047.5F) * 0.04F;
  gates[0] = -1e30F;
  gates[1] = 1e30F;
  const std::vector<float> ones(gates.size(), 1);
  for (const auto& set : all_instruction_sets()) {
    std::vector<float> got(gates.size());
    set.kernels->swiglu(gates.data(), ones.data(), gates.size(), got.data());
    CHECK(std::abs(got[0]) < 1e-8);
    for (std::size_t i = 1; i < gates.size(); ++i) {
      CAPTURE(set.name, gates[i]);
      REQUIRE(std::abs(got[i] * (1 + std::exp(-double{gates[i]})) / gates[i] - 1) < 5e-7);
    }
  }
}

TEST_CASE("GELU by erf is accurate") {
  std::vector<float> values = {-1e30F, 1e30F, -0.0F};
  while (values.size() < 4096) values.push_back(static_cast<float>(values.size()) / 128 - 16);
  for (const auto& set : all_instruction_sets()) {
    std::vector<float> got(values.size());
    set.kernels->gelu_by_erf(values.data(), values.size(), got.data());
    for (std::size_t i = 0; i < values.size(); ++i) {
      CAPTURE(set.name, values[i]);
      const double x = values[i];
      REQUIRE(std::abs(got[i] - x * std::erfc(-x / std::sqrt(2.0)) / 2) <= 4e-7 * std::abs(x));
    }
  }
}

TEST_CASE("keys and values beyond 16 bits saturate") {
  std::vector<float> values(16, 1e9F);
  values[1] = -INFINITY;
  for (const auto& set : all_instruction_sets()) {
    std::uint16_t halves[16];
    set.kernels->to_halves(values.data(), 16, halves);
    CHECK(sdk::from_f16(halves[0]) == 65504);
    CHECK(sdk::from_f16(halves[1]) == -65504);
  }
}

TEST_CASE("a value that is not a number is not quantized away") {
  std::mt19937 random(3);
  for (const reprise_type type : {REPRISE_Q8_0, REPRISE_Q4_0}) {
    MemoryTensor table(REPRISE_F32, {32, 32});
    MemoryTensor matrix(type, {1, 32});
    table.randomize(random, 1);
    matrix.randomize(random, 1);
    for (std::size_t i = 0; i < 32; ++i) table.put(4 * 33 * i, NAN);
    sdk::Graph graph;
    sdk::append(
        graph,
        {"matmul", {sdk::append(graph, {"embed", {}, {table.tensor()}})}, {matrix.tensor()}});
    for (const auto& set : all_instruction_sets()) {
      for (const float logit : run_cold(graph, {set, 1}, count_to(32))) REQUIRE(std::isnan(logit));
    }
  }
}

TEST_CASE("recurrent ops that look no token back are run") {
  std::mt19937 random(5);
  MemoryTensor table(REPRISE_F32, {9, 5});
  MemoryTensor filter(REPRISE_F32, {5, 1});
  table.randomize(random, 1);
  filter.randomize(random, 1);
  for (const sdk::Node& node : {sdk::Node{"recent", {0}, {}, {{"count", {1}}}},
                                sdk::Node{"convolution", {0}, {filter.tensor()}}}) {
    sdk::Graph graph;
    sdk::append(graph, {"embed", {}, {table.tensor()}});
    sdk::append(graph, node);
    check_all_sets(graph, count_to(9), 1e-5);
  }
}

TEST_CASE("a custom op runs its function across the ABI") {
  std::mt19937 random(4);
  MemoryTensor table(REPRISE_F32, {9, 5});
  table.randomize(random, 1);
  sdk::Graph graph;
  const sdk::Value x = sdk::append(graph, {"embed", {}, {table.tensor()}});
  const auto product = [](const float* const* in, float* out) { out[0] = in[0][1] * in[1][4]; };
  sdk::append(graph, {.op = "custom", .inputs = {x, x}, .function = product, .width = 1});
  const sdk::ExportedGraph exported(graph);
  const Logits got = run_cold(sdk::import_graph(*exported.get()),
                              {cpu::choose_instruction_set("auto"), 2}, count_to(9));
  const auto values = table.tensor().floats();
  for (std::size_t t = 0; t < 9; ++t) CHECK(got[t] == values[5 * t + 1] * values[5 * t + 4]);
}
