// The x86 intrinsics. Tests name a header that emulates them in REPRISE_INTRINSICS.
#pragma once

#ifdef REPRISE_INTRINSICS
#include REPRISE_INTRINSICS
#else
#include <immintrin.h>
#endif

namespace reprise::cpu {
namespace {

/// Also stops the compiler from regrouping an unrolled chain of integer sums, which spills.
template <class Vector>
[[gnu::always_inline]] inline void keep_in_register([[maybe_unused]] Vector& value) {
#ifndef REPRISE_INTRINSICS
  asm("" : "+v"(value));
#endif
}

}  // namespace
}  // namespace reprise::cpu
