// Moving pages. One program moves any pages of a pool, in two kernels for each of its tensors.
#include "lowering.hpp"
#include "node_shapes.hpp"

namespace reprise::ggml {

/// A page is one row of floats here, whatever it holds: a kernel that only loads and stores them
/// changes no bit.
void Lowering::lower_all(const MoveShape& shape) {
  for (const TokenRows::Part& part : layout_.state.pool(shape.pool).parts()) {
    program_.enter(part.place);
    ggml_tensor* pages =
        reinterpreted(part.tensor, GGML_TYPE_F32, kPage * part.tensor->nb[1] / sizeof(float),
                      part.tensor->ne[1] / kPage);
    ggml_tensor* read =
        ggml_get_rows(c(), pages, input({Input::kMovedFrom}, GGML_TYPE_I32, shape.pages));
    program_.compute(scatter(pages, read, input({Input::kMovedTo}, GGML_TYPE_I64, shape.pages)));
  }
}

/// Metal gives each row to one group of threads, so long rows go as many pieces.
ggml_tensor* Lowering::scatter(ggml_tensor* all, ggml_tensor* rows, ggml_tensor* places) const {
  constexpr std::int64_t kPiece = 4096;
  if (all->ne[0] % kPiece != 0) return ggml_set_rows(c(), all, rows, places);
  const auto in_pieces = [&](ggml_tensor* x) {
    return ggml_permute(c(), ggml_reshape_3d(c(), x, kPiece, x->ne[0] / kPiece, x->ne[1]), 0, 2, 1,
                        3);
  };
  ggml_tensor* written = ggml_set_rows(c(), in_pieces(all), in_pieces(rows), places);
  return ggml_view_2d(c(), written, all->ne[0], all->ne[1], all->nb[1], 0);
}

}  // namespace reprise::ggml
