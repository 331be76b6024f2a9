#include "generators/space/product_space.hpp"

#include <algorithm>

namespace qc {
namespace {

std::string class_name(const ProductSpace::Axis& axis, const Params::Value& value) {
  return axis.name + " " + to_string(value);
}

}  // namespace

ProductSpace::Axis::Axis(std::string axis_name, const std::vector<DType>& dtypes)
    : name(std::move(axis_name)) {
  for (const DType dtype : dtypes) values.emplace_back(std::string(name_of(dtype)));
}

Params ProductSpace::draw() const {
  return first_drawn([&]() -> std::optional<Params> {
    Params params;
    for (const Axis& axis : axes_) params.set(axis.name, choose_from(axis.values));
    return valid_(params) ? std::optional(params) : std::nullopt;
  });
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

}  // namespace qc
