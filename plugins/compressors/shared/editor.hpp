// What both compressors are, apart from their scope.
#pragma once

#include <memory>
#include <reprise/compressor.hpp>

#include "settings.hpp"

namespace reprise::compressors {

std::unique_ptr<sdk::Editor> open_editor(sdk::Host host, const Settings& settings);

}  // namespace reprise::compressors
