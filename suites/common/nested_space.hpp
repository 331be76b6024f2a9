#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// Cases of other properties, each with the parameter "property" and labels that say what is to be
/// done to it. Each target is an edge class, and a case shrinks as its own property's do.
class NestedSpace final : public CaseSpace {
 public:
  struct Target {
    std::string name;
    std::string property;
    /// They tell the target's cases from all others.
    Params labels;
    /// Set in a case that is drawn, and free to shrink.
    Params changes;
    /// A case is drawn until this holds, for a while.
    std::function<bool(const Params&)> fits = [](const Params&) { return true; };
  };

  /// Leaves out a property that the implementation gives nothing to check.
  void add(Target target, const Declaration& declaration);
  bool empty() const { return targets_.empty(); }

  Params draw() const override { return draw_towards(choose_from(edge_classes())); }
  Params draw_towards(const std::string& edge_class) const override;
  std::vector<Params> simpler(const Params& params) const override;
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;

 private:
  struct Part {
    Target target;
    std::shared_ptr<const CaseSpace> space;
  };
  const Part& part_of(const Params& params) const;

  std::vector<Part> targets_;
};

/// Runs the check of the property that such a case names.
void check_nested(const Params& params, Trial& trial);

}  // namespace qc
