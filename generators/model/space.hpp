#pragma once

#include <memory>
#include <string>
#include <vector>

#include "generators/model/exclude_shapes.hpp"
#include "generators/space/case_space.hpp"

namespace qc {

/// Deep enough to have layer 11 beside layer 1.
inline constexpr Index kNearMissLayers = 12;

/// A layout in one exclude shape, loaded in one way.
struct ModelCombination {
  /// Of that layout, the plainest first.
  std::vector<Scheme> schemes;
  const ExcludeShape* exclude;
  LoadRequest request;
};

struct ModelChoices {
  std::vector<ModelCombination> combinations;
  std::vector<std::string> families;
  std::vector<DType> dtypes;
  std::vector<Index> tp{1};
  bool needs_experts = false;
  /// Modules will be run: models are shallow, and the layer run is a float one or its neighbour.
  bool runs_modules = false;
  /// Each pair of layout and shape is an edge class. Otherwise each pair of method and shape is.
  bool every_pair = true;
};

/// Null if no model fits the choices.
std::unique_ptr<CaseSpace> model_cases(ModelChoices choices);

}  // namespace qc
