// The frequencies of rotary position embeddings, as checkpoints describe them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "checkpoint.hpp"
#include "plugin.hpp"

namespace reprise::sdk {

struct Rotary {
  std::vector<double> frequencies;  ///< One for each pair that rotates in a head.
  double gain = 1;                  ///< See rope in graph.h.
  std::uint32_t context = 0;        ///< The length that they serve.
};

/// YaRN as the user asks for it, in place of the checkpoint's own scaling.
struct Stretch {
  double factor = 0;   ///< 0 for none.
  double context = 0;  ///< The length that is stretched; 0 for the checkpoint's.

  static std::vector<Option> options() {
    return {{"yarn_factor",
             REPRISE_OPTION_INTEGER,
             "0",
             "Stretch the context this many times, with YaRN; 0 leaves the model as it is",
             {},
             0,
             64},
            {"yarn_context",
             REPRISE_OPTION_INTEGER,
             "0",
             "The length that yarn_factor stretches; 0 is the model's own",
             {},
             0,
             1 << 24}};
  }
  static Stretch from(Host host) {
    const Stretch given{static_cast<double>(host.integer_option("yarn_factor")),
                        static_cast<double>(host.integer_option("yarn_context"))};
    if (given.factor == 0 && given.context != 0) {
      throw Failure(
          "the family's option yarn_context has no effect alone; set its yarn_factor too");
    }
    return given;
  }
};

/// What a family knows of its checkpoints' YaRN.
struct Yarn {
  bool truncates = true;    ///< Unless the checkpoint says.
  bool is_implied = false;  ///< Whether a factor without a kind of scaling means YaRN.
  /// Otherwise mscale_all_dim is refused, because in some models it scales attention too.
  bool takes_mscale = false;
};

namespace rotary {

/// YaRN keeps the pairs that rotate often within the original context, stretches those that rotate
/// seldom, and blends those between.
inline void scale_by_yarn(const Checkpoint& checkpoint, const Name& section, double base,
                          Stretch stretch, Rotary& result, const Yarn& yarn = {}) {
  // Some of Ollama's GGUF files have a folder's names.
  const auto setting = [&](const char* gguf, const char* hugging_face) {
    return checkpoint.either(section + Name{gguf, hugging_face}, section + hugging_face);
  };
  const auto refuse = [&](const Name& name) {
    const auto value = checkpoint.find_number(name);
    if (value) checkpoint.unsupported(name, std::to_string(*value));
  };
  const Name all_dim = setting("yarn_log_multiplier", "mscale_all_dim");
  if (!yarn.takes_mscale) refuse(all_dim);
  refuse(setting("yarn_ext_factor", "extrapolation_factor"));
  if (stretch.context == 0) {
    stretch.context = checkpoint.count(
        setting("original_context_length", "original_max_position_embeddings"), result.context);
  }
  if (stretch.factor == 0) stretch.factor = checkpoint.positive(section + "factor");
  const auto pairs = static_cast<double>(result.frequencies.size());
  const auto pair_that_rotates = [&](double times) {
    return pairs * std::log(stretch.context / (2 * std::numbers::pi * times)) / std::log(base);
  };
  double low = pair_that_rotates(checkpoint.positive(setting("yarn_beta_fast", "beta_fast"), 32));
  double high = pair_that_rotates(checkpoint.positive(setting("yarn_beta_slow", "beta_slow"), 1));
  if (checkpoint.find_number(setting("yarn_truncate", "truncate")).value_or(yarn.truncates) != 0) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  for (std::size_t i = 0; i < result.frequencies.size(); ++i) {
    const double stretched =
        std::clamp((static_cast<double>(i) - low) / (high == low ? 1e-3 : high - low), 0.0, 1.0);
    result.frequencies[i] *= 1 - stretched + stretched / stretch.factor;
  }
  const auto gain = [&](double mscale) {
    return 1 + mscale * std::log(std::max(stretch.factor, 1.0)) / 10;
  };
  // GGUF drops mscale, which is 1 in the published models.
  const double above =
      checkpoint.is_gguf() ? 1 : checkpoint.find_number(section + "mscale").value_or(0);
  const double below = checkpoint.find_number(all_dim).value_or(0);
  result.gain = checkpoint.positive(setting("yarn_attn_factor", "attention_factor"),
                                    above != 0 && below != 0 ? gain(above) / gain(below) : gain(1));
  result.context = static_cast<std::uint32_t>(
      std::clamp<double>(stretch.factor * stretch.context, result.context, INT32_MAX));
}

/// Llama 3 stretches the long waves, keeps the short ones, and blends those between.
inline void scale_by_wavelength(const Checkpoint& checkpoint, const Name& section,
                                std::vector<double>& frequencies) {
  const double factor = checkpoint.positive(section + "factor");
  const double low = checkpoint.positive(section + "low_freq_factor");
  const double high = checkpoint.positive(section + "high_freq_factor");
  const double context = checkpoint.positive(section + "original_max_position_embeddings");
  for (double& frequency : frequencies) {
    const double rotations = context * frequency / (2 * std::numbers::pi);
    const double kept = rotations >= high  ? 1
                        : rotations <= low ? 0
                                           : (rotations - low) / (high - low);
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

/// `share` of a head rotates, unless the checkpoint says otherwise. Scaling may be linear, Llama
/// 3's or YaRN.
inline Rotary read_rotary(const Checkpoint& checkpoint, std::uint32_t head_size, double share,
                          const Stretch& stretch, const Yarn& yarn = {}) {
  // transformers 5 renamed rope_scaling and moved rope_theta into it. The old name wins there too.
  const bool old = checkpoint.find_text({"", "rope_scaling.rope_type"}) ||
                   checkpoint.find_text({"", "rope_scaling.type"});
  const Name section{"rope.scaling.", old ? "rope_scaling." : "rope_parameters."};
  const auto nested_or_top = [&](const std::string& key, double fallback) {
    const double nested = checkpoint.positive({"", "rope_parameters." + key}, fallback);
    return checkpoint.positive({"", key}, nested);
  };
  const double base = checkpoint.positive({"rope.freq_base", ""}, nested_or_top("rope_theta", 1e4));
  const Name rotated_size{"rope.dimension_count", "partial_rotary_factor"};
  const double size = checkpoint.is_gguf()
                          ? checkpoint.count(rotated_size, head_size)
                          : std::floor(head_size * nested_or_top(rotated_size.hugging_face, share));
  if (size < 2 || size > head_size) checkpoint.refuse(rotated_size, "does not fit the heads");

  Rotary result{std::vector<double>(static_cast<std::size_t>(size / 2)), 1,
                checkpoint.count({"context_length", "max_position_embeddings"})};
  std::vector<double>& frequencies = result.frequencies;
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = std::pow(base, -2 * static_cast<double>(i) / size);
  }
  if (const auto divisors = checkpoint.find_tensor({"rope_freqs.weight", ""})) {
    rotary::divide_by_tensor(*divisors, frequencies);
  }

  const Name kind_key =
      section + (checkpoint.find_text(section + "rope_type") ? "rope_type" : "type");
  const bool is_implied = yarn.is_implied && checkpoint.find_number(section + "factor");
  const std::string kind = checkpoint.find_text(kind_key).value_or(is_implied ? "yarn" : "default");
  if (kind == "yarn" || stretch.factor != 0) {
    rotary::scale_by_yarn(checkpoint, section, base, stretch, result, yarn);
  } else if (kind == "llama3") {
    rotary::scale_by_wavelength(checkpoint, section, frequencies);
  } else if (kind == "linear") {
    const double factor = checkpoint.positive(section + "factor");
    for (double& frequency : frequencies) frequency /= factor;
  } else if (kind != "default" && kind != "none") {
    checkpoint.unsupported(kind_key, kind);
  }
  return result;
}

}  // namespace reprise::sdk
