// The types that a folder may hold beside those of sdk::kTypes. No plugin sees them.
#pragma once

#include <array>
#include <reprise/tensor.hpp>

namespace reprise {

/// Their numbers are negative, as none of GGUF's is. kFp4Pairs is MXFP4 without its scales, with
/// two neighbouring weights in each byte.
enum : reprise_type { kFp4Pairs = -11, kFp8, kBool, kU8, kU16, kU32, kU64, kI8, kI16, kI32, kI64 };

/// In the order of their numbers. All but the first have the name that safetensors gives them.
inline constexpr std::array<sdk::TypeInfo, 11> kFolderTypes = {{{kFp4Pairs, "MXFP4", 32, 16},
                                                                {kFp8, "F8_E4M3", 1, 1},
                                                                {kBool, "BOOL", 1, 1},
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
  return type < 0 ? kFolderTypes.at(type - kFp4Pairs) : *sdk::find_type(type);
}

}  // namespace reprise
