#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "generators/cases/moe/batch.hpp"
#include "suites/common/layer_support.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// A layer as it is stored, and its true weights.
struct LayerSource {
  std::filesystem::path checkpoint;
  Index layer;
  /// Such as "model.layers.0.mlp".
  std::string block;
  /// With float inputs.
  std::vector<Expert> experts;
  /// With the activations that the implementation is asked for.
  Scheme scheme;
  StaticScales input_scales;
  /// What moe.experts gets. If there are any, there is no checkpoint.
  TensorMap tensors;
  /// The weights and the tokens are those of an exact case.
  bool exact = false;
};

/// Sets the attributes that name an activation. Plain SiLU has none.
void set_activation(Call& call, const Activation& activation);

/// Loads and processes one rank's share of a layer.
Handle load_rank(Trial& trial, const LayerSource& source, Parallelism parallelism,
                 const Shard& shard);

/// Adds the batch to each rank's call, runs them one after another, and sums their outputs exactly.
Grid<double> sum_over_ranks(Trial& trial, const std::vector<Call>& ranks, const Batch& batch,
                            const std::string& input_name = "hidden_states");

/// A layer in the implementation: on every rank by moe.load, or handed whole to moe.experts.
class LayerUnderTest {
 public:
  LayerUnderTest(Trial& trial, const LayerSource& source, Parallelism parallelism);

  Grid<double> forward(const Batch& batch) const;
  Grid<double> forward(const RoutedTokens& tokens) const { return forward(batch_of(tokens)); }
  /// One call for each rank, in the order of shards_of(), without the tokens.
  const std::vector<Call>& ranks() const { return calls_; }
  /// What forward() should give, with the activations that its last call said it used.
  Estimates expected(const RoutedTokens& tokens) const;
  /// Holds forward() against expected().
  void check(const RoutedTokens& tokens) const { check(tokens, batch_of(tokens)); }
  /// The same, where the tokens are sent in another spelling.
  void check(const RoutedTokens& tokens, const Batch& sent) const;
  /// The same for any number of tokens: where their reference is too dear, for a sample of them.
  void check_sample(const RoutedTokens& tokens, Index seed) const;
  /// For a wrong output of forward(). See layer_hypotheses().
  Hypotheses hypotheses(const RoutedTokens& tokens, const Tensor* sent_weights = nullptr) const;

 private:
  void follow_facts() const;
  Estimates reference(const std::vector<Expert>& experts, const RoutedTokens& tokens) const;

  Trial& trial_;
  const LayerSource& source_;
  Parallelism parallelism_;
  std::string family_;
  /// These follow the facts that the implementation last gave. The experts are the source's.
  mutable Numerics numerics_;
  mutable std::vector<Expert> experts_;
  std::vector<Call> calls_;
};

inline const Labels kMoeOutput{"output", "token", "channel"};

}  // namespace qc
