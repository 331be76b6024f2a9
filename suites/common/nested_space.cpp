#include "suites/common/nested_space.hpp"

#include <algorithm>

#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

/// A target that this many of its property's cases miss gets one that does not fit.
constexpr int kDrawsToFit = 200;

}  // namespace

void NestedSpace::add(Target target, const Declaration& declaration) try {
  target.labels.set("property", target.property);
  const auto same = std::ranges::find(targets_, target.property,
                                      [](const Part& part) { return part.target.property; });
  const std::shared_ptr<const CaseSpace> space =
      same != targets_.end() ? same->space : property_named(target.property).space({declaration});
  targets_.push_back({std::move(target), space});
} catch (const Skip&) {
  return;
}

Params NestedSpace::draw_towards(const std::string& edge_class) const {
  const auto& [target, space] =
      *std::ranges::find(targets_, edge_class, [](const Part& part) { return part.target.name; });
  Params params = space->draw();
  for (int draw = 1; draw < kDrawsToFit && !target.fits(params); ++draw) params = space->draw();
  return params.set_all(target.changes).set_all(target.labels);
}

std::vector<Params> NestedSpace::simpler(const Params& params) const {
  const auto& [target, space] = part_of(params);
  std::vector<Params> candidates;
  for (Params& candidate : space->simpler(params)) {
    if (target.fits(candidate)) candidates.push_back(candidate.set_all(target.labels));
  }
  return candidates;
}

std::vector<std::string> NestedSpace::edge_classes() const {
  std::vector<std::string> names(targets_.size());
  std::ranges::transform(targets_, names.begin(),
                         [](const Part& part) { return part.target.name; });
  return names;
}

std::vector<std::string> NestedSpace::classify(const Params& params) const {
  std::vector<std::string> names;
  for (const Part& part : targets_) {
    if (params.includes(part.target.labels)) names.push_back(part.target.name);
  }
  return names;
}

const NestedSpace::Part& NestedSpace::part_of(const Params& params) const {
  for (const Part& part : targets_) {
    if (params.includes(part.target.labels)) return part;
  }
  throw InputError("no such case is generated: " + to_string(params));
}

void check_nested(const Params& params, Trial& trial) {
  const Property& inner = property_named(params.text("property"));
  if (inner.nests) throw InputError("such a case cannot hold another");
  inner.check(params, trial);
}

}  // namespace qc
