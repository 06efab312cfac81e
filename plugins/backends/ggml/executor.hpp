// Runs programs, and keeps those whose shapes come again. A new one must be lowered and laid out,
// and CUDA replays a graph only from its third run on.
#pragma once

#include <list>

#include "inputs.hpp"
#include "scratch.hpp"

namespace reprise::ggml {

class Executor {
 public:
  /// How many programs it keeps, beside that of the latest uncommon step.
  static constexpr std::size_t kKept = 64;

  explicit Executor(const Layout& layout) : layout_(layout) {}

  /// Takes the memory that a program needs, which may be over a pretended layout.
  void reserve(Program& program);
  /// The program for a shape, ready to run, or else it throws and has computed nothing. That of a
  /// step may have somewhat longer zones. It is valid until the next call.
  Lowering& prepare(const Shape& shape, bool is_common = true);
  void run(Lowering& lowered, const Given& given);
  /// For when the lasting tensors have become others.
  void forget();

  std::uint64_t programs_built() const { return programs_built_; }
  std::uint64_t bytes(Place place) const { return scratch_[place].bytes() + port_bytes(place); }

 private:
  struct Entry {
    Entry(const Layout& layout, const Shape& of) : shape(of), lowered(layout, of) {}

    Shape shape;
    Lowering lowered;
  };
  /// The latest first.
  using Entries = std::list<Entry>;

  std::uint64_t port_bytes(Place place) const;
  void make_room_for_ports(const Program& program);
  void build(const Shape& shape, Entries& entries);

  const Layout& layout_;
  ByPlace<Scratch> scratch_ = {Scratch(layout_.device, kDevice), Scratch(layout_.device, kHost)};
  ByPlace<Owned<ggml_backend_buffer>> ports_;
  Entries common_;
  Entries uncommon_;
  std::uint64_t programs_built_ = 0;
};

/// What an executor would take for a program over a pretended layout.
struct ProgramSize {
  ByPlace<std::uint64_t> scratch{};
  ByPlace<std::uint64_t> ports{};
};
ProgramSize measure(const Device& device, Program& program);

}  // namespace reprise::ggml
