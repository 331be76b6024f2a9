#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "references/base/grid.hpp"
#include "references/base/lookup.hpp"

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
  /// An output changed after the call had returned.
  kLateWrite,
  /// The case could not have failed. That is a defect of the suite or of the numerics declared.
  kWeakCase,
};
inline constexpr EnumNames<FailureKind, 12> kFailureNames(
    "kind of failure", "wrong-values", "wrong-layout", "wrong-choice", "refused", "error", "crash",
    "hang", "out-of-bounds-write", "unwritten-output", "input-changed", "late-write", "weak-case");

/// The families of mistake. A known bug's record names its own.
enum class MistakeKind {
  kPackedLayout,
  kZeroPoint,
  kScaleEncoding,
  kScaleLayout,
  kSharding,
  kRouting,
  kActivation,
  kOverflow,
  kUninitialised,
  kRace,
  kNameMatching,
  kDispatch,
};
inline constexpr EnumNames<MistakeKind, 12> kMistakeNames(
    "kind of mistake", "packed-layout", "zero-point", "scale-encoding", "scale-layout-and-strides",
    "sharding-and-act-order", "routing", "activation-and-epilogue", "overflow-and-nan",
    "uninitialised-and-bounds", "race-and-lifetime", "name-matching", "architecture-and-dispatch");

struct Cause {
  MistakeKind kind;
  /// Such as "gate and up are swapped".
  std::string words;
};

/// Error over bound across an output, coarse enough to draw.
struct ErrorMap {
  static constexpr Index kMostCells = 64;

  struct Axis {
    std::string name;
    /// Of the output.
    Index size = 0;
    /// Elements to a cell. The last cell may have fewer.
    Index step = 1;
  };

  std::string tensor;
  Axis row;
  Axis col;
  /// The worst ratio in each cell: above 1 is wrong, and infinity stands for a NaN too.
  /// At most kMostCells each way.
  Grid<float> ratios;
};

/// What is known of a failure beyond its message.
struct Diagnosis {
  /// The pattern of the wrong elements, such as "the tokens of expert 3". Empty if they have none.
  std::string where;
  std::optional<Cause> cause;
  /// A cause was looked for, so that its absence is worth saying.
  bool searched = false;
  std::optional<ErrorMap> map;
  /// The kernel that the implementation said it chose, if it said.
  std::string kernel;
  /// The case lies outside the declaration, so a refusal would have passed.
  bool undeclared = false;
};

/// Thrown to end a case as failed. The message may have several lines.
class Failure : public std::runtime_error {
 public:
  Failure(FailureKind failure_kind, std::string failed_operation, const std::string& message,
          Diagnosis found = {})
      : std::runtime_error(message),
        kind(failure_kind),
        operation(std::move(failed_operation)),
        diagnosis(std::move(found)) {}

  FailureKind kind;
  std::string operation;
  Diagnosis diagnosis;
};

/// Thrown to skip a case, or all of a property's, for the reason given.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace qc
