// What a pass over a tensor keeps of it: enough to judge it, in a size that does not depend on it.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc::audit {

/// The values of some kind, among those seen.
struct Occurrences {
  Index count = 0;
  /// The position of the first.
  Index first = 0;
};

struct Tally {
  /// Takes the next values, of which there are some, and tells whether they are all zero. Integers
  /// of any width are taken as bytes, since most are packed codes.
  bool add(DType dtype, std::span<const std::byte> bytes);

  bool all_zero() const { return count > 0 && greatest == 0; }
  bool all_alike() const { return count > 0 && least == greatest; }

  Index count = 0;
  /// Magnitudes. NaN counts as infinite, and E8M0's lowest code, which writers give to a group of
  /// zeros, as zero. For integers they tell only whether all bytes are alike, and then which.
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;
  /// Minus zero is not.
  bool has_negatives = false;
  Occurrences nans;
  Occurrences infinities;
  Occurrences minus_infinities;
};

/// The longest stretch of a tensor's bytes that stands for zeros, in whole pieces as they are read.
struct ZeroRun {
  void add(Index bytes, bool all_zero);

  Index longest = 0;
  Index current = 0;
};

/// A tensor that has been read.
struct TalliedTensor {
  using Test = std::function<bool(const Tally&)>;

  bool any(const Test& test) const;
  /// " in experts 3 and 7", for those that pass the test. Empty unless the tensor is stacked.
  std::string in_experts(const Test& test) const;
  /// Of all experts.
  double greatest() const;

  /// As a message calls it, such as "weight_scale".
  std::string name;
  /// Of the things that a position counts.
  Shape shape;
  /// Its first dimension is the experts.
  bool stacked = false;
  /// One for each expert, or one in all.
  std::vector<Tally> tallies;
  /// The tallied values that make one of those things, such as the two floats of a block.
  Index values_per_position = 1;
  ZeroRun zero_run;
};

/// A file may claim any number of experts. With more than this, a tensor is read as a whole.
inline constexpr Index kMostExperts = 1 << 14;

}  // namespace qc::audit
