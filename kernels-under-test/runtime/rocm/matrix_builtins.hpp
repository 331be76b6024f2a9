// The matrix instructions themselves.
#pragma once

#include <type_traits>

#include "runtime/matrix_layout.hpp"

namespace runtime::matrix {

__device__ constexpr Family device_family() {
#if defined(__GFX11__)
  return Family::kGfx11;
#elif defined(__gfx1200__) || defined(__gfx1201__)
  return Family::kGfx12;
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
  return Family::kGfx942;
#else
  return Family::kNone;
#endif
}

/// The registers that a builtin takes for the first `Count` elements of type T.
template <class T, int Count>
struct Registers {
  using Element = std::conditional_t<
      std::is_same_v<T, Float16>, _Float16,
      std::conditional_t<std::is_same_v<T, BFloat16>, short,
                         std::conditional_t<std::is_same_v<T, float>, float, int>>>;
  using Vector = Element __attribute__((ext_vector_type(Count * sizeof(T) / sizeof(Element))));

  __device__ static Vector load(const T* elements) {
    Vector vector;
    __builtin_memcpy(&vector, elements, sizeof vector);
    return vector;
  }
};

template <Modifier Mode, class A, class B, class C>
__device__ Accumulator<C> execute(const Operand<A>& a, const Operand<B>& b, Accumulator<C> c) {
  constexpr Layout kLayout{device_family()};
  constexpr int kSlots = kLayout.slot<C>(kLayout.result_elements());
  [[maybe_unused]] const auto x = Registers<A, kLayout.operand_elements()>::load(a.elements);
  [[maybe_unused]] const auto y = Registers<B, kLayout.operand_elements()>::load(b.elements);
  auto z = Registers<C, kSlots>::load(c.elements);

#if defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__)
#ifdef __GFX11__
#define QC_WMMA(name, ...) __builtin_amdgcn_wmma_##name##_w32(__VA_ARGS__)
#define QC_WMMA_HALF(name) QC_WMMA(name, x, y, z, Mode == Modifier::kUpperHalves)
#else
#define QC_WMMA(name, ...) __builtin_amdgcn_wmma_##name##_w32_gfx12(__VA_ARGS__)
#define QC_WMMA_HALF(name) QC_WMMA(name, x, y, z)
#endif
  if constexpr (std::is_same_v<C, int>) {
    z = QC_WMMA(i32_16x16x16_iu8, std::is_signed_v<A>, x, std::is_signed_v<B>, y, z,
                Mode == Modifier::kClamp);
  } else if constexpr (std::is_same_v<C, Float16>) {
    z = QC_WMMA_HALF(f16_16x16x16_f16);
  } else if constexpr (std::is_same_v<C, BFloat16>) {
    z = QC_WMMA_HALF(bf16_16x16x16_bf16);
  } else if constexpr (std::is_same_v<A, Float16>) {
    z = QC_WMMA(f32_16x16x16_f16, x, y, z);
  } else {
    z = QC_WMMA(f32_16x16x16_bf16, x, y, z);
  }
#undef QC_WMMA
#undef QC_WMMA_HALF
#else
  if constexpr (kLayout.family == Family::kGfx942 && std::is_signed_v<A> && std::is_signed_v<B> &&
                Mode == Modifier::kNone) {
    z = __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(long, x),
                                              __builtin_bit_cast(long, y), z, 0, 0, 0);
  } else {
    __builtin_trap();
  }
#endif

  __builtin_memcpy(c.elements, &z, sizeof z);
  return c;
}

}  // namespace runtime::matrix
