#include "generators/space/product_space.hpp"

#include <algorithm>

#include <rapidcheck.h>

#include "references/base/input_error.hpp"

namespace qc {
namespace {

/// With one axis pinned, this many draws look for values of the others that are valid with it.
constexpr int kPinnedDraws = 1000;

std::string class_name(const ProductSpace::Axis& axis, const Params::Value& value) {
  return axis.name + " " + to_string(value);
}

}  // namespace

ProductSpace::Axis::Axis(std::string axis_name, const std::vector<DType>& dtypes)
    : name(std::move(axis_name)) {
  for (const DType dtype : dtypes) values.emplace_back(std::string(name_of(dtype)));
}

const Params::Value* ProductSpace::Axis::value_in(const std::string& edge_class) const {
  if (values.size() == 1 || !edge_class.starts_with(name)) return nullptr;
  const auto found = std::ranges::find(
      values, edge_class, [this](const Params::Value& value) { return class_name(*this, value); });
  return found == values.end() ? nullptr : &*found;
}

rc::Gen<Params::Value> ProductSpace::Axis::generator(const std::string& edge_class) const {
  const Params::Value* pinned = value_in(edge_class);
  return pinned == nullptr ? rc::gen::elementOf(values) : rc::gen::just(*pinned);
}

const ProductSpace::Axis* ProductSpace::axis_of(const std::string& edge_class) const {
  const auto found = std::ranges::find_if(
      axes_, [&](const Axis& axis) { return axis.value_in(edge_class) != nullptr; });
  return found == axes_.end() ? nullptr : &*found;
}

std::optional<Params> ProductSpace::try_to_draw(const std::string& edge_class) const {
  Params params;
  for (const Axis& axis : axes_) params.set(axis.name, *axis.generator(edge_class));
  return valid_(params) ? std::optional(params) : std::nullopt;
}

Params ProductSpace::draw() const {
  return first_drawn([this] { return try_to_draw({}); });
}

Params ProductSpace::draw_towards(const std::string& edge_class) const {
  for (int attempt = 0; attempt < kPinnedDraws; ++attempt) {
    if (std::optional<Params> drawn = try_to_draw(edge_class)) return *std::move(drawn);
  }
  return draw();
}

std::vector<Params> ProductSpace::simpler(const Params& params) const {
  std::vector<Params> candidates;
  for (const Axis& axis : axes_) {
    for (const Params::Value& value : axis.values) {
      if (value == params.value(axis.name)) break;
      Params candidate = params;
      if (valid_(candidate.set(axis.name, value))) candidates.push_back(std::move(candidate));
    }
  }
  return candidates;
}

std::vector<std::string> ProductSpace::edge_classes() const {
  std::vector<std::string> classes;
  for (const Axis& axis : axes_) {
    if (axis.values.size() == 1) continue;
    for (const Params::Value& value : axis.values) classes.push_back(class_name(axis, value));
  }
  return classes;
}

std::vector<std::string> ProductSpace::classify(const Params& params) const {
  std::vector<std::string> classes;
  for (const Axis& axis : axes_) {
    if (axis.values.size() > 1) classes.push_back(class_name(axis, params.value(axis.name)));
  }
  return classes;
}

std::vector<Index> rounded_up(std::vector<Index> sizes, Index multiple) {
  for (Index& size : sizes) size = ceil_div(size, multiple) * multiple;
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
}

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

Params UnionSpace::draw_towards(const std::string& edge_class) const {
  const auto axis_in = [&](const Part& part) { return part.space.axis_of(edge_class); };
  if (std::ranges::none_of(parts_, axis_in)) return draw();
  // A part is as likely as its share of the cases that are in the class.
  while (true) {
    const Part& part = parts_[choose_between(0, std::ssize(parts_) - 1)];
    const ProductSpace::Axis* axis = axis_in(part);
    if (axis != nullptr && one_time_in(std::ssize(axis->values)))
      return part.space.draw_towards(edge_class);
  }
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
