#pragma once

#include <filesystem>
#include <vector>

#include "generators/moe/data.hpp"
#include "suites/harness/trial.hpp"

namespace qc {

/// A layer on disk, and its true weights.
struct LayerSource {
  std::filesystem::path checkpoint;
  Index layer;
  std::vector<Expert> experts;
};

/// Writes a case's checkpoint into a folder of the trial's.
LayerSource write_layer(Trial& trial, const MoeCase& moe_case,
                        const std::vector<ExpertFacts>& facts);

/// Throws Skip unless the whole path is offered, in either form.
void require_whole_path(const Declaration& declaration);

/// Loads and processes one rank's share of a layer.
Handle load_rank(Trial& trial, const LayerSource& source, Parallelism parallelism,
                 const Shard& shard);

/// A layer in the implementation: on every rank by moe.load, or handed whole to moe.experts.
class LayerUnderTest {
 public:
  LayerUnderTest(Trial& trial, const LayerSource& source, Parallelism parallelism);

  /// Runs the ranks one after another, and sums their outputs exactly.
  Grid<double> forward(const RoutedTokens& tokens) const;
  /// What forward() should give.
  Estimates expected(const RoutedTokens& tokens) const;
  /// Holds forward() against expected().
  void check(const RoutedTokens& tokens) const;

 private:
  Estimates reference(const std::vector<Expert>& experts, const RoutedTokens& tokens) const;

  Trial& trial_;
  const LayerSource& source_;
  Parallelism parallelism_;
  /// One for each rank, without the tokens.
  std::vector<Call> calls_;
};

inline const Labels kMoeOutput{"output", "token", "channel"};

}  // namespace qc
