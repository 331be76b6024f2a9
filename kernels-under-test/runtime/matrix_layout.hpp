// Which lane holds which element of D = A·B + C, where A is 16 by K and B is K by 16.
#pragma once

#include <cstdint>

#include "runtime/hip.hpp"
#include "runtime/matrix_family.hpp"

namespace runtime::matrix {

inline constexpr int kTile = 16;

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

/// One lane's part of A or B: the first Layout::operand_elements() of these.
template <class T>
struct Operand {
  alignas(4) T elements[kTile] = {};
};

/// One lane's part of C or D, as its eight registers.
template <class T>
struct Accumulator {
  T elements[32 / sizeof(T)] = {};
};

enum class Modifier {
  kNone,
  /// Integer sums saturate. Not on gfx942.
  kClamp,
  /// On gfx11, 16-bit results take the upper half of each register (OPSEL).
  kUpperHalves
};

/// Operand element e of a lane is A[line(lane)][k(lane, e)] or B[k(lane, e)][line(lane)].
/// Its result e is D[row(lane, e)][line(lane)].
struct Layout {
  Family family;

  __host__ __device__ constexpr int lanes() const { return family == Family::kGfx942 ? 64 : 32; }
  /// K.
  __host__ __device__ constexpr int depth() const { return family == Family::kGfx942 ? 32 : 16; }
  /// On gfx11 both halves of the wave hold all of A and B.
  __host__ __device__ constexpr int operand_elements() const {
    return family == Family::kGfx11 ? 16 : 8;
  }
  __host__ __device__ constexpr int result_elements() const { return kTile * kTile / lanes(); }

  __host__ __device__ static constexpr int line(int lane) { return lane % kTile; }

  template <class T = std::int8_t>
  __host__ __device__ constexpr int k(int lane, int element) const {
    if (family == Family::kGfx11) return element;
    if (sizeof(T) == 2) return 8 * (element / 4) + 4 * (lane / kTile) + element % 4;
    return 8 * (lane / kTile) + element;
  }

  __host__ __device__ constexpr int row(int lane, int element) const {
    if (family == Family::kGfx11) return 2 * element + lane / kTile;
    return result_elements() * (lane / kTile) + element;
  }

  /// The index of a result in an Accumulator<T>. For 32-bit types that is `element`.
  template <class T>
  __host__ __device__ constexpr int slot(int element, Modifier modifier = Modifier::kNone) const {
    if (sizeof(T) == 4 || family != Family::kGfx11) return element;
    return 2 * element + (modifier == Modifier::kUpperHalves ? 1 : 0);
  }
};

}  // namespace runtime::matrix
