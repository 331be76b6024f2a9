#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "generators/model/model.hpp"
#include "suites/harness/trial.hpp"

namespace qc {

/// A generated model on disk, and the questions that an implementation is asked about it.
class ModelUnderTest {
 public:
  using Picker = std::function<bool(const ModelModule&)>;

  /// `to_run` picks the modules that check_outputs() runs.
  ModelUnderTest(Trial& trial, const GeneratedModel& model, const Picker& to_run = {});

  /// Asks loading.resolve about every module.
  Reply resolve() const;
  /// Each module is said to be quantized if and only if it was stored so.
  void check_choices(const Reply& reply) const;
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

/// Picks the experts of the case's layer.
ModelUnderTest::Picker experts_of_layer(const ModelCase& model_case);

}  // namespace qc
