// A case of the `quantize` operations, whose format is data.
#pragma once

#include <string>

#include "generators/space/fields.hpp"
#include "references/base/tensor.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

enum class QuantizerKind { kActivations, kRmsNorm, kSiluMul, kWeights };
inline constexpr EnumNames<QuantizerKind, 4> kQuantizerNames("operation", "quantize.activations",
                                                             "quantize.rms_norm",
                                                             "quantize.silu_mul",
                                                             "quantize.weights");

/// In all of them, each group has a magnitude of its own.
enum class QuantizerData {
  /// The last value of all is the largest.
  kNormal,
  // In the next four the first row stays normal, so that the case has something to show.
  kZeros,
  /// From float16's least normal numbers down to the least numbers of the input's type.
  kSubnormals,
  kConstant,
  kOneSign,
  kOutliers,
  /// Up to half of float16's largest number.
  kLarge,
  /// Values fall halfway between two codes, under a scale that is a power of two.
  kTies,
  /// Each group's amax lies on or beside a point where some rule doubles the scale.
  kScaleSteps,
};
inline constexpr EnumNames<QuantizerData, 9> kQuantizerDataNames("kind of data", "normal", "zeros",
                                                                 "subnormals", "constant",
                                                                 "one-sign", "outliers", "large",
                                                                 "ties", "scale-steps");

enum class Packing { kNone, kLowFirst, kHighFirst };
inline constexpr EnumNames<Packing, 3> kPackingNames("packing", "none", "low-first", "high-first");

enum class ScaleForm { kRowMajor, kColumnMajor, kSwizzled, kShuffled };
inline constexpr EnumNames<ScaleForm, 4> kScaleFormNames("form of scales", "row-major",
                                                         "column-major", "swizzled", "shuffled");

/// Whether scales are single bytes: E8M0 in the MX formats, and E4M3 in NVFP4.
bool has_byte_scales(const Quantization& format);
bool form_suits(ScaleForm form, const Quantization& format);

struct QuantizerCase {
  QuantizerKind operation = QuantizerKind::kActivations;
  std::string format;
  Index m = 1;
  Index n = 1;
  DType dtype = DType::kF16;
  QuantizerData data = QuantizerData::kNormal;
  Packing packing = Packing::kNone;
  ScaleForm scale_form = ScaleForm::kRowMajor;
  bool residual = false;
  Index seed = 0;

  void fields(Fields& fields);
  /// Throws InputError if the parameters make no case.
  static QuantizerCase from(const Params& params);

  /// Throws InputError for a format that the operation does not have.
  ActivationQuantization quantization() const;
  bool weights() const { return operation == QuantizerKind::kWeights; }
  bool fused() const { return operation != QuantizerKind::kActivations && !weights(); }
  bool operator==(const QuantizerCase&) const = default;
};

/// The names of the formats that an operation can be asked for.
std::vector<std::string> formats_of(QuantizerKind operation);

}  // namespace qc
