#pragma once

#include <vector>

#include "suites/tools/compare/catalog.hpp"
#include "suites/tools/compare/measurement.hpp"

namespace qc::compare {

/// A stored matrix, held against what it should be. docs/compare.md gives the limits.
struct Fit {
  /// Reads both. Each expected value may be off by the share `doubt`.
  Fit(const Parameter& parameter, Matrix expected, float doubt = 0);

  bool holds() const;
  /// The error, in units of what rounding to nearest would leave.
  double ratio() const;
  /// How far the gain of the whole matrix may be from 1.
  double gain_tolerance() const;

  const Parameter* stored;
  Matrix target;
  Measurement measured;
  /// The whole is too far off, too large or small, or shifted.
  bool strays = false;
  std::vector<Index> bad_rows;
  std::vector<Index> bad_cols;
  /// Scattered inputs that are all zero, which is how GPTQ leaves those that calibration never
  /// used. The target has them zero too.
  Index dead_inputs = 0;

 private:
  void judge(float doubt);
};

/// How far the gain of one row or column may be from 1.
inline constexpr float kLineGain = 0.2F;

}  // namespace qc::compare
