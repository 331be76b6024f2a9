// AMD's 16x16 matrix instructions: WMMA on gfx11 and gfx12, and MFMA on gfx942.
//
//   const matrix::Layout layout = matrix::layout();
//   const int lane = threadIdx.x % warpSize;
//   matrix::Operand<std::int8_t> a, b;
//   for (int e = 0; e < layout.operand_elements(); ++e) {
//     a.elements[e] = A[layout.line(lane)][layout.k(lane, e)];
//     b.elements[e] = B[layout.k(lane, e)][layout.line(lane)];
//   }
//   const auto d = matrix::multiply_add(a, b, matrix::Accumulator<int>());
//   for (int e = 0; e < layout.result_elements(); ++e)
//     D[layout.row(lane, e)][layout.line(lane)] = d.elements[e];
#pragma once

#include <type_traits>

#include "runtime/matrix_layout.hpp"

#ifdef QUANTCHECK_ROCM
#include "runtime/rocm/matrix_builtins.hpp"
#else
#include "runtime/matrix_emulation.hpp"
#endif

namespace runtime::matrix {

/// A constant on `rocm`. On `host` and `cuda` it follows the architecture that is emulated.
__device__ inline Layout layout() {
  return {device_family()};
}

/// A·B + C. Every lane of the wave must call it.
///
/// | A and B                          | C              | On                                  |
/// | int8_t or uint8_t, in any mix    | int            | gfx11, gfx12; gfx942 if both signed |
/// | both Float16, or both BFloat16   | float, or same | gfx11, gfx12                        |
///
/// A kernel compiles for every architecture, and faults if it reaches an instruction that is
/// absent.
template <Modifier Mode = Modifier::kNone, class A, class B, class C>
__device__ Accumulator<C> multiply_add(const Operand<A>& a, const Operand<B>& b,
                                       const Accumulator<C>& c) {
  if constexpr (std::is_same_v<C, int>) {
    static_assert(sizeof(A) == 1 && sizeof(B) == 1 && Mode != Modifier::kUpperHalves);
  } else {
    static_assert(std::is_same_v<A, Float16> || std::is_same_v<A, BFloat16>);
    static_assert(std::is_same_v<A, B> && (std::is_same_v<C, float> || std::is_same_v<C, A>));
    static_assert(Mode == Modifier::kNone || (Mode == Modifier::kUpperHalves && sizeof(C) == 2));
  }
  return execute<Mode>(a, b, c);
}

}  // namespace runtime::matrix
