#include "references/ops/fast/input_rows.hpp"

#include <algorithm>
#include <new>

#include <sys/mman.h>

namespace qc {

std::vector<Range> batches_of(Index rows) {
  std::vector<Range> batches(ceil_div(rows, kBatchRows));
  for (Index first = 0, left = std::ssize(batches); Range& batch : batches) {
    batch = {first, (rows - first) / left--};
    first = batch.end();
  }
  return batches;
}

InputRows::Cells InputRows::zeros(Index count) {
  Cells cells(static_cast<double*>(std::calloc(std::max<Index>(count, 1), sizeof(double))),
              &std::free);
  if (!cells) throw std::bad_alloc();
  // A fault for each small page would add about 5% to a large layer's time.
  constexpr std::size_t kHugePage = std::size_t{1} << 21;
  void* first = cells.get();
  if (std::size_t bytes = count * sizeof(double); std::align(kHugePage, kHugePage, first, bytes))
    ::madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return cells;
}

InputRows::InputRows(Index rows, Index cols)
    : rows_(rows),
      cols_(cols),
      values_(zeros(rows * cols)),
      worst_(zeros(rows * cols)),
      variance_(zeros(rows * cols)) {}

InputRows::InputRows(const Estimates& x) : InputRows(x.rows(), x.cols()) {
  for (Index i = 0; const Estimate& cell : x.cells()) {
    values_[i] = cell.value;
    worst_[i] = cell.worst;
    variance_[i++] = cell.variance;
  }
}

InputRows::InputRows(const Grid<double>& x) : InputRows(1, x.cols()) {
  rows_ = x.rows();
  borrowed_values_ = x.cells().data();
}

InputRow InputRows::row(Index index) const {
  const Index first = index * cols_;
  if (borrowed_values_ != nullptr)
    return {borrowed_values_ + first, worst_.get(), variance_.get(), cols_};
  return {&values_[first], &worst_[first], &variance_[first], cols_};
}

Batch InputRows::batch(Range rows) const {
  Batch batch;
  for (Index index = rows.first; index < rows.end(); ++index) batch.push_back(row(index));
  return batch;
}

Estimates InputRows::estimates() const {
  Estimates all(rows_, cols_);
  for (Index index = 0; index < rows_; ++index) {
    const InputRow cells = row(index);
    for (Index col = 0; col < cols_; ++col) all(index, col) = cells[col];
  }
  return all;
}

void InputRows::set(Index row, Range cols, const EstimateRun& run) {
  const Index first = row * cols_ + cols.first;
  std::copy_n(run.value.begin(), cols.count, &values_[first]);
  std::copy_n(run.worst.begin(), cols.count, &worst_[first]);
  std::copy_n(run.variance.begin(), cols.count, &variance_[first]);
}

void InputRows::set(Index row, Index first_col, std::span<const double> values) {
  std::ranges::copy(values, &values_[row * cols_ + first_col]);
}

}  // namespace qc
