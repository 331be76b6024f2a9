#pragma once

#include <span>

#include "references/bounds/estimate_run.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {

/// The weighted sum over each token's experts, by each route that the numerics permit, for some
/// channels of the output.
class TopKSum {
 public:
  TopKSum(Index tokens, Range channels, DType dtype, const Numerics& numerics);

  /// Adds a run of an expert's output, as Projection gives it.
  void add(Index token, Index first_channel, double weight, std::span<const EstimateRun> terms);
  void add_total_to(Estimates& result) const;

 private:
  Range channels_;
  DType dtype_;
  const Numerics& numerics_;
  Rounding partial_;
  Rounding store_;
  /// The second GEMM weights its accumulator and adds it to the token's row. [runs, tokens]
  Grid<UnorderedSums> fused_;
  /// Each expert's output is stored, then weighted, then added.
  Grid<UnorderedSums> stepwise_;
};

}  // namespace qc
