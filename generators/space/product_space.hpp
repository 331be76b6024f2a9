#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generators/space/case_space.hpp"

namespace rc {
template <class T>
class Gen;
}  // namespace rc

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

    /// The value that an edge class stands for, if the class is one of this axis's.
    const Params::Value* value_in(const std::string& edge_class) const;
    /// Gives only that value if there is one, and otherwise any.
    rc::Gen<Params::Value> generator(const std::string& edge_class) const;

    std::string name;
    std::vector<Params::Value> values;
  };
  using Filter = std::function<bool(const Params&)>;

  /// Every value must be part of some combination that `valid` accepts.
  explicit ProductSpace(
      std::vector<Axis> axes, Filter valid = [](const Params&) { return true; })
      : axes_(std::move(axes)), valid_(std::move(valid)) {}

  Params draw() const override;
  Params draw_towards(const std::string& edge_class) const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;
  /// The axis that has an edge class, or null.
  const Axis* axis_of(const std::string& edge_class) const;

 private:
  std::optional<Params> try_to_draw(const std::string& edge_class) const;

  std::vector<Axis> axes_;
  Filter valid_;
};

/// For an axis: ascending sizes, each raised to a multiple, without repeats.
std::vector<Index> rounded_up(std::vector<Index> sizes, Index multiple);

/// Product spaces side by side, with edge classes that take more than one parameter. A case shrinks
/// within its part.
class UnionSpace final : public CaseSpace {
 public:
  struct Edge {
    std::string name;
    ProductSpace::Filter holds;
  };

  UnionSpace() = default;
  /// With a single part.
  UnionSpace(ProductSpace space, std::vector<Edge> edges)
      : parts_{{{}, std::move(space), std::move(edges)}} {}

  /// `fixed` tells the part's cases from those of the others. `valid` sees it too.
  void add_part(
      const Params& fixed, std::vector<ProductSpace::Axis> axes,
      ProductSpace::Filter valid = [](const Params&) { return true; });
  /// A class of the part added last, which some of its cases must be in. A run meets these first.
  void add_edge(const std::string& name, ProductSpace::Filter holds);
  bool empty() const { return parts_.empty(); }

  Params draw() const override;
  Params draw_towards(const std::string& edge_class) const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  struct Part {
    Params fixed;
    ProductSpace space;
    std::vector<Edge> edges;
  };
  const Part& part_of(const Params& params) const;

  std::vector<Part> parts_;
};

}  // namespace qc
