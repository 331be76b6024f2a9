// How the work of a MoE layer is cut up, and spread over threads.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "references/ops/fast/input_rows.hpp"
#include "references/ops/router.hpp"

namespace qc {

/// Slots that go through one expert together.
struct ExpertBatch {
  /// The rows of `source` that the slots read, where each row serves `slots_per_row` of them.
  Batch rows_in(const InputRows& source, Index slots_per_row = 1) const {
    Batch rows;
    for (const Index slot : slots) rows.push_back(source.row(slot / slots_per_row));
    return rows;
  }

  /// A copy of such rows.
  template <class T>
  Grid<T> gather(const Grid<T>& source, Index slots_per_row = 1) const {
    Grid<T> rows(std::ssize(slots), source.cols());
    for (Index i = 0; const Index slot : slots)
      std::ranges::copy(source.row(slot / slots_per_row), rows.row(i++).begin());
    return rows;
  }

  /// Writes a row for each slot.
  template <class T>
  void scatter(const Grid<T>& rows, Index first_col, Grid<T>& target) const {
    for (Index i = 0; i < rows.rows(); ++i)
      std::ranges::copy(rows.row(i), &target(slots[i], first_col));
  }

  Index expert;
  std::vector<Index> slots;
};

/// The slots that are routed to some of a layer's experts, in the order of experts and then slots.
class ExpertBatches {
 public:
  ExpertBatches(const Routing& routing, Range experts);

  const std::vector<ExpertBatch>& all() const { return batches_; }

  /// For a projection [outputs, inputs]: each batch with each part of the outputs, on any thread.
  void for_each(Index outputs, Index inputs,
                const std::function<void(const ExpertBatch&, Range outputs)>& task) const;
  /// Each part of the outputs, at most `widest` wide, on any thread. A task that then takes all()
  /// in order sums over experts in the same order on any number of threads.
  void for_each_part(Index outputs, Index inputs, Index widest,
                     const std::function<void(Range outputs)>& task) const;

 private:
  Index cost(Index weights) const;

  std::vector<ExpertBatch> batches_;
};

}  // namespace qc
