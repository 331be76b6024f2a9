#pragma once

#include <string>
#include <vector>

#include "generators/product_space.hpp"

namespace qc {

/// A ProductSpace whose edge classes also include some combinations of values.
class CombinationSpace final : public CaseSpace {
 public:
  struct Combination {
    std::string name;
    ProductSpace::Filter holds;
  };

  CombinationSpace(ProductSpace product, std::vector<Combination> combinations)
      : product_(std::move(product)), combinations_(std::move(combinations)) {}

  Params draw() const override { return product_.draw(); }
  std::vector<Params> simpler(const Params& params) const override {
    return product_.simpler(params);
  }
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  ProductSpace product_;
  std::vector<Combination> combinations_;
};

}  // namespace qc
