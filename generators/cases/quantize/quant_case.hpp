// The cases of the three fused quantization operations, and their data.
#pragma once

#include <optional>

#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"
#include "references/base/tensor.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {

enum class QuantOperation { kRms, kReduceRms, kFlatten };
inline constexpr EnumNames<QuantOperation, 3> kQuantOperationNames("operation", "fp8.rms_quant",
                                                                   "fp8.reduce_rms_quant",
                                                                   "fp8.flatten_quant");

/// In all of them, every group has a magnitude of its own.
enum class QuantData {
  kNormal,
  /// Some groups are zero, and so is the second row.
  kZeroGroups,
  kOutliers,
  /// Half the values become the largest code, or come just short of it.
  kMaxima,
  /// Values fall halfway between two codes.
  kTies,
  /// The same under scales that are no power of two, where the way of dividing picks the code.
  kInexactTies,
};
inline constexpr EnumNames<QuantData, 6> kQuantDataNames("kind of data", "normal", "zero-groups",
                                                         "outliers", "maxima", "ties",
                                                         "inexact-ties");

enum class InputStrides {
  kRowMajor,
  /// The first dimension is the contiguous one.
  kReversed,
  /// No dimension is contiguous.
  kSpaced,
};
inline constexpr EnumNames<InputStrides, 3> kInputStridesNames("kind of strides", "row-major",
                                                               "reversed", "spaced");

/// The rules that the operations can be asked for.
inline constexpr EnumNames<ScaleRule, 2> kScaleRuleNames("scale rule", "float32", "power-of-two");

/// e4m3fn or e4m3fnuz, by PyTorch's name. Throws InputError for any other.
DType fp8_type_named(std::string_view name);

/// The width of `groups` groups whose last has `tail` elements, or is full if that is 0.
Index width_of(const Params& params, Index group_size);

struct QuantCase {
  QuantOperation operation;
  DType dtype;
  DType fp8_type;
  ScaleRule scale_rule;
  QuantData data;
  InputStrides strides;
  Index group_size;
  Index rows;
  Index seed;
  Index width = 0;

  /// The flatten op's middle dimension.
  Index heads = 1;
  Index splits = 1;
  /// That of the inputs that are split.
  DType input_dtype = dtype;
  bool residual = false;
  /// The values are wanted unquantized too.
  bool normed = false;
  /// Of the second and third inputs. 0: there is none.
  Index width2 = 0;
  Index width3 = 0;

  /// Throws InputError if the parameters make no case.
  static QuantCase from(const Params& params);
  Index groups() const { return ceil_div(width, group_size); }
};

/// They differ, and the smallest rows are small enough for them to matter.
inline constexpr double kEpsilon = 1e-6;
inline constexpr double kEpsilon2 = 1e-5;

/// The operation's inputs, by name. A function of the case alone, which saved cases depend on.
TensorMap make_inputs(const QuantCase& quant_case);
/// Empty for row-major, which leaves the harness free to pad rows.
Shape strides_for(InputStrides kind, const Shape& shape);

}  // namespace qc
