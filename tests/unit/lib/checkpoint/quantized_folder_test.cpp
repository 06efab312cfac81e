// FP8 and MXFP4 folders. tests/oracle/test_quantized_folders.py holds their values to
// transformers'.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "core/lib/checkpoint/quantization_config.hpp"
#include "core/lib/checkpoint/stored_types.hpp"
#include "core/lib/checkpoint/tensor_rows.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/safetensors_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {
namespace {

using Extents = std::vector<std::uint64_t>;

const char* const kFp8ByTensor = R"({"quant_method":"fp8","weight_block_size":null})";
const char* const kFp8ByBlock = R"({"quant_method":"fp8","fmt":"e4m3","weight_block_size":[2,3]})";
const char* const kMxfp4 = R"({"quant_method":"mxfp4"})";

std::string compressed(const std::string& weights, const std::string& more = "") {
  return R"({"quant_method":"compressed-tensors","format":"float-quantized",)" + more +
         R"("config_groups":{"group_0":{"weights":{)" + weights + "}}}}";
}

std::uint64_t values_in(const Extents& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

SavedTensor filled(const std::string& dtype, const Extents& shape, const std::string& value) {
  SavedTensor tensor{dtype, shape, ""};
  for (std::uint64_t i = 0; i < values_in(shape); ++i) tensor.bytes += value;
  return tensor;
}

SavedTensor fp8_ones(const Extents& shape) { return filled("F8_E4M3", shape, "8"); }
SavedTensor zero_bytes(const Extents& shape) { return filled("U8", shape, {'\0'}); }

/// 1, 2, 3 and so on.
SavedTensor counting(const Extents& shape) {
  SavedTensor tensor{"F32", shape, ""};
  for (std::uint64_t i = 1; i <= values_in(shape); ++i) tensor.bytes += raw(static_cast<float>(i));
  return tensor;
}

Checkpoint open_quantized(const std::string& quantization, const SavedTensors& tensors) {
  const ScratchFolder folder;
  folder.write("config.json",
               R"({"model_type":"tiny","quantization_config":)" + quantization + "}");
  folder.write("model.safetensors", safetensors_file(tensors));
  return open_checkpoint(folder.path());
}

/// Also checks that every run of rows is that part of the whole.
template <class Value>
std::vector<Value> all_rows(const StoredTensor& tensor) {
  const std::uint64_t rows = values_in(tensor.shape) / tensor.shape.back();
  const std::uint64_t width =
      sdk::find_type(row_type(tensor))->bytes(tensor.shape.back()) / sizeof(Value);
  std::vector<Value> whole(rows * width);
  read_rows(tensor, 0, rows, whole.data());
  for (std::uint64_t first = 0; first < rows; ++first) {
    for (std::uint64_t count = 0; first + count <= rows; ++count) {
      std::vector<Value> some(count * width);
      read_rows(tensor, first, count, some.data());
      REQUIRE(std::equal(some.begin(), some.end(), &whole[first * width]));
    }
  }
  return whole;
}

TEST_CASE("each FP8 weight takes the scale of its tensor, matrix, half, row or block") {
  struct Case {
    std::string quantization;
    Extents shape;
    Extents scales;
    std::string wanted;  ///< A digit for each weight.
  };
  const std::string eight = R"("type":"float","num_bits":8,"symmetric":true,)";
  const std::vector<Case> cases = {
      {kFp8ByTensor, {2, 2}, {}, "1111"},
      {kFp8ByBlock, {4, 4}, {1}, "1111111111111111"},
      {kFp8ByTensor, {2, 2, 2}, {1}, "11111111"},
      {kFp8ByTensor, {2, 2, 2}, {2}, "11112222"},
      {kFp8ByTensor, {2, 2, 2}, {2, 1, 1}, "11112222"},
      {kFp8ByTensor, {2, 4, 1}, {2, 2, 1}, "11223344"},
      {kFp8ByBlock, {3, 4}, {2, 2}, "111211123334"},
      {kFp8ByBlock, {2, 3, 4}, {2, 2, 2}, "111211123334555655567778"},
      {compressed(eight + R"("strategy":"channel")"), {3, 2}, {3, 1}, "112233"},
      {compressed(eight + R"("strategy":"channel")"), {3, 2}, {3}, "112233"},
      {compressed(eight + R"("strategy":"block","block_structure":[1,2])"),
       {2, 3},
       {2, 2},
       "112334"}};
  for (const Case& each : cases) {
    for (const std::string ending : {"_scale_inv", "_scale"}) {
      CAPTURE(each.shape, each.scales, ending);
      const Checkpoint checkpoint =
          open_quantized(each.quantization, {{"a.weight", fp8_ones(each.shape)},
                                             {"a.weight" + ending, counting(each.scales)},
                                             {"a.activation_scale", counting({})},
                                             {"a.input_scale", counting({1})}});
      REQUIRE(checkpoint.tensors.size() == 1);
      std::string got;
      for (const float value : all_rows<float>(checkpoint.tensors.at("a.weight")))
        got += fmt::format("{}", value);
      CHECK(got == each.wanted);
    }
  }
}

TEST_CASE("a table's shards share its FP8 scale, and E4M3's edges are right") {
  const Checkpoint checkpoint =
      open_quantized(kFp8ByBlock, {{"t.shard_0.weight", {"F8_E4M3", {1, 4}, "\x01\x08\x7E\xFE"}},
                                   {"t.shard_1.weight", {"F8_E4M3", {1, 1}, "\x7F"}},
                                   {"t.weight_scale", {"BF16", {1}, raw<std::uint16_t>(0x4040)}}});
  CHECK(checkpoint.tensors.size() == 2);
  CHECK(all_rows<float>(checkpoint.tensors.at("t.shard_0.weight")) ==
        std::vector<float>{3 * 0x1p-9F, 3 * 0x1p-6F, 3 * 448, -3 * 448});
  float value = 0;
  read_rows(checkpoint.tensors.at("t.shard_1.weight"), 0, 1, &value);
  CHECK(std::isnan(value));
}

TEST_CASE("MXFP4 blocks and scales are one tensor, in GGUF's order") {
  std::mt19937 random(1);
  SavedTensor blocks = zero_bytes({2, 3, 2, 16});
  SavedTensor scales = zero_bytes({2, 3, 2});
  for (char& byte : blocks.bytes) byte = static_cast<char>(random());
  for (char& byte : scales.bytes) byte = static_cast<char>(random());
  const Checkpoint checkpoint =
      open_quantized(kMxfp4, {{"up_blocks", blocks}, {"up_scales", scales}});
  REQUIRE(checkpoint.tensors.size() == 1);
  CHECK(checkpoint.numbers("up_scales") == nullptr);
  const StoredTensor& tensor = checkpoint.tensors.at("up");
  CHECK(row_type(tensor) == REPRISE_MXFP4);
  CHECK(tensor.shape == Extents{2, 3, 64});
  const std::vector<char> got = all_rows<char>(tensor);
  for (std::size_t i = 0; i < values_in(tensor.shape); ++i) {
    const char* block = &got[i / 32 * 17];
    REQUIRE(block[0] == scales.bytes[i / 32]);
    REQUIRE((block[1 + i % 16] >> (i % 32 / 16 * 4) & 15) ==
            (blocks.bytes[i / 2] >> (i % 2 * 4) & 15));
  }
}

TEST_CASE("a bad pair of codes and scales is refused by name") {
  const auto check = [](const char* quantization, const SavedTensors& tensors, const char* wanted) {
    CHECK_THAT(refusal([&] { open_quantized(quantization, tensors); }),
               ContainsSubstring(wanted) && ContainsSubstring("download or convert"));
  };
  check(kFp8ByBlock, {{"w", fp8_ones({4, 9})}}, "without \"w_scale_inv\"");
  check("null", {{"w", fp8_ones({4, 9})}}, "without \"w_scale_inv\"");
  for (const Extents& shape : {Extents{3, 2}, {2, 1}, {2, 9}, {6}, {2, 3, 2}, {1, 2, 3}}) {
    CAPTURE(shape);
    check(kFp8ByBlock, {{"w", fp8_ones({4, 9})}, {"w_scale", counting(shape)}},
          "\"w\" (F8_E4M3 [4, 9]) does not fit its scales \"w_scale\"");
  }
  check(kFp8ByTensor, {{"w", fp8_ones({4, 9})}, {"w_scale", counting({2, 3})}}, "not fit");
  check(kFp8ByTensor, {{"w", fp8_ones({3, 2, 2})}, {"w_scale", counting({2})}}, "not fit");
  check(kFp8ByTensor, {{"w", fp8_ones({4})}, {"w_scale", counting({1})}}, "not fit");
  check(kFp8ByTensor, {{"w", fp8_ones({2, 2})}, {"w_scale", fp8_ones({1, 1})}}, "not fit");
  check(kFp8ByTensor, {{"w", counting({2, 2})}, {"w_scale", counting({1})}}, "not fit");

  const SavedTensor blocks = zero_bytes({3, 2, 16});
  check(kMxfp4, {{"w_blocks", blocks}}, "without \"w_scales\"");
  check(kMxfp4, {{"w_scales", zero_bytes({3, 2})}}, "without \"w_blocks\"");
  check(kMxfp4, {{"w_blocks", blocks}, {"w_scales", zero_bytes({2, 3})}}, "not fit");
  check(kMxfp4, {{"w_blocks", blocks}, {"w_scales", counting({3, 2})}}, "not fit");
  check(kMxfp4, {{"w_blocks", counting({3, 2, 16})}, {"w_scales", zero_bytes({3, 2})}}, "not fit");
  check(kMxfp4, {{"w_blocks", zero_bytes({3, 2, 8})}, {"w_scales", zero_bytes({3, 2})}}, "not fit");
  check(kMxfp4, {{"w_blocks", zero_bytes({16})}, {"w_scales", zero_bytes({})}}, "not fit");
  check(kMxfp4, {{"w", counting({1})}, {"w_blocks", blocks}, {"w_scales", zero_bytes({3, 2})}},
        "twice");
}

TEST_CASE("other quantizations are refused from the config alone") {
  const std::string eight = R"("type":"float","num_bits":8,)";
  const std::string channel = eight + R"("strategy":"channel")";
  const std::map<std::string, std::string> cases = {
      {R"({"quant_method":"awq"})", "\"awq\""},
      {R"({"quant_method":"modelopt","quant_algo":"NVFP4"})", "\"modelopt\""},
      {R"({"bits":4})", "quantized weights"},
      {R"({"quant_method":"fp8","fmt":"e5m2"})", "e5m2"},
      {R"({"quant_method":"fp8","weight_block_size":[0,128]})", "weight_block_size"},
      {R"({"quant_method":"fp8","weight_block_size":128})", "weight_block_size"},
      {R"({"quant_method":"compressed-tensors","format":"nvfp4-pack-quantized"})", "nvfp4"},
      {compressed(R"("type":"int","num_bits":8)"), "type = \"int\""},
      {compressed(R"("type":"float","num_bits":4)"), "num_bits"},
      {compressed(eight + R"("strategy":"group")"), "strategy = \"group\""},
      {compressed(channel + R"(,"symmetric":false)"), "symmetric"},
      {compressed(channel, R"("transform_config":{"config_groups":{}},)"), "transform_config"},
      {compressed(channel, R"("sparsity_config":{"format":"sparse-24-bitmask"},)"), "sparsity"}};
  for (const auto& each : cases) {
    const std::string outer = R"({"quantization_config":)" + each.first + "}";
    for (const std::string& config : {outer, R"({"text_config":)" + outer + "}"}) {
      CHECK_THAT(refusal([&] { judge_quantization(parse_json(config, "a test"), "owner/name"); }),
                 ContainsSubstring("owner/name") && ContainsSubstring(each.second) &&
                     ContainsSubstring("use the original model"));
    }
  }
}

}  // namespace
}  // namespace reprise::test
