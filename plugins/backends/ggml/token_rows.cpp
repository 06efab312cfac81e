#include "token_rows.hpp"

#include "tensor_set.hpp"

namespace reprise::ggml {

void TokenRows::copy(std::uint64_t from, std::uint64_t to, std::uint64_t count) const {
  if (count == 0) return;
  const Owned<ggml_context> context = make_context(4 * by_node_.size());
  for (const auto& [node, kept] : by_node_) {
    for (ggml_tensor* all : kept) {
      const auto range = [&](std::uint64_t first) {
        ggml_tensor* view =
            ggml_view_2d(context.get(), all, all->ne[0], count, all->nb[1], first * all->nb[1]);
        ggml_backend_view_init(view);
        return view;
      };
      ggml_backend_tensor_copy(range(from), range(to));
    }
  }
}

void TokenRows::read(std::uint64_t first, std::uint64_t count, void* bytes) const {
  auto* next = static_cast<std::byte*>(bytes);
  for (const auto& [node, kept] : by_node_) {
    for (const ggml_tensor* all : kept) {
      ggml_backend_tensor_get(all, next, first * all->nb[1], count * all->nb[1]);
      next += count * all->nb[1];
    }
  }
}

void TokenRows::write(std::uint64_t first, std::uint64_t count, const void* bytes) const {
  const auto* next = static_cast<const std::byte*>(bytes);
  for (const auto& [node, kept] : by_node_) {
    for (ggml_tensor* all : kept) {
      ggml_backend_tensor_set(all, next, first * all->nb[1], count * all->nb[1]);
      next += count * all->nb[1];
    }
  }
}

}  // namespace reprise::ggml
