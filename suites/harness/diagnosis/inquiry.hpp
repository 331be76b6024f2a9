#pragma once

#include <functional>
#include <optional>

#include "suites/harness/trial.hpp"

namespace qc {

/// The search for why one output is wrong.
class Inquiry {
 public:
  explicit Inquiry(const Grid<double>& actual) : actual_(actual) {}

  /// Names `cause` if none is named yet and `outcome`, the reference with that mistake made,
  /// reproduces the output.
  void suspect(const Cause& cause, const std::function<Estimates()>& outcome);

  const std::optional<Cause>& cause() const { return cause_; }

 private:
  const Grid<double>& actual_;
  std::optional<Cause> cause_;
};

/// For an output that does not match `expected`.
Diagnosis diagnose(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                   const Suspects& suspects);

}  // namespace qc
