// Tries one node at a time on the backend under test, with random rows, against the reference.
#pragma once

#include <deque>
#include <random>

#include "core/cli/check/random_model.hpp"
#include "core/cli/check/trial.hpp"

namespace reprise::check {

/// What an input's values are like.
enum class Draw : std::uint8_t {
  normal,
  outliers,  ///< A few channels are from 30 to 2,000 times the others, as between a model's layers.
  massive,   ///< One channel is about 20,000, as in the sums that pass through all the layers.
  small,     ///< About 0.003.
  large,     ///< About 30, which is where exponentials overflow.
  shifted,   ///< About 3.5, give or take 0.5.
  share,     ///< From 0 to 1.
  ranks,     ///< No two of a row are near each other, so no rounding changes their order.
  halves,    ///< Whole numbers and a half.
};

/// Two sequences share a step. The second then takes single tokens, if the op allows.
struct Feeding {
  std::uint32_t first = 68;  ///< The tokens of the first.
  std::uint32_t depth = 0;   ///< The second has taken so many before.
  std::int32_t offset = 0;   ///< Unless 0, the second's position_offset.
  std::uint32_t single = 3;  ///< The second's single tokens.
};

/// Most rows are decoded, so that a small fault of the kernels for that moves the whole's scale.
inline constexpr Feeding kDecoding{.first = 1, .single = 70};

class OpBench {
 public:
  explicit OpBench(const Subject& subject);

  /// These three give what the next node to be checked is made of.
  sdk::Value add(sdk::Node node) { return sdk::append(graph_, std::move(node)); }
  sdk::Value x(double width, Draw draw = Draw::normal);
  sdk::Tensor tensor(std::vector<std::uint64_t> shape, reprise_type type = REPRISE_F32,
                     float size = 0.3F);

  /// Throws unless the backend refuses the node, or computes it as its arithmetic allows.
  void check(const sdk::Node& node, const Feeding& feeding = {});

  /// Returns a remark on what the backend has refused. Throws Skipped if that was everything.
  std::string finish() const;

 private:
  struct Input {
    std::uint32_t width;
    Draw draw;
  };

  Floats draw_rows(std::size_t count);
  std::string describe(const Feeding& feeding) const;
  bool is_easy(const Feeding& feeding) const;
  void compare(const Feeding& feeding);

  PluginHandle<reprise_backend> backend_;
  sdk::Graph graph_;
  std::mt19937 random_{1};
  std::deque<MemoryTensor> tensors_;
  std::vector<Input> inputs_;  ///< They lie side by side in the rows of the graph's input node.
  std::uint32_t taken_ = 0;
  int served_ = 0;
  std::string refusal_;
};

/// Returns a select node whose scores are whole numbers, so that no rounding changes a choice, and
/// many are equal.
sdk::Node whole_select(OpBench& bench, double head_size, double block, double count);

/// Returns the rules for the sizes and magnitudes of real models, which backend_op_rules includes.
Rules backend_size_rules(const Subject& subject);

}  // namespace reprise::check
