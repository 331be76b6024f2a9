#pragma once

#include <string>
#include <vector>

#include "generators/space/product_space.hpp"

namespace qc {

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
