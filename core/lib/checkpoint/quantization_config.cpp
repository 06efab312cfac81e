#include "core/lib/checkpoint/quantization_config.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/lib/base/strings.hpp"
#include "core/lib/checkpoint/file_checks.hpp"
#include "core/lib/checkpoint/hugging_face.hpp"

namespace reprise {
namespace {

[[noreturn]] void refuse_weights(const std::filesystem::path& model, std::string_view kind) {
  refuse_file(model, fmt::format("holds {}, which are not supported; use the original model or a "
                                 "GGUF file",
                                 kind));
}

[[noreturn]] void refuse_variant(const std::filesystem::path& model, const Json& quantization,
                                 std::string_view key, const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  refuse_weights(model, fmt::format("weights quantized with {} and {} = {}",
                                    quote(member(quantization, "quant_method").get<std::string>()),
                                    key, quote(text)));
}

/// Takes the size of blocks from `settings`, if they have it. There can be only one.
void take_block_size(const std::filesystem::path& model, const Json& quantization,
                     const Json& settings, std::string_view key, QuantizationConfig& result) {
  const Json& size = member(settings, key);
  if (size.is_null()) return;
  const auto is_extent = [](const Json& item) { return item.is_number_unsigned() && item != 0; };
  if (!size.is_array() || size.size() != 2 || !is_extent(size[0]) || !is_extent(size[1]) ||
      (result.block_rows != 0 &&
       (size[0] != result.block_rows || size[1] != result.block_columns))) {
    refuse_variant(model, quantization, key, size);
  }
  result.block_rows = size[0].get<std::uint64_t>();
  result.block_columns = size[1].get<std::uint64_t>();
}

QuantizationConfig judge_fp8(const Json& quantization, const std::filesystem::path& model) {
  const Json& format = member(quantization, "fmt");
  if (!format.is_null() && format != "e4m3") refuse_variant(model, quantization, "fmt", format);
  QuantizationConfig result{.is_fp8 = true};
  take_block_size(model, quantization, quantization, "weight_block_size", result);
  return result;
}

QuantizationConfig judge_compressed_tensors(const Json& quantization,
                                            const std::filesystem::path& model) {
  const auto require = [&](const Json& settings, std::string_view key, const auto& holds) {
    const Json& value = member(settings, key);
    if (!holds(value)) refuse_variant(model, quantization, key, value);
  };
  require(quantization, "format", [](const Json& format) {
    return format == "float-quantized" || format == "naive-quantized";
  });
  // Transforms rotate the weights, and the inputs must then be rotated too.
  require(quantization, "transform_config", [](const Json& value) { return value.empty(); });
  require(quantization, "sparsity_config",
          [](const Json& value) { return value.empty() || member(value, "format") == "dense"; });
  require(quantization, "config_groups", [](const Json& value) { return value.is_object(); });
  QuantizationConfig result{.is_fp8 = true};
  for (const Json& group : member(quantization, "config_groups")) {
    const Json& weights = member(group, "weights");
    if (weights.is_null()) continue;
    require(weights, "type", [](const Json& value) { return value == "float"; });
    require(weights, "num_bits", [](const Json& value) { return value == 8; });
    require(weights, "symmetric",
            [](const Json& value) { return value.is_null() || value == true; });
    require(weights, "strategy", [](const Json& value) {
      return value == "tensor" || value == "channel" || value == "block";
    });
    take_block_size(model, quantization, weights, "block_structure", result);
  }
  return result;
}

}  // namespace

QuantizationConfig judge_quantization(const Json& config, const std::filesystem::path& model) {
  const Json& outer = member(config, "quantization_config");
  const Json& quantization =
      outer.is_null() ? member(member(config, "text_config"), "quantization_config") : outer;
  const Json& method = member(quantization, "quant_method");
  if (member(config, "quantization").is_object()) refuse_weights(model, "MLX weights");
  if (quantization.is_null() || method == "mxfp4") return {};
  if (method == "fp8") return judge_fp8(quantization, model);
  if (method == "compressed-tensors") return judge_compressed_tensors(quantization, model);
  refuse_weights(model, method.is_string()
                            ? "weights quantized with " + quote(method.get<std::string>())
                            : "quantized weights");
}

}  // namespace reprise
