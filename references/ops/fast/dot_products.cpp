#include "references/ops/fast/dot_products.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <Eigen/Core>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

#ifdef __x86_64__
// add_dot_products with AVX2 and FMA. The vectors run along the rows, so weights are multiplied as
// they were dequantized, with no transposition, and a single token fills the vectors too.
namespace avx2 {

#define QC_AVX2 [[gnu::target("avx2,fma")]] inline

QC_AVX2 __m256d load(const double* source) {
  return _mm256_loadu_pd(source);
}
QC_AVX2 __m256 load(const float* source) {
  return _mm256_loadu_ps(source);
}

QC_AVX2 __m256d multiply_add(__m256d left, __m256d right, __m256d sum) {
  return _mm256_fmadd_pd(left, right, sum);
}
QC_AVX2 __m256 multiply_add(__m256 left, __m256 right, __m256 sum) {
  return _mm256_fmadd_ps(left, right, sum);
}

/// Lane i is the sum of the lanes of vector i.
QC_AVX2 __m256d lane_sums(__m256d a, __m256d b, __m256d c, __m256d d) {
  const __m256d ab = _mm256_unpacklo_pd(a, b) + _mm256_unpackhi_pd(a, b);
  const __m256d cd = _mm256_unpacklo_pd(c, d) + _mm256_unpackhi_pd(c, d);
  return _mm256_set_m128d(_mm256_castpd256_pd128(cd) + _mm256_extractf128_pd(cd, 1),
                          _mm256_castpd256_pd128(ab) + _mm256_extractf128_pd(ab, 1));
}
QC_AVX2 __m256d lane_sums(__m256 a, __m256 b, __m256 c, __m256 d) {
  const __m256 ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
  const __m256 cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
  const __m256 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
  return _mm256_cvtps_pd(_mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

/// With three rows of x, the twelve sums and their operands fill the sixteen registers.
template <int kRows, class Real>
QC_AVX2 void add_rows(const StridedRows<Real>& x, Index first, const StridedRows<Real>& tile,
                      Index depth, const StridedRows<double>& sums) {
  using Vector = decltype(load(x.first));
  constexpr Index kLanes = sizeof(Vector) / sizeof(Real);
  Vector partial[kRows][kTileRows] = {};
  for (Index k = 0; k < depth; k += kLanes) {
    Vector inputs[kRows];
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) inputs[row] = load(x.row(first + row) + k);
#pragma GCC unroll 4
    for (int col = 0; col < kTileRows; ++col) {
      const Vector weights = load(tile.row(col) + k);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row)
        partial[row][col] = multiply_add(inputs[row], weights, partial[row][col]);
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    double* target = sums.row(first + row);
    _mm256_storeu_pd(target, load(target) + lane_sums(partial[row][0], partial[row][1],
                                                      partial[row][2], partial[row][3]));
  }
}

/// Takes the columns that fill whole vectors, and returns how many those are.
template <class Real>
QC_AVX2 Index add_dot_products(const StridedRows<Real>& x, const StridedRows<Real>& tile,
                               const StridedRows<double>& sums) {
  constexpr Index kLanes = sizeof(__m256) / sizeof(Real);
  const Index depth = x.cols / kLanes * kLanes;
  Index row = 0;
  // Four rows go two by two: a row alone has too few sums to hide the latency of an addition.
  for (; row + 3 <= x.rows && row + 4 != x.rows; row += 3) add_rows<3>(x, row, tile, depth, sums);
  for (; row + 2 <= x.rows; row += 2) add_rows<2>(x, row, tile, depth, sums);
  if (row < x.rows) add_rows<1>(x, row, tile, depth, sums);
  return depth;
}

#undef QC_AVX2

}  // namespace avx2
#endif

template <class Real>
void add_with_eigen(const StridedRows<Real>& x, const StridedRows<Real>& tile,
                    const StridedRows<double>& sums) {
  using Row = Eigen::Map<const Eigen::Matrix<Real, 1, Eigen::Dynamic>>;
  for (Index row = 0; row < x.rows; ++row) {
    for (Index col = 0; col < kTileRows; ++col)
      sums.row(row)[col] += Row(x.row(row), x.cols).dot(Row(tile.row(col), x.cols));
  }
}

/// Eigen fixes its instructions when it is compiled, so it serves only as the baseline.
template <class Real>
void add(const StridedRows<Real>& x, const StridedRows<Real>& tile,
         const StridedRows<double>& sums) {
  Index done = 0;
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx2) done = avx2::add_dot_products(x, tile, sums);
#endif
  if (done == x.cols) return;
  const Range rest{done, x.cols - done};
  add_with_eigen(x.part({0, x.rows}, rest), tile.part({0, kTileRows}, rest), sums);
}

}  // namespace

void add_dot_products(const StridedRows<double>& x, const StridedRows<double>& tile,
                      const StridedRows<double>& sums) {
  add(x, tile, sums);
}

void add_dot_products(const StridedRows<float>& x, const StridedRows<float>& tile,
                      const StridedRows<double>& sums) {
  add(x, tile, sums);
}

}  // namespace qc
