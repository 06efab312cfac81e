// The parts of the ggml backend that own device memory: weights, and one extent for each sequence.
#pragma once

#include <ggml-cpp.h>

#include <algorithm>
#include <map>
#include <reprise/backend.hpp>
#include <utility>
#include <vector>

namespace reprise::ggml {

/// Tensors that share one buffer on the device. Declare them all, then allocate.
class TensorSet {
 public:
  explicit TensorSet(std::size_t count)
      : context_(ggml_init({(count + 1) * ggml_tensor_overhead(), nullptr, true})) {}

  ggml_tensor* declare(ggml_type type, std::uint64_t columns, std::uint64_t rows) {
    return ggml_new_tensor_2d(context_.get(), type, columns, rows);
  }

  void allocate(ggml_backend_t device) {
    buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), device));
    if (!buffer_) throw sdk::Failure("the device is out of memory; lower memory.limit");
    ggml_backend_buffer_clear(buffer_.get(), 0);
  }

 private:
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
};

inline constexpr std::uint32_t kGrain = 256;

struct Pool {
  ggml_backend_t device;
  std::map<sdk::Value, std::uint32_t> widths;  ///< Of the keys, for each attention node.
  std::uint64_t free_tokens;
};

/// ggml's attention takes no block table, so a sequence that grows or forks is copied.
class Extent : public sdk::Sequence {
 public:
  explicit Extent(Pool& pool) : pool_(pool) {}
  ~Extent() override { pool_.free_tokens += room_; }

  std::unique_ptr<sdk::Sequence> fork(std::uint32_t length) const override {
    auto copy = std::make_unique<Extent>(pool_);
    copy->reserve(length);
    copy->import_tokens(length, exported(length).data());
    return copy;
  }

  void reserve(std::uint32_t count) override {
    if (length_ + count > room_) resize(length_ + count);
  }

  void truncate(std::uint32_t length) override {
    length_ = length;
    tentative_ = 0;
    if (room_ - length >= kGrain) resize(length);
  }

  void keep(std::uint32_t count) override { truncate(length_ - tentative_ + count); }

  void export_tokens(std::uint32_t first, std::uint32_t count, void* bytes) const override {
    auto* next = static_cast<std::byte*>(bytes);
    for (const auto& [key, rows] : tensors_) {
      ggml_backend_tensor_get(rows, next, first * rows->nb[1], count * rows->nb[1]);
      next += count * rows->nb[1];
    }
  }

  void import_tokens(std::uint32_t count, const void* bytes) override {
    const auto* next = static_cast<const std::byte*>(bytes);
    for (const auto& [key, rows] : tensors_) {
      ggml_backend_tensor_set(rows, next, length_ * rows->nb[1], count * rows->nb[1]);
      next += count * rows->nb[1];
    }
    advance(count);
  }

  std::uint32_t length() const { return length_; }
  void advance(std::uint32_t count, std::uint32_t tentative = 0) {
    length_ += count;
    tentative_ = tentative;
  }
  /// The keys (0) or the values (1) of an attention node.
  ggml_tensor* rows(sdk::Value node, int which) const { return tensors_.at({node, which}); }

 private:
  std::vector<std::byte> exported(std::uint32_t count) const {
    std::size_t token_bytes = 0;
    for (const auto& [key, rows] : tensors_) token_bytes += rows->nb[1];
    std::vector<std::byte> bytes(count * token_bytes);
    export_tokens(0, count, bytes.data());
    return bytes;
  }

  void resize(std::uint32_t tokens) {
    const std::uint32_t room = (tokens + kGrain - 1) / kGrain * kGrain;
    if (room > room_ + pool_.free_tokens) throw sdk::PoolFull();
    const auto kept = exported(length_);
    pool_.free_tokens = pool_.free_tokens + room_ - room;
    room_ = room;
    tensors_.clear();
    memory_ = TensorSet(2 * pool_.widths.size());
    if (room == 0) return;
    for (const auto& [node, width] : pool_.widths) {
      for (const int which : {0, 1})
        tensors_[{node, which}] = memory_.declare(GGML_TYPE_F16, width, room);
    }
    memory_.allocate(pool_.device);
    const std::uint32_t tentative = tentative_;
    import_tokens(std::exchange(length_, 0), kept.data());
    tentative_ = tentative;
  }

  Pool& pool_;
  TensorSet memory_{0};
  std::map<std::pair<sdk::Value, int>, ggml_tensor*> tensors_;
  std::uint32_t length_ = 0;
  std::uint32_t tentative_ = 0;
  std::uint32_t room_ = 0;
};

/// Matrices as they are stored, vectors as floats, and each rope's frequencies as divisors.
class DeviceWeights {
 public:
  DeviceWeights(const sdk::Graph& graph, ggml_backend_t device) : memory_(2 * graph.nodes.size()) {
    std::map<const reprise_tensor*, ggml_tensor*> declared;
    for (const sdk::Node& node : graph.nodes) {
      auto& own = by_node_.emplace_back();
      for (const sdk::Tensor& weight : node.weights) {
        const auto type =
            weight.shape().size() == 1 ? GGML_TYPE_F32 : static_cast<ggml_type>(weight.type().type);
        auto& tensor = declared[weight.get()];
        if (tensor == nullptr) tensor = memory_.declare(type, weight.columns(), weight.rows());
        own.push_back(tensor);
      }
      if (node.op == "rope")
        own.push_back(memory_.declare(GGML_TYPE_F32, node.numbers("frequencies").size(), 1));
    }
    memory_.allocate(device);
    for (const auto& [source, tensor] : declared) upload(sdk::Tensor(source), tensor);
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      if (graph.nodes[i].op != "rope") continue;
      std::vector<float> divisors;
      for (const double each : graph.nodes[i].numbers("frequencies")) divisors.push_back(1 / each);
      ggml_backend_tensor_set(by_node_[i][0], divisors.data(), 0, ggml_nbytes(by_node_[i][0]));
    }
  }

  const std::vector<ggml_tensor*>& of(sdk::Value node) const { return by_node_[node]; }

 private:
  static void upload(const sdk::Tensor& source, ggml_tensor* tensor) {
    if (source.shape().size() == 1) {
      return ggml_backend_tensor_set(tensor, source.floats().data(), 0, ggml_nbytes(tensor));
    }
    constexpr std::uint64_t kRowsAtOnce = 256;
    std::vector<std::byte> bytes(kRowsAtOnce * source.row_bytes());
    for (std::uint64_t row = 0; row < source.rows(); row += kRowsAtOnce) {
      const std::uint64_t count = std::min(kRowsAtOnce, source.rows() - row);
      source.read(row, count, bytes.data());
      ggml_backend_tensor_set(tensor, bytes.data(), row * tensor->nb[1], count * tensor->nb[1]);
    }
  }

  TensorSet memory_;
  std::vector<std::vector<ggml_tensor*>> by_node_;
};

}  // namespace reprise::ggml
