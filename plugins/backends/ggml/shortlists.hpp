// Picks each row's highest logits on the card, so that only those cross the bus.
//
// No sort sees a whole row, which CUDA's would take a millisecond for once there are two. The
// highest n logits lie in the n blocks with the highest peaks, so one small top-k finds those
// blocks, and another the logits within them. All graphs are built at the start.
#pragma once

#include <map>
#include <reprise/backend.hpp>

#include "transfers.hpp"

namespace reprise::ggml {

class Shortlists {
 public:
  /// Only declares it, for rows of `width`. The device must outlive it.
  Shortlists(const Device& device, std::uint32_t width, const sdk::Limits& limits);

  /// It is 0 if the limits ask for none, or the card lacks an op; nothing is allocated then.
  std::uint32_t length() const { return length_; }
  /// What `allocate` would take of the card, with what a sort takes besides.
  std::uint64_t bytes() const;
  void allocate();

  /// Lets go of the rows of the last step.
  void forget() { kept_rows_.clear(); }
  /// Serves the feeds that want shortlists, and keeps their rows. `logits` has every feed's.
  void serve(const ggml_tensor* logits, std::span<const sdk::Feed> feeds);
  /// Throws unless that row was kept.
  void read_row(const sdk::Sequence* sequence, std::uint32_t output, float* logits) const;

 private:
  /// The graph over some of the kept rows. Each row of its result has ids, logits and two sums.
  struct Picker {
    Owned<ggml_context> context;
    ggml_cgraph* graph;
    ggml_tensor* result;
  };

  Picker lower(std::uint32_t first, std::uint32_t rows) const;
  std::vector<float> pick(std::uint32_t rows) const;

  const Device& device_;
  std::uint32_t width_;
  std::uint32_t known_;
  std::uint32_t length_;
  TensorSet set_;
  // The rows of these are whole blocks long.
  ggml_tensor* kept_ = nullptr;  ///< The logits, and then -infinity.
  ggml_tensor* mask_ = nullptr;  ///< 0 for a known id, and else -infinity.
  ggml_tensor* ids_ = nullptr;
  ggml_tensor* scales_ = nullptr;  ///< One over each kept row's temperature.
  Owned<ggml_gallocr> allocator_;
  /// By the first row, and the number of rows.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Picker> pickers_;
  std::vector<float> sent_scales_;
  std::vector<const sdk::Sequence*> kept_rows_;  ///< Whose each is. They are only compared.
};

}  // namespace reprise::ggml
