// The matrix instructions, built from exchanges between lanes, for `host` and `cuda`.
// Floats are summed in float32, lane by lane; the hardware's order is not documented.
#pragma once

#include <climits>
#include <type_traits>

#include "runtime/matrix_layout.hpp"

namespace runtime::matrix {

template <class T>
inline constexpr int kFractionBits = std::is_same_v<T, Float16> ? 10 : 7;
template <class T>
inline constexpr int kBias = std::is_same_v<T, Float16> ? 15 : 127;
template <class T>
inline constexpr int kInfinityBits = (2 * kBias<T> + 1) << kFractionBits<T>;

template <class T>
__device__ auto value_of(T number) {
  if constexpr (std::is_arithmetic_v<T>) {
    return number;
  } else {
    constexpr int kOne = 1 << kFractionBits<T>;
    const int bits = number.bits & 0x7FFF;
    const int binade = bits < kOne ? 0 : bits / kOne - 1;
    float magnitude = ldexpf(bits - binade * kOne, binade + 1 - kBias<T> - kFractionBits<T>);
    if (bits >= kInfinityBits<T>) magnitude = bits == kInfinityBits<T> ? INFINITY : NAN;
    return number.bits == bits ? magnitude : -magnitude;
  }
}

template <class T>
__device__ T nearest(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    const float magnitude = fabsf(value);
    int bits = magnitude == INFINITY ? kInfinityBits<T> : 0x7FFF;
    if (magnitude < INFINITY) {
      const int exponent = ilogbf(fmaxf(magnitude, ldexpf(1, 1 - kBias<T>)));
      const int steps = static_cast<int>(rintf(ldexpf(magnitude, kFractionBits<T> - exponent)));
      bits = steps + ((exponent + kBias<T> - 1) << kFractionBits<T>);
      if (bits > kInfinityBits<T>) bits = kInfinityBits<T>;
    }
    return {static_cast<std::uint16_t>(copysignf(1, value) < 0 ? bits | 0x8000 : bits)};
  }
}

template <Modifier Mode, class C, class Sum>
__device__ C accumulate(C addend, Sum products) {
  if constexpr (std::is_same_v<C, int>) {
    const std::int64_t sum = std::int64_t{addend} + products;
    if (Mode == Modifier::kClamp && sum != static_cast<int>(sum))
      return sum < 0 ? INT_MIN : INT_MAX;
    return static_cast<int>(sum);
  } else {
    return nearest<C>(value_of(addend) + products);
  }
}

template <class T>
__device__ bool same_registers(const Operand<T>& first, const Operand<T>& second) {
  std::uint32_t words[2][sizeof first / 4];
  __builtin_memcpy(words[0], &first, sizeof first);
  __builtin_memcpy(words[1], &second, sizeof second);
  std::uint32_t difference = 0;
  for (unsigned i = 0; i < sizeof first / 4; ++i) difference |= words[0][i] ^ words[1][i];
  return difference == 0;
}

template <class A, class B>
struct Operands {
  Operand<A> a;
  Operand<B> b;
};

template <Family Of, Modifier Mode, class A, class B, class C>
__device__ Accumulator<C> emulate(const Operands<A, B>& own, Accumulator<C> c) {
  constexpr Layout kLayout{Of};
  const int lane = __lane_id();
  const WaveValues<Operands<A, B>> wave(own);
  if (!wave.complete()) {
    raise_fault(Fault::kPartialWave);
    return c;
  }
  if constexpr (Of == Family::kGfx11) {
    const Operands<A, B>& twin = wave.of(lane ^ kTile);
    if (!same_registers(own.a, twin.a) || !same_registers(own.b, twin.b))
      raise_fault(Fault::kHalfWavesDiffer);
  }

  // Element e has the same k in A and in B, in every group of 16 lanes.
  std::conditional_t<std::is_same_v<C, int>, int, float> sums[kLayout.result_elements()] = {};
  for (int group = 0; group < kLayout.depth() / kLayout.operand_elements(); ++group) {
    const Operands<A, B>& column = wave.of(group * kTile + Layout::line(lane));
    for (int result = 0; result < kLayout.result_elements(); ++result) {
      const Operands<A, B>& row = wave.of(group * kTile + kLayout.row(lane, result));
      for (int e = 0; e < kLayout.operand_elements(); ++e)
        sums[result] += value_of(row.a.elements[e]) * value_of(column.b.elements[e]);
    }
  }
  for (int result = 0; result < kLayout.result_elements(); ++result) {
    C& element = c.elements[kLayout.slot<C>(result, Mode)];
    element = accumulate<Mode>(element, sums[result]);
  }
  return c;
}

template <Modifier Mode, class A, class B, class C>
__device__ Accumulator<C> execute(const Operand<A>& a, const Operand<B>& b,
                                  const Accumulator<C>& c) {
  const Operands<A, B> own{a, b};
  if (device_family() == Family::kGfx11) return emulate<Family::kGfx11, Mode>(own, c);
  if (device_family() == Family::kGfx12) return emulate<Family::kGfx12, Mode>(own, c);
  if constexpr (std::is_signed_v<A> && std::is_signed_v<B> && Mode == Modifier::kNone) {
    if (device_family() == Family::kGfx942 && warpSize == 64)
      return emulate<Family::kGfx942, Mode>(own, c);
  }
  raise_fault(Fault::kNoSuchInstruction);
  return c;
}

}  // namespace runtime::matrix
