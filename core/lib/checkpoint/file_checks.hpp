// What the readers of every model format check, and how they say that it failed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

using TensorMap = decltype(Checkpoint::tensors);

inline constexpr std::size_t kMaxTensors = 1U << 18;
inline constexpr std::size_t kMaxTensorRank = 8;
inline constexpr std::size_t kMaxNameBytes = 256;  ///< Of a tensor's name or a metadata key.

/// Throws Error: the path, then `fault`, which says the cause and the way out.
[[noreturn]] void refuse_file(const std::filesystem::path& path, std::string_view fault);

/// Throws Error for a file that contradicts itself or its format.
[[noreturn]] void refuse_damaged(const std::filesystem::path& path, std::string_view cause);

/// Throws Error for a file that ends before `part` does.
[[noreturn]] void refuse_truncated(const File& file, std::string_view part);

/// Up to `count` bytes from the start of a file.
std::string first_bytes(const File& file, std::size_t count);

/// Throws Error for what a failed download leaves behind: nothing, a Git LFS pointer or a web page.
void refuse_placeholder(const File& file);

/// The size of a tensor that add_tensor has accepted.
std::uint64_t stored_bytes(const StoredTensor& tensor);

/// Throws Error unless the name is new, the limits hold and the tensor is as StoredTensor promises.
const StoredTensor& add_tensor(TensorMap& tensors, const std::string& name, StoredTensor tensor);

/// Throws Error if tensors share bytes, by which a small file could ask for any amount of memory.
void refuse_overlap(const TensorMap& tensors);

}  // namespace reprise
