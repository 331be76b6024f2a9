#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "generators/cases/moe/data.hpp"
#include "generators/model/exclude_shapes.hpp"

namespace qc {

/// The true weights of a module, one layer for each shard.
using ModuleWeights = std::vector<Linear>;

/// A case's modules, and what was decided about them.
class GeneratedModel {
 public:
  /// Changes the tensors before they are written.
  using Edit = std::function<void(TensorMap&)>;

  explicit GeneratedModel(ModelCase model_case);

  const ModelCase& model_case() const { return case_; }
  const std::vector<ModelModule>& modules() const { return modules_; }
  const Exclusion& exclusion() const { return exclusion_; }

  /// Writes the checkpoint, and gives the weights of the wanted modules by name. All the others
  /// repeat one matrix of each size, so a deep model costs little more than a shallow one.
  std::map<std::string, ModuleWeights> write(const std::filesystem::path& directory,
                                             const std::function<bool(const ModelModule&)>& wanted,
                                             const Edit& edit = {}) const;

  /// Tokens for a module, as wide as all its ranks' inputs. Only experts get a routing.
  RoutedTokens tokens_for(const ModelModule& module) const;
  /// For a module of kind `experts`.
  std::vector<Expert> experts_of(const ModuleWeights& weights) const;

 private:
  ModelCase case_;
  std::vector<ModelModule> modules_;
  Exclusion exclusion_;
};

}  // namespace qc
