// Reads a stored tensor's rows in a type that plugins know, whichever way its file keeps them.
#pragma once

#include <cstdint>

#include "core/lib/checkpoint/checkpoint.hpp"

namespace reprise {

/// Returns the one of sdk::kTypes that read_rows gives. FP8 with its scales applied is F32.
reprise_type row_type(const StoredTensor& tensor);

/// Copies rows that the tensor has, back to back. Any number of threads may call it at once: it
/// keeps nothing, and reads only those rows and their scales. Throws Error if a file fails.
void read_rows(const StoredTensor& tensor, std::uint64_t first_row, std::uint64_t row_count,
               void* destination);

}  // namespace reprise
