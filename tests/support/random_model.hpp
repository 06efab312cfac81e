#pragma once

#include "core/cli/check/random_model.hpp"

namespace reprise::test {

using check::MemoryTensor;
using check::ModelShape;
using check::RandomModel;

}  // namespace reprise::test
