#pragma once

#include <string>
#include <vector>

#include "generators/product_space.hpp"

namespace qc {

/// Product spaces side by side, with edge classes that take more than one parameter. A case shrinks
/// within its part.
class UnionSpace final : public CaseSpace {
 public:
  /// `fixed` tells the part's cases from those of the others. `valid` sees it too.
  void add_part(const Params& fixed, std::vector<ProductSpace::Axis> axes,
                ProductSpace::Filter valid);
  /// A class of the part added last, which some of its cases must be in. A run meets these first.
  void add_edge(const std::string& name, ProductSpace::Filter holds);
  bool empty() const { return parts_.empty(); }

  Params draw() const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  struct Edge {
    std::string name;
    ProductSpace::Filter holds;
  };
  struct Part {
    Params fixed;
    ProductSpace space;
    std::vector<Edge> edges;
  };
  const Part& part_of(const Params& params) const;

  std::vector<Part> parts_;
};

/// For an axis: ascending sizes, each raised to a multiple, without repeats.
std::vector<Index> rounded_up(std::vector<Index> sizes, Index multiple);

}  // namespace qc
