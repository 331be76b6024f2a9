// How a linear layer is quantized: its weights, and perhaps its activations.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "references/base/grid.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// The layout of a matrix that is stored as it is, in the model's float type.
inline constexpr std::string_view kFloatLayout = "float";

/// The number type of a code. kUnknown stands for any that a config names and no reference has.
enum class Element { kFloat, kInteger, kE4m3, kE4m3Fnuz, kE3m2, kE2m3, kE2m1, kNf4, kUnknown };
inline constexpr EnumNames<Element, 8> kElementNames("type of codes", "float", "integer",
                                                     "float8_e4m3fn", "float8_e4m3fnuz",
                                                     "float6_e3m2", "float6_e2m3", "float4_e2m1",
                                                     "nf4");

/// The number type of a scale. An E4M3 scale has a second, float one for the whole tensor.
enum class ScaleType { kFloat, kE8m0, kE4m3 };

/// A matrix as codes times scales. Its rows are a layer's outputs, or for activations its tokens.
struct Quantization {
  Element element = Element::kFloat;
  Index bits = 16;
  /// Columns that share a scale. 0: the whole row.
  Index group_size = 0;
  /// Rows that share a scale. 0: all of them.
  Index block_rows = 1;
  /// Every zero point is the middle code, or the codes are floats.
  bool symmetric = true;
  ScaleType scale = ScaleType::kFloat;

  /// The scales across a matrix, and down it.
  Index groups_in(Index cols) const { return group_size == 0 ? 1 : ceil_div(cols, group_size); }
  Index blocks_in(Index rows) const { return block_rows == 0 ? 1 : ceil_div(rows, block_rows); }
  constexpr bool by_tensor() const { return block_rows == 0; }
  bool operator==(const Quantization&) const = default;
};

constexpr Quantization integers(Index bits, Index group_size, bool symmetric = true) {
  return {Element::kInteger, bits, group_size, 1, symmetric};
}
constexpr Quantization fp8_blocks(Index block_rows, Index group_size) {
  return {Element::kE4m3, 8, group_size, block_rows};
}
inline constexpr Quantization kFp8ByTensor = fp8_blocks(0, 0);
inline constexpr Quantization kFp8ByRow = fp8_blocks(1, 0);
inline constexpr Quantization kMxFp8{Element::kE4m3, 8, 32, 1, true, ScaleType::kE8m0};
inline constexpr Quantization kMxFp6E3m2{Element::kE3m2, 6, 32, 1, true, ScaleType::kE8m0};
inline constexpr Quantization kMxFp6E2m3{Element::kE2m3, 6, 32, 1, true, ScaleType::kE8m0};
inline constexpr Quantization kMxFp4{Element::kE2m1, 4, 32, 1, true, ScaleType::kE8m0};
inline constexpr Quantization kNvFp4{Element::kE2m1, 4, 16, 1, true, ScaleType::kE4m3};
constexpr Quantization nf4_blocks(Index group_size) {
  return {Element::kNf4, 4, group_size};
}

/// activation_formats.hpp names them.
struct ActivationQuantization : Quantization {
  /// The checkpoint stores an InputScale. Every other scale is computed at run time.
  bool is_static = false;

  bool operator==(const ActivationQuantization&) const = default;
};

/// What calibration found for static activations: a value is scale * (code - zero_point). Over E4M3
/// scales it is the second, float one.
struct InputScale {
  double scale = 1;
  double zero_point = 0;

  bool operator==(const InputScale&) const = default;
};

/// The dynamic quantization that engines pair with these weights: the same codes and groups, with
/// scales for each token, or for the tensor where FP8 weights have only one.
constexpr ActivationQuantization usual_activations(Quantization weights) {
  if (!weights.by_tensor() || weights.element == Element::kInteger) weights.block_rows = 1;
  return {weights};
}

/// The same codes, under one stored scale.
constexpr ActivationQuantization static_activations(const Quantization& weights) {
  return {{weights.element, weights.bits, 0, 0}, true};
}

struct Scheme {
  std::string layout{kFloatLayout};
  Quantization weights;
  /// A stored map assigns columns to groups.
  bool act_order = false;
  /// Absent if they stay float. A decoder gives what the config asks for. A case has what the
  /// implementation is held to, which for a weight-only one is nothing.
  std::optional<ActivationQuantization> activations;

  bool quantized() const { return layout != kFloatLayout; }
  bool has_static_activations() const { return activations && activations->is_static; }
  Scheme weight_only() const { return {layout, weights, act_order}; }
  bool operator==(const Scheme&) const = default;
};

}  // namespace qc
