#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace qc {

using Index = std::int64_t;

constexpr Index ceil_div(Index dividend, Index divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// The indices [first, first + count).
struct Range {
  Index first = 0;
  Index count = 0;

  Index end() const { return first + count; }
  bool contains(Index index) const { return index >= first && index < end(); }
};

/// A row-major table. It keeps Eigen, which is slow to compile, out of the headers.
template <class T>
class Grid {
 public:
  Grid() = default;
  Grid(Index rows, Index cols, const T& fill = {})
      : rows_(rows), cols_(cols), cells_(rows * cols, fill) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  T& operator()(Index row, Index col) { return cells_[row * cols_ + col]; }
  const T& operator()(Index row, Index col) const { return cells_[row * cols_ + col]; }

  std::span<T> cells() { return cells_; }
  std::span<const T> cells() const { return cells_; }
  std::span<T> row(Index index) { return cells().subspan(index * cols_, cols_); }
  std::span<const T> row(Index index) const { return cells().subspan(index * cols_, cols_); }

  bool operator==(const Grid&) const = default;

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<T> cells_;
};

}  // namespace qc
