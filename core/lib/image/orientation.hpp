// Cameras store a picture as the sensor saw it, with a note on how to turn it.
#pragma once

#include <string_view>

#include "core/lib/image/decode.hpp"

namespace reprise::image {

/// Turns and mirrors the pixels as the Exif data of their JPEG or WebP file says, if it has any.
Pixels upright(Pixels pixels, std::string_view file);

}  // namespace reprise::image
