#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generators/cases/linear/support.hpp"
#include "generators/model/model.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// Throws Skip unless a dense layer is offered, in either form.
LinearSupport linear_support(const Declaration& declaration);

/// A dense module, and its true weights.
struct LinearSource {
  /// With the activations that the implementation is asked for.
  Scheme scheme;
  InputScale input_scale;
  ModuleKind kind = ModuleKind::kColumn;
  /// With float inputs.
  ModuleWeights weights;
  /// The weights and the tokens are those of an exact case.
  bool exact = false;

  /// What `linear.apply` gets. If there are none, `linear.load` gets the rest.
  TensorMap tensors;
  std::filesystem::path checkpoint;
  std::string module;
  /// The full names of the stored matrices, in the order of `weights`.
  Words shards;
};

/// Writes a checkpoint into a folder of the trial's, if the case has one.
LinearSource make_source(Trial& trial, const LinearCase& layer);

/// One rank's share of a module in the implementation.
class LinearUnderTest {
 public:
  struct Checked {
    Grid<double> actual;
    Estimates expected;
  };

  /// `source` must outlive this.
  LinearUnderTest(Trial& trial, const LinearSource& source, Index rank = 0, Index ranks = 1);

  /// `tokens` are as wide as all ranks' inputs together.
  Grid<double> forward(const Tensor& tokens) const;
  /// Holds forward() against the reference, with the activations that the call says it used. Where
  /// that is too dear for all tokens, it is done for a sample, and the result has only those.
  Checked check(const Tensor& tokens) const;
  Labels labels(const std::string& output = "output") const;

 private:
  Trial& trial_;
  const LinearSource& source_;
  Index rank_;
  Index ranks_;
  /// Without the tokens.
  Call call_;
};

/// Checks each batch on each rank.
void check_on_ranks(Trial& trial, const LinearSource& source, Index ranks,
                    const std::vector<Tensor>& batches);

/// The check of a generated case: each of its batches, on each of its ranks.
void linear_matches_reference(const Params& params, Trial& trial);

/// For a check that allows no refusal. Throws Skip for a case outside the declaration.
LinearCase declared_case(const Params& params, const Declaration& declaration);

}  // namespace qc
