#include "references/ops/fast/dot_products.hpp"

#include <Eigen/Core>

#include "references/ops/fast/dot_products_avx2.hpp"
#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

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
