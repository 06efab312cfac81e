// The types that a file may hold. Some occur only while a folder is opened: no plugin sees them.
#pragma once

#include <array>
#include <reprise/tensor.hpp>

namespace reprise {

/// The integer types of safetensors. Their numbers are negative, as none of GGUF's is.
enum : reprise_type { kBool = -9, kU8, kU16, kU32, kU64, kI8, kI16, kI32, kI64 };

inline constexpr std::array<sdk::TypeInfo, 9> kIntegerTypes = {{{kBool, "BOOL", 1, 1},
                                                                {kU8, "U8", 1, 1},
                                                                {kU16, "U16", 1, 2},
                                                                {kU32, "U32", 1, 4},
                                                                {kU64, "U64", 1, 8},
                                                                {kI8, "I8", 1, 1},
                                                                {kI16, "I16", 1, 2},
                                                                {kI32, "I32", 1, 4},
                                                                {kI64, "I64", 1, 8}}};

constexpr bool is_integer(reprise_type type) { return type >= kBool && type <= kI64; }

/// Returns the facts of one of the types above, or of sdk::kTypes.
constexpr const sdk::TypeInfo& stored_type(reprise_type type) {
  return is_integer(type) ? kIntegerTypes.at(type - kBool) : *sdk::find_type(type);
}

}  // namespace reprise
