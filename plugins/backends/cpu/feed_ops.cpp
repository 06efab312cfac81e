#include <algorithm>
#include <cmath>

#include "row_op.hpp"

namespace reprise::cpu::feed_ops {

RowOp embed(const Operands& op) {
  return [table = op.bindings.weights.matrix(op.node), out = op.out, width = op.node.width](
             Rows rows, std::size_t r) {
    const sdk::Feed& feed = *rows[r].feed;
    if (feed.embeddings != nullptr && feed.embeddings[rows[r].offset] != nullptr) {
      std::copy_n(feed.embeddings[rows[r].offset], width, out[r]);
      return;
    }
    const std::int32_t token = feed.tokens[rows[r].offset];
    if (static_cast<std::size_t>(token) >= table.rows()) {
      throw sdk::Failure("token " + std::to_string(token) + " is not in the vocabulary");
    }
    table.decode_row(token, out[r]);
  };
}

RowOp input(const Operands& op) {
  return [out = op.out, width = std::size_t{op.node.width}](Rows rows, std::size_t r) {
    std::copy_n(rows[r].feed->inputs + rows[r].offset * width, width, out[r]);
  };
}

RowOp token(const Operands& op) {
  return [out = op.out, stand_in = op.node.integer("stand_in")](Rows rows, std::size_t r) {
    const sdk::Feed& feed = *rows[r].feed;
    const bool is_given = feed.embeddings != nullptr && feed.embeddings[rows[r].offset] != nullptr;
    out[r][0] = 1 + static_cast<float>(is_given ? stand_in : feed.tokens[rows[r].offset]);
  };
}

RowOp position(const Operands& op) {
  return [out = op.out](Rows rows, std::size_t r) {
    for (std::size_t axis = 0; axis < REPRISE_AXES; ++axis)
      out[r][axis] = static_cast<float>(rows[r].position_on(axis));
  };
}

RowOp scale_by_position(const Operands& op) {
  return [kernel = op.kernels->scale, x = op.in[0], out = op.out, width = op.node.width,
          slope = op.node.number("slope"),
          period = op.node.integer("period")](Rows rows, std::size_t r) {
    const std::int64_t periods = std::max<std::int64_t>(rows[r].position_on(0), 0) / period;
    kernel(x[r], width, 1 + slope * std::log1p(static_cast<float>(periods)), 0, out[r]);
  };
}

RowOp cos_sin(const Operands& op) {
  const std::vector<double>& frequencies = op.node.numbers("frequencies");
  std::vector<std::size_t> axes(frequencies.size());
  if (op.node.attributes.contains("axes")) std::ranges::copy(op.node.numbers("axes"), axes.begin());
  return [frequencies, axes, given = op.in, gain = op.node.number("gain", 1), out = op.out](
             Rows rows, std::size_t r) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to a float, as it was when the model was trained.
      const double angle =
          static_cast<float>(frequencies[i]) *
          (given.empty() ? static_cast<float>(rows[r].position_on(axes[i])) : given[0][r][axes[i]]);
      out[r][i] = static_cast<float>(std::cos(angle)) * gain;
      out[r][frequencies.size() + i] = static_cast<float>(std::sin(angle)) * gain;
    }
  };
}

RowOp tap(const Operands& op, std::size_t index) {
  return [x = op.in[0], width = std::size_t{op.node.width}, index](Rows rows, std::size_t r) {
    float* const* taps = rows[r].feed->taps;
    if (taps == nullptr || taps[index] == nullptr) return;
    std::copy_n(x[r], width, taps[index] + rows[r].offset * width);
  };
}

/// Its input has all the step's rows, and its result only the wanted ones.
RowOp join(const Operands& op) {
  const std::size_t count = op.node.integer("count");
  return
      [x = op.in[0], out = op.out, count, width = op.node.width / count](Rows rows, std::size_t r) {
        const std::size_t tokens = rows[r].feed->tokens.size();
        const std::size_t first =
            rows[r].index - rows[r].offset + tokens - (tokens - rows[r].offset) * count;
        for (std::size_t i = 0; i < count; ++i)
          std::copy_n(x[first + i], width, out[r] + i * width);
      };
}

}  // namespace reprise::cpu::feed_ops
