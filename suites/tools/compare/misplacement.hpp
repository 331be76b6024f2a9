// Finds the right values in the wrong places. It goes by signs, which no positive scale changes, so
// it works where a value has taken on its neighbour's scale, and in a smoothed model.
#pragma once

#include <optional>

#include "suites/tools/compare/diagnosis.hpp"

namespace qc::compare {

/// From the sum of the products of `count` pairs of signs: the share that are alike less the share
/// that are not. It is 0 unless there are enough to rule out chance.
double sign_agreement(double sum, double count);
/// What the same weights reach after any quantization, and unrelated ones never.
inline constexpr double kSameSigns = 0.45;

/// The tables are the same rows of both. With `is_corner`, they are the first of a square matrix.
std::optional<Damage> misplacement_of(const Table& stored, const Table& original,
                                      const Precision& precision, bool is_corner);

}  // namespace qc::compare
