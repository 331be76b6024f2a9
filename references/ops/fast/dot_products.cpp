// The vectors run along the rows, so weights are multiplied as they were dequantized, with no
// transposition, and a single token fills the vectors too.

#include "references/ops/fast/dot_products.hpp"

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "references/ops/fast/dot_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace qc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The rows of a tile that meet three rows of x at once. Their sums and operands then fill the 32
/// registers of AVX-512 and NEON, or the 16 of the others.
constexpr int kWeightRows = HWY_ARCH_ARM_A64 || HWY_TARGET <= HWY_AVX3 ? 8 : 4;

/// Each of `kCount` vectors has `kParts` neighbouring lanes for each sum. Adds them pair by pair,
/// and writes the sums in their order.
template <int kCount, int kParts, class Tag>
HWY_INLINE void store_sums(Tag tag, hn::Vec<Tag>* vectors, hn::TFromD<Tag>* sums) {
  if constexpr (kParts == 1) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) hn::StoreU(vectors[i], tag, sums + i * hn::Lanes(tag));
  } else {
    constexpr int kHalf = (kCount + 1) / 2;
#pragma GCC unroll 8
    for (Index i = 0; i < kHalf; ++i) {
      const auto low = vectors[2 * i];
      const auto high = vectors[kCount == 1 ? 0 : 2 * i + 1];
      vectors[i] = hn::Add(ConcatEven(tag, high, low), ConcatOdd(tag, high, low));
    }
    store_sums<kHalf, kParts / 2>(tag, vectors, sums);
  }
}

/// For kRows rows of x, and kWeightRows of weights.
template <int kRows, class Real>
HWY_INLINE void add_block(const StridedRows<Real>& x, const StridedRows<Real>& weights,
                          const StridedRows<double>& sums) {
  constexpr hn::ScalableTag<Real> kTag;
  constexpr int kLanes = hn::MaxLanes(kTag);
  hn::Vec<decltype(kTag)> partial[kRows][kWeightRows];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kWeightRows; ++i)
    partial[i / kWeightRows][i % kWeightRows] = hn::Zero(kTag);
  for (Index k = 0; k < x.cols; k += kLanes) {
    hn::Vec<decltype(kTag)> inputs[kRows];
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) inputs[row] = hn::Load(kTag, x.row(row) + k);
#pragma GCC unroll 8
    for (int col = 0; col < kWeightRows; ++col) {
      auto weight = hn::Load(kTag, weights.row(col) + k);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      // GCC would otherwise load it again for each row.
      asm("" : "+v"(weight.raw));
#endif
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row)
        partial[row][col] = hn::MulAdd(inputs[row], weight, partial[row][col]);
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    Real totals[std::max(kWeightRows, kLanes)];
    store_sums<kWeightRows, kLanes>(kTag, partial[row], totals);
    double* target = sums.row(row);
#pragma omp simd
    for (int col = 0; col < kWeightRows; ++col) target[col] += totals[col];
  }
}

template <int kRows, class Real>
HWY_INLINE void add_rows(const StridedRows<Real>& x, Index first, const StridedRows<Real>& tile,
                         const StridedRows<double>& sums) {
  for (Index col = 0; col < kTileRows; col += kWeightRows) {
    add_block<kRows>(x.part({first, kRows}, {0, x.cols}),
                     tile.part({col, kWeightRows}, {0, x.cols}),
                     sums.part({first, kRows}, {col, kWeightRows}));
  }
}

template <class Real>
HWY_INLINE void add(StridedRows<Real> x, StridedRows<Real> tile, StridedRows<double> sums) {
  Index row = 0;
  // Four rows go two by two: a row alone has too few sums to hide the latency of an addition.
  for (; row + 3 <= x.rows && row + 4 != x.rows; row += 3) add_rows<3>(x, row, tile, sums);
  for (; row + 2 <= x.rows; row += 2) add_rows<2>(x, row, tile, sums);
  if (row < x.rows) add_rows<1>(x, row, tile, sums);
}

void add_doubles(const StridedRows<double>& x, const StridedRows<double>& tile,
                 const StridedRows<double>& sums) {
  add(x, tile, sums);
}

void add_floats(const StridedRows<float>& x, const StridedRows<float>& tile,
                const StridedRows<double>& sums) {
  add(x, tile, sums);
}

}  // namespace
}  // namespace qc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qc {

HWY_EXPORT(add_doubles);
HWY_EXPORT(add_floats);

void add_dot_products(const StridedRows<double>& x, const StridedRows<double>& tile,
                      const StridedRows<double>& sums) {
  HWY_DYNAMIC_DISPATCH(add_doubles)(x, tile, sums);
}

void add_dot_products(const StridedRows<float>& x, const StridedRows<float>& tile,
                      const StridedRows<double>& sums) {
  HWY_DYNAMIC_DISPATCH(add_floats)(x, tile, sums);
}

}  // namespace qc
#endif
