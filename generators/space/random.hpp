#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/tensor.hpp"

namespace qc {

/// The source of a case's data. Its numbers are the same on every machine and in every release,
/// which the standard library's distributions do not promise and saved cases need.
class Random {
 public:
  explicit Random(Index seed) : state_(seed) {}

  /// An independent stream, so that drawing more from one part of a case leaves the rest alone.
  Random fork(std::string_view label, Index number = 0) const;

  std::uint64_t bits();
  /// In [0, count).
  Index below(Index count) { return static_cast<Index>(((bits() >> 32) * count) >> 32); }
  /// In [low, high).
  double uniform(double low, double high);
  /// Bell-shaped, with mean 0 and variance 1.
  double normal();
  /// 0 to count - 1, shuffled.
  std::vector<Index> permutation(Index count);
  Tensor normal_tensor(DType dtype, const Shape& shape, double deviation = 1);

 private:
  std::uint64_t state_;
};

/// Sixteen hexadecimal digits that tell one text from another, the same on every machine.
std::string digest_of(std::string_view text);

}  // namespace qc
