#pragma once

#include <stdexcept>
#include <string>

#include "references/formats/lookup.hpp"

namespace qc {

enum class FailureKind {
  kWrongValues,
  kWrongLayout,
  /// The implementation chose or launched something other than it should.
  kWrongChoice,
  kRefused,
  kError,
  kCrash,
  kHang,
  kOutOfBoundsWrite,
  kUnwrittenOutput,
  kInputChanged,
  /// The case could not have failed. That is a defect of the suite or of the numerics declared.
  kWeakCase,
};
inline constexpr EnumNames<FailureKind, 11> kFailureNames("kind of failure", "wrong-values",
                                                          "wrong-layout", "wrong-choice", "refused",
                                                          "error", "crash", "hang",
                                                          "out-of-bounds-write", "unwritten-output",
                                                          "input-changed", "weak-case");

/// Thrown to end a case as failed. The message may have several lines.
class Failure : public std::runtime_error {
 public:
  Failure(FailureKind failure_kind, std::string failed_operation, const std::string& message)
      : std::runtime_error(message), kind(failure_kind), operation(std::move(failed_operation)) {}

  FailureKind kind;
  std::string operation;
};

/// Thrown to skip a case, or all of a property's, for the reason given.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace qc
