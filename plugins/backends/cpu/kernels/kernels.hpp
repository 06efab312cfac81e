// The kernels of one instruction set. No kernel's result for a token depends on which other tokens
// it is given, and every instruction set with a fused multiply-add gives the same bits.
//
// That is what makes the backend exact, and every new kernel keeps these rules:
//  - A vector lane serves one output, or a fixed part of one that sum_of then joins. So a sum has
//    the same order for one token as for many.
//  - Activations are quantized in blocks of 32 within a row, in prefill as in decode.
//  - Attention reads keys and values as they are stored, and rounds only within a row. It is split
//    at multiples of kSpanTokens and merged from first to last, whether one thread does all the
//    parts or many share them.
//  - Recurrent ops take one token after another, in prefill too.
//  - Rows are padded to whole vectors, so that no tail gets another `exp`. The compiler may not
//    fuse or reorder float arithmetic.
// Any change to a kernel's results must raise kNumericsRevision in model.cpp.
#pragma once

#include <reprise/tensor.h>

#include <cstddef>
#include <cstdint>

namespace reprise::cpu {

/// The most tokens that one call of a product takes.
inline constexpr std::size_t kTileTokens = 32;
/// With few tokens, a product cuts its panels into so many runs, and reads those side by side.
inline constexpr std::size_t kWeightStreams = 4;
/// The tokens in a page of this backend's pool. The host's cache has pages of its own size.
inline constexpr std::size_t kPoolPageTokens = 64;
inline constexpr std::size_t kSpanPages = 4;
/// Attention is split at multiples of this position, however the tokens are batched.
inline constexpr std::size_t kSpanTokens = kSpanPages * kPoolPageTokens;
/// Head sizes are multiples of this.
inline constexpr std::size_t kHeadGrain = 16;

/// A form in which products take their input, in blocks of 32 values.
struct Encoding {
  std::size_t block_bytes;
  /// Writes a row's blocks `stride` blocks apart.
  void (*encode)(const float* row, std::size_t width, std::byte* blocks, std::size_t stride);
  /// Copies `count` neighbouring blocks to places `stride` blocks apart.
  void (*spread)(const std::byte* run, std::size_t count, std::byte* blocks, std::size_t stride);
};

struct ProductJob {
  const std::byte* panels;
  std::size_t panel_count;
  std::size_t blocks;      ///< In a panel.
  const std::byte* input;  ///< Encoded: the first block of every token, then the second, and so on.
  std::size_t tokens;
  const float* bias;            ///< For whole panels; or null.
  float* outputs[kTileTokens];  ///< Each token's, with room for whole panels.
};

struct Product {
  const Encoding* encoding;
  void (*multiply)(const ProductJob& job);
};

/// How a head's keys or values are stored; KvFormat has the details. Words are for both or neither,
/// and only `attend` takes them.
enum class KvLayout { words, f16, q8, q4 };

constexpr std::size_t kv_row_bytes(KvLayout layout, std::size_t values) {
  return values * (layout == KvLayout::q8 ? 34 : layout == KvLayout::q4 ? 18 : 64) / 32;
}

struct KvLayouts {
  KvLayout keys;
  KvLayout values;
};

struct AttentionJob {
  KvLayouts layouts;
  /// One head's part of each page of a span.
  const std::byte* pages[kSpanPages];
  /// The same of the next span, which are worth fetching meanwhile.
  const std::byte* upcoming[kSpanPages];
  std::size_t values_offset;  ///< In such a part, unless it is words.
  std::size_t head_size;
  std::size_t rows;
  /// `rows` heads, already scaled; and against words, passed through `query_to_words`.
  const float* queries;
  /// Each row sees the span's tokens from `hidden` up to `visible`, one at least. Both rise.
  const std::uint32_t* hidden;
  const std::uint32_t* visible;
  float* partials;  ///< `rows` partial results.
};

/// Dot products of some queries with keys that are stored as rows, anywhere in memory.
struct ScoreJob {
  KvLayout layout;
  const std::byte* const* keys;
  std::size_t tokens;  ///< At most kSpanTokens.
  std::size_t head_size;
  std::size_t rows;
  const float* queries;
  float* scores;  ///< kSpanTokens for each row.
};

/// Attention over a span of such keys, whose values are rows too.
struct GatheredJob {
  KvLayouts layouts;
  const std::byte* const* keys;
  const std::byte* const* values;
  std::size_t head_size;
  std::size_t value_size;  ///< A multiple of kHeadGrain.
  std::size_t rows;
  const float* queries;
  const std::uint32_t* visible;
  float* partials;
};

/// A partial result is the weighted sum of values, then the highest score, then the sum of weights.
constexpr std::size_t partial_floats(std::size_t head_size) { return head_size + kHeadGrain; }

/// Some channels of a convolution, for neighbouring tokens of one sequence.
struct ConvolutionJob {
  float* state;  ///< The inputs of the (taps - 1) * dilation tokens before, the oldest first.
  const float* weights;  ///< A row for each tap.
  const float* input;
  float* output;
  std::size_t stride;    ///< Between the rows of all four.
  std::size_t channels;  ///< A multiple of 16.
  std::size_t taps;
  std::size_t dilation;
  std::size_t tokens;  ///< Those that get an output.
  std::size_t kept;    ///< Those that the state moves past.
};

inline constexpr std::size_t kStripColumns = 32;

/// A strip of one value head's state, for neighbouring tokens of one sequence.
struct DeltaJob {
  const float* before;  ///< [key_size][kStripColumns]
  float* state;         ///< What becomes of it; may be the same place.
  std::size_t key_size;
  std::size_t tokens;
  const float* queries;
  const float* keys;
  const float* gates;        ///< The decay, then beta.
  std::size_t input_stride;  ///< Between tokens, in those three.
  const float* values;
  float* output;
  std::size_t value_stride;  ///< Between tokens, in those two.
};

/// Rows for the kernels from `add` to `clamp` have room for a multiple of 16 values.
struct Kernels {
  Product (*product)(reprise_type type);
  /// Writes a token into a head's WordPage, and touches no byte of another.
  void (*store_token_as_words)(const float* key, const float* value, std::size_t size,
                               std::byte* head, std::size_t slot);
  /// In place.
  void (*query_to_words)(float* row, std::size_t size);
  void (*attend)(const AttentionJob& job);
  void (*score)(const ScoreJob& job);
  void (*attend_gathered)(const GatheredJob& job);
  /// Folds the next span's partial result into `total`.
  void (*merge)(float* total, const float* partial, std::size_t head_size);
  void (*convolve)(const ConvolutionJob& job);
  void (*gated_delta)(DeltaJob job);
  /// An orthogonal transform that is its own inverse, in place. `count` is a multiple of 16.
  void (*hadamard)(float* values, std::size_t count);
  /// `count` is a multiple of 16. Values beyond the range of f16 become its largest.
  void (*to_halves)(const float* values, std::size_t count, std::uint16_t* halves);
  void (*rms_norm)(const float* x, const float* gain, std::size_t count, float epsilon, float* out);
  /// `cos_sin` has `pairs` cosines, then as many sines.
  void (*rope)(const float* x, const float* cos_sin, std::size_t pairs, bool adjacent, float* out);
  void (*add)(const float* a, const float* b, std::size_t count, float* out);
  void (*swiglu)(const float* gate, const float* x, std::size_t count, float* out);
  void (*sigmoid_gate)(const float* gate, const float* x, std::size_t count, float* out);
  void (*sigmoid)(const float* x, std::size_t count, float* out);
  void (*tanh)(const float* x, std::size_t count, float cap, float* out);
  /// By tanh.
  void (*gelu)(const float* x, std::size_t count, float* out);
  void (*gelu_by_erf)(const float* x, std::size_t count, float* out);
  void (*clamp)(const float* x, std::size_t count, float low, float high, float* out);
  /// The rest need no room beyond `count`.
  void (*mul)(const float* a, const float* b, std::size_t count, float* out);
  void (*scale)(const float* x, std::size_t count, float factor, float offset, float* out);
  /// out += x * factor
  void (*add_scaled)(const float* x, std::size_t count, float factor, float* out);
  float (*dot)(const float* a, const float* b, std::size_t count);
};

const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avxvnni_kernels();
const Kernels& avx512bw_kernels();
const Kernels& avx512_kernels();
const Kernels& neon_kernels();
const Kernels& i8mm_kernels();

}  // namespace reprise::cpu
