#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/model/model.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// A generated model on disk, and the questions that an implementation is asked about it.
class ModelUnderTest {
 public:
  using Picker = std::function<bool(const ModelModule&)>;

  /// `to_run` picks the modules that check_outputs() runs.
  ModelUnderTest(Trial& trial, const GeneratedModel& model, const Picker& to_run = {},
                 const GeneratedModel::Edit& edit = {});

  const std::filesystem::path& directory() const { return directory_; }

  /// Asks loading.resolve about every module.
  Reply resolve(Index ep = 1) const;
  /// Each module is said to be quantized if and only if it was stored so.
  void check_choices(const Reply& reply) const;
  /// If the implementation declares that it fuses this family's shared expert: it does so if and
  /// only if all the experts of the model's own layers are quantized.
  void check_shared_experts(const Reply& reply) const;
  /// Loads each picked module on every rank, and holds its output against the reference.
  void check_outputs() const;

 private:
  Handle load(const ModelModule& module, Index rank) const;
  void check_linear(const ModelModule& module) const;
  void check_experts(const ModelModule& module) const;

  Trial& trial_;
  const GeneratedModel& model_;
  std::filesystem::path directory_;
  std::map<std::string, ModuleWeights> weights_;
};

/// The ways to stop at a checkpoint that cannot work.
Stops stops_before_inference(bool required);

/// Picks the experts of the case's layer.
ModelUnderTest::Picker experts_of_layer(const ModelCase& model_case);

}  // namespace qc
