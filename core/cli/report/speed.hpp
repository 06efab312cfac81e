// Times a backend on a sample of a real model's shape.
#pragma once

#include <array>
#include <chrono>

#include "core/cli/check/sample.hpp"
#include "core/cli/report/note.hpp"
#include "core/engine/plugin/runtime.hpp"

namespace reprise::report {

using check::Sample;

/// The columns of a Note::Kind::speed.
inline constexpr std::array kSpeedColumns = {"Model", "Shape of", "Layers", "Size",
                                             "Test",  "Tokens/s", "Runs"};

/// Notes a row for each test, named as llama-bench names it. The model has as many of its layers as
/// the device's memory and the time allow, and the tests as many of their tokens; what is cut is
/// noted. It aims to end within `time`, but cannot stop a step. Throws if the backend fails.
void measure_speed(Runtime& runtime, const Sample& sample, std::chrono::seconds time,
                   const Notify& notify);

}  // namespace reprise::report
