#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "references/base/dtype.hpp"

namespace qc {

/// What one fp8 operation is declared to support. docs/operations/fp8.md has the meanings.
struct Fp8Support {
  std::string operation;
  std::vector<DType> dtypes;
  std::vector<DType> fp8_types;
  std::vector<std::string> scale_forms;
  std::vector<std::string> scale_rules;
  std::vector<std::string> features;
  std::vector<Index> group_sizes;
  Index size_multiple = 1;

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) != 0; }
  /// `without`, followed by `with` if the feature is declared.
  template <class T>
  std::vector<T> options(std::string_view feature, std::vector<T> without,
                         const std::vector<T>& with) const {
    if (has(feature)) without.insert(without.end(), with.begin(), with.end());
    return without;
  }
  /// The kinds of strides that inputs may have.
  std::vector<std::string> strides() const {
    return options<std::string>("any-strides", {"row-major"}, {"reversed", "spaced"});
  }
};

}  // namespace qc
