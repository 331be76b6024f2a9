#include "generators/space/union_space.hpp"

#include <algorithm>

#include "references/base/input_error.hpp"

namespace qc {

void UnionSpace::add_part(const Params& fixed, std::vector<ProductSpace::Axis> axes,
                          ProductSpace::Filter valid) {
  for (auto at = axes.begin(); const auto& [name, value] : fixed.entries())
    at = axes.emplace(at, name, std::vector{value}) + 1;
  parts_.push_back({fixed, ProductSpace(std::move(axes), std::move(valid))});
}

void UnionSpace::add_edge(const std::string& name, ProductSpace::Filter holds) {
  parts_.back().edges.push_back({name, std::move(holds)});
}

Params UnionSpace::draw() const {
  return parts_[choose_between(0, std::ssize(parts_) - 1)].space.draw();
}

std::vector<Params> UnionSpace::simpler(const Params& params) const {
  return part_of(params).space.simpler(params);
}

std::vector<std::string> UnionSpace::edge_classes() const {
  std::vector<std::string> classes;
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(classes, name) == 0) classes.push_back(name);
  };
  for (const Part& part : parts_) std::ranges::for_each(part.edges, add, &Edge::name);
  for (const Part& part : parts_) std::ranges::for_each(part.space.edge_classes(), add);
  return classes;
}

std::vector<std::string> UnionSpace::classify(const Params& params) const {
  const Part& part = part_of(params);
  std::vector<std::string> classes = part.space.classify(params);
  for (const auto& [name, holds] : part.edges) {
    if (holds(params)) classes.push_back(name);
  }
  return classes;
}

const UnionSpace::Part& UnionSpace::part_of(const Params& params) const {
  for (const Part& part : parts_) {
    if (params.includes(part.fixed)) return part;
  }
  throw InputError("no such case is generated: " + to_string(params));
}

}  // namespace qc
