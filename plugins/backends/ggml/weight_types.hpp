// Our weight types as ggml's. Their numbers and blocks are GGUF's, but a release of ggml may be
// older than a type, and it ends the process when it meets one that it does not know.
#pragma once

#include <reprise/tensor.hpp>

#include "api.hpp"

namespace reprise::ggml {

using Bytes = std::vector<std::byte>;

/// The type that holds such weights without loss: their own if the loaded ggml has it, or else Q4_0
/// for Q2_0. For any other it throws a Failure that names the type and the tensor.
ggml_type held_type(const sdk::TypeInfo& type, const std::string& tensor_name);
inline ggml_type held_type(const sdk::Tensor& tensor) {
  return held_type(tensor.type(), tensor.name());
}

/// Turns rows of `tensor`, as they are stored, into rows of its held type.
Bytes as_held(const sdk::Tensor& tensor, Bytes stored);

/// Any thread. Turns them into `values`, which has room for just those.
void decode(const sdk::Tensor& tensor, Bytes stored, std::span<float> values);

}  // namespace reprise::ggml
