// The first layers of a small model, which say where its attention goes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <reprise/compressor.hpp>
#include <reprise/models.hpp>
#include <span>
#include <vector>

#include "settings.hpp"

namespace reprise::compressors {

/// For one thread at a time, but for `tokenizer`. Its calls throw sdk::Failure.
class ScorerModel {
 public:
  static constexpr std::uint32_t kMostTokens = 512;
  static constexpr std::uint32_t kQueries = 8;

  /// Reads no weights.
  ScorerModel(sdk::Host host, ModelSettings settings);

  /// If `crowded`, and the settings leave it the choice, it moves to the CPU.
  sdk::CompressorNeeds needs(bool crowded);
  const sdk::HostModel& tokenizer() const { return *model_; }

  /// Each does nothing if it is so already.
  void load();
  void unload();

  /// How much `queries`, read after `tokens`, attend to each of those: the most of any layer and
  /// head, averaged over the queries. 1 is an even share. At most kMostTokens and kQueries.
  std::vector<float> attention(std::span<const std::int32_t> tokens,
                               std::span<const std::int32_t> queries);

 private:
  /// Rows of one tap in each layer.
  using Rows = std::vector<std::vector<float>>;

  void open(const std::string& backend);
  std::uint32_t width(std::size_t tap) const;
  Rows read(reprise_sequence* sequence, std::span<const std::int32_t> tokens,
            std::size_t first_tap) const;

  sdk::Host host_;
  ModelSettings settings_;
  std::unique_ptr<sdk::HostModel> model_;
  std::size_t layers_ = 0;           ///< Those that have attention.
  std::vector<std::uint32_t> taps_;  ///< Their keys, and then their queries.
  std::size_t head_size_ = 0;
  reprise_limits limits_{};
  std::uint64_t bytes_ = 0;
  reprise_loaded_model loaded_{};  ///< Without a model unless it is loaded.
};

}  // namespace reprise::compressors
