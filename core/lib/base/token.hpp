// A token is its id in the vocabulary.
#pragma once

#include <cstdint>

namespace reprise {

using Token = std::int32_t;

}  // namespace reprise
