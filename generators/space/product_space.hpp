#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generators/space/case_space.hpp"

namespace qc {

/// Every combination of some values: the space for a property with a few independent parameters.
/// Each value is an edge class, and a case shrinks toward the first value of each axis.
class ProductSpace final : public CaseSpace {
 public:
  struct Axis {
    template <class T>
    Axis(std::string axis_name, const std::vector<T>& options)
        : name(std::move(axis_name)), values(options.begin(), options.end()) {}
    Axis(std::string axis_name, const std::vector<DType>& dtypes);

    std::string name;
    std::vector<Params::Value> values;
  };
  using Filter = std::function<bool(const Params&)>;

  /// Every value must be part of some combination that `valid` accepts.
  explicit ProductSpace(
      std::vector<Axis> axes, Filter valid = [](const Params&) { return true; })
      : axes_(std::move(axes)), valid_(std::move(valid)) {}

  Params draw() const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  std::vector<Axis> axes_;
  Filter valid_;
};

/// For an axis: ascending sizes, each raised to a multiple, without repeats.
std::vector<Index> rounded_up(std::vector<Index> sizes, Index multiple);

}  // namespace qc
