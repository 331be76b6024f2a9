#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generators/space/case_space.hpp"

namespace qc {

/// How the cases of a space are given other sizes.
struct Resizing {
  /// An edge class, and the ways to change a case so that it is in it.
  struct Target {
    std::string name;
    std::vector<Params> changes;
  };

  std::vector<Target> targets;
  /// What sizes shrink to.
  Params least;
  /// Only cases with these parameters are resized, if there are any.
  Params preferred;
  /// See CaseSpace.
  std::vector<std::string> substitutions;
  /// The cases of each round through the targets have one seed.
  bool shares_seeds = false;
};

/// Cases of another space, with some of their parameters replaced.
class ResizedSpace final : public CaseSpace {
 public:
  using Filter = std::function<bool(const Params&)>;

  /// A target has only cases that `fits` accepts, if it has any of those.
  ResizedSpace(const CaseSpace& base, const Resizing& resizing, Filter fits);

  Params draw() const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;
  std::vector<std::string> substitutions() const override { return resizing_.substitutions; }
  Index cases_per_seed() const override { return resizing_.shares_seeds ? std::ssize(cases_) : 1; }

 private:
  Resizing resizing_;
  Filter fits_;
  /// For each target.
  std::vector<std::vector<Params>> cases_;
};

}  // namespace qc
