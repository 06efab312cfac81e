// The frequencies of rotary position embeddings, as checkpoints describe them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "checkpoint.hpp"

namespace reprise::sdk {
namespace rotary {

/// Llama 3 stretches the long waves, keeps the short ones, and blends those between.
inline void scale_by_wavelength(const Checkpoint& checkpoint, const Name& section,
                                std::vector<double>& frequencies) {
  const double factor = checkpoint.positive(section + "factor");
  const double low = checkpoint.positive(section + "low_freq_factor");
  const double high = checkpoint.positive(section + "high_freq_factor");
  const double context = checkpoint.positive(section + "original_max_position_embeddings");
  for (double& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    frequency *= kept + (1 - kept) / factor;
  }
}

/// GGUF holds the result of that scaling as a tensor of divisors.
inline void divide_by_tensor(const Tensor& tensor, std::vector<double>& frequencies) {
  if (tensor.rows() != 1 || tensor.columns() != frequencies.size()) {
    throw Failure("tensor " + tensor.name() + " does not fit the heads; convert the model again");
  }
  std::ranges::transform(frequencies, tensor.floats(), frequencies.begin(), std::divides());
}

}  // namespace rotary

/// One frequency for each pair that turns in a head. That is `share` of it, unless the checkpoint
/// says otherwise. Scaling may be linear or Llama 3's.
inline std::vector<double> rotary_frequencies(const Checkpoint& checkpoint, std::uint32_t head_size,
                                              double share) {
  // transformers 5 renamed rope_scaling and moved rope_theta into it. The old name wins there too.
  const bool old = checkpoint.find_text({"", "rope_scaling.rope_type"}) ||
                   checkpoint.find_text({"", "rope_scaling.type"});
  const Name section{"rope.scaling.", old ? "rope_scaling." : "rope_parameters."};
  const auto nested_or_top = [&](const std::string& key, double fallback) {
    const double nested = checkpoint.positive({"", "rope_parameters." + key}, fallback);
    return checkpoint.positive({"", key}, nested);
  };
  const double base = checkpoint.positive({"rope.freq_base", ""}, nested_or_top("rope_theta", 1e4));
  const Name turning{"rope.dimension_count", "partial_rotary_factor"};
  const double size = checkpoint.is_gguf()
                          ? checkpoint.count(turning, head_size)
                          : std::floor(head_size * nested_or_top(turning.hugging_face, share));
  if (size < 2 || size > head_size) checkpoint.refuse(turning, "does not fit the heads");

  std::vector<double> frequencies(static_cast<std::size_t>(size / 2));
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = std::pow(base, -2 * static_cast<double>(i) / size);
  }
  if (const auto divisors = checkpoint.find_tensor({"rope_freqs.weight", ""})) {
    rotary::divide_by_tensor(*divisors, frequencies);
  }

  const Name kind_key =
      section + (checkpoint.find_text(section + "rope_type") ? "rope_type" : "type");
  const std::string kind = checkpoint.find_text(kind_key).value_or("default");
  if (kind == "llama3") {
    rotary::scale_by_wavelength(checkpoint, section, frequencies);
  } else if (kind == "linear") {
    const double factor = checkpoint.positive(section + "factor");
    for (double& frequency : frequencies) frequency /= factor;
  } else if (kind != "default" && kind != "none") {
    checkpoint.unsupported(kind_key, kind);
  }
  return frequencies;
}

}  // namespace reprise::sdk
