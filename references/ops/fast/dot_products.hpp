// The innermost loop of every matrix product.
#pragma once

#include <algorithm>
#include <memory>

#include "references/base/grid.hpp"

namespace qc {

/// A cache line, and the widest vector.
inline constexpr Index kLineBytes = 64;

/// `cols`, rounded up to whole lines of float32, and so of float64.
constexpr Index padded(Index cols) {
  constexpr Index kPerLine = kLineBytes / sizeof(float);
  return ceil_div(cols, kPerLine) * kPerLine;
}

/// Rows that lie `stride` elements apart, in memory that is owned elsewhere.
template <class Real>
struct StridedRows {
  Real* row(Index index) const { return first + index * stride; }
  StridedRows part(Range some_rows, Range some_cols) const {
    return {row(some_rows.first) + some_cols.first, some_rows.count, some_cols.count, stride};
  }
  /// Zeroes each row from its last column to padded(cols).
  void pad() const {
    for (Index index = 0; index < rows && cols != padded(cols); ++index)
      std::fill(row(index) + cols, row(index) + padded(cols), Real{0});
  }

  Real* first;
  Index rows;
  Index cols;
  Index stride;
};

/// Uninitialized rows, each at the start of a cache line. They are an odd number of lines apart,
/// so that they do not compete for the same few places in the cache.
template <class Real>
class AlignedRows : public StridedRows<Real> {
 public:
  AlignedRows(Index row_count, Index col_count)
      : StridedRows<Real>{nullptr, row_count, col_count,
                          (padded(col_count) / kPerLine | 1) * kPerLine},
        storage_(std::make_unique_for_overwrite<Line[]>(row_count * this->stride / kPerLine)) {
    this->first = reinterpret_cast<Real*>(storage_.get());
  }

 private:
  static constexpr Index kPerLine = kLineBytes / sizeof(Real);
  struct alignas(kLineBytes) Line {
    Real elements[kPerLine];
  };

  std::unique_ptr<Line[]> storage_;
};

inline constexpr Index kTileRows = 8;

/// sums += x · tileᵀ, for a tile of kTileRows rows as wide as x. The rows of both start at a line,
/// and are padded. Each sum depends on its own two rows alone.
void add_dot_products(const StridedRows<double>& x, const StridedRows<double>& tile,
                      const StridedRows<double>& sums);
void add_dot_products(const StridedRows<float>& x, const StridedRows<float>& tile,
                      const StridedRows<double>& sums);

}  // namespace qc
