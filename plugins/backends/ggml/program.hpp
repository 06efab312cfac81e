// A list of stages, each a graph of ggml's ops in one place. A model that is all on the card has
// one.
//
// A stage's own tensors lie in the scratch, which the next stage writes over. Whatever comes in,
// goes out or passes between stages is a port: a tensor with a place of its own for as long as it
// is needed. So a program keeps no memory, and any number of them can be kept.
#pragma once

#include <functional>
#include <map>

#include "tensor_set.hpp"

namespace reprise::ggml {

struct Given;

class Program {
 public:
  using Call = std::function<void(const Given& given)>;
  struct Copy {
    ggml_tensor* from;
    ggml_tensor* to;
  };
  struct Stage {
    Place place;
    std::vector<Copy> copies = {};         ///< From the other place, before it runs.
    std::vector<Call> calls = {};          ///< Code of ours, between the copies and the graph.
    std::vector<ggml_tensor*> roots = {};  ///< What is computed, in order, with all that it needs.
    ggml_cgraph* graph = nullptr;
    std::size_t size = 0;          ///< A bound on its ops, and on its other tensors.
    std::uint64_t scratch_id = 0;  ///< Of the scratch in which its tensors lie; 0 for none.
  };
  /// A tensor of some stage.
  struct Made {
    ggml_tensor* tensor = nullptr;
    std::size_t stage = 0;
  };

  /// ggml ends the process if more than `most_tensors` are made; unused room is never touched.
  Program(const Device& device, std::size_t most_tensors);

  ggml_context* context() const { return context_.get(); }

  // Building it.

  /// What follows runs in `place`: in a new stage if that is another place, or if `anew`.
  void enter(Place place, bool anew = false);
  Place place() const { return stages_.back().place; }
  Made made(ggml_tensor* tensor) const { return {tensor, stages_.size() - 1}; }
  void compute(ggml_tensor* root) { stages_.back().roots.push_back(root); }
  void call(Call code) { stages_.back().calls.push_back(std::move(code)); }
  /// A port of the present stage, for one of its calls to fill.
  Made room(ggml_type type, const std::array<std::int64_t, 3>& extents);
  /// The same values, for the present stage. They are dense if they come from an earlier one.
  ggml_tensor* carry(Made value);
  /// A copy of a lasting tensor of the other place, for just the present stage.
  ggml_tensor* bring(ggml_tensor* lasting);
  /// A port that the caller fills before each run, at `staging_of`.
  ggml_tensor* input(ggml_type type, std::int64_t columns, std::int64_t rows);
  /// A dense copy that can be read until the next program runs.
  ggml_tensor* output(ggml_tensor* tensor);
  void finish();

  // Once it is finished.

  std::vector<Stage>& stages() { return stages_; }
  /// That of all its stages.
  std::size_t size() const { return size_; }
  std::uint64_t port_bytes(Place place) const { return port_bytes_[place]; }
  /// Puts its ports into these, which have at least `port_bytes`; or for measuring, nothing.
  void settle(const ByPlace<ggml_backend_buffer_t>& buffers, bool is_pretended);
  void* staging_of(const ggml_tensor* input) const;
  /// Sends the card all its inputs, in one copy.
  void upload() const;

 private:
  struct Port {
    ggml_tensor* tensor;
    Place place;
    std::size_t first;  ///< The stages that use it, both included.
    std::size_t last;
    bool is_input = false;
    std::uint64_t offset = 0;
  };

  std::size_t add_port(const ggml_tensor* like, Place place, std::size_t first, std::size_t last);
  std::uint64_t size_of(const Port& port) const;
  void lay_out_inputs();
  void lay_out(Place place);
  void build_graphs();

  const Device& device_;
  Owned<ggml_context> context_;
  Owned<ggml_context> graphs_;
  std::vector<Stage> stages_;
  std::vector<Port> ports_;
  std::map<std::pair<ggml_tensor*, Place>, std::size_t> carried_;  ///< The port of each.
  /// All of the card's inputs as bytes, and their staging on the host.
  ByPlace<ggml_tensor*> card_inputs_{};
  ByPlace<std::uint64_t> port_bytes_{};
  std::size_t size_ = 0;
};

}  // namespace reprise::ggml
