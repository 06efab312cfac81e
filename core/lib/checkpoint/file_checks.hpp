// What the readers of every model format check, and how they say that it failed. Each refusal is
// one line that names the file, the cause and the way out.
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
/// This bounds both a tensor's name and a metadata key.
inline constexpr std::size_t kMaxNameBytes = 256;

/// Throws Error with the path and then `fault`, which says the cause and the way out.
[[noreturn]] void refuse_file(const std::filesystem::path& path, std::string_view fault);

/// Throws Error for a file that contradicts itself or its format.
[[noreturn]] void refuse_damaged(const std::filesystem::path& path, std::string_view cause);

/// Throws Error for a file that ends before `part` does.
[[noreturn]] void refuse_truncated(const File& file, std::string_view part);

/// Says whether anything is at the path. A broken link counts, so that opening it reports the fault
/// and nothing is passed over.
bool is_present(const std::filesystem::path& path);

/// Returns up to `count` bytes from the start of a file.
std::string first_bytes(const File& file, std::size_t count);

/// Throws Error for what a failed download leaves behind: nothing, a Git LFS pointer or a web page.
void refuse_placeholder(const File& file);

/// Returns the size of a tensor that add_tensor has accepted.
std::uint64_t stored_bytes(const StoredTensor& tensor);

/// Adds a tensor, and returns it as the map holds it. Throws Error unless the name is new, the
/// limits hold and the tensor is as StoredTensor promises.
const StoredTensor& add_tensor(TensorMap& tensors, const std::string& name, StoredTensor tensor);

/// Throws Error if tensors share bytes, by which a small file could ask for any amount of memory.
void refuse_overlap(const TensorMap& tensors);

}  // namespace reprise
