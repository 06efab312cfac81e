// Base64, as requests carry pictures and files, and replies embeddings.
#pragma once

#include <string>
#include <string_view>

namespace reprise {

/// Decodes base64 as clients write it: in either alphabet, with or without padding, spaces and line
/// ends. Throws Error for any other byte, with a sentence about "it" that the caller completes.
std::string decode_base64(std::string_view text);

/// Encodes under 1 GiB in the standard alphabet, with padding and on one line.
std::string encode_base64(std::string_view bytes);

}  // namespace reprise
