#pragma once

#include <span>
#include <string_view>

#include "references/bounds/estimate.hpp"

namespace qc {

/// Where an implementation may lose precision. Every flag permits; none requires.
/// "Rounds" means to the activations' type. Products are summed in float32.
struct Numerics {
  std::string_view id;
  std::string_view summary;

  /// The first GEMM's output and the activation's output.
  bool rounds_intermediates = false;
  /// Each dequantized weight.
  bool rounds_weights = false;
  /// Also SiLU, each expert's output, each router weight and each step of the top-k sum.
  bool rounds_every_step = false;
  /// Slices of a dot product are rounded, then added to a rounded total in any order.
  bool splits_k = false;
  /// Integer codes are multiplied with a large constant added, which is subtracted afterwards.
  bool offset_form = false;
  bool fast_exp = false;
  bool truncating_accumulator = false;
  bool truncating_stores = false;
  /// A zero point times its scale is rounded, and added to each scaled code.
  bool rounds_zero_points = false;
  /// A quantizer of activations rounds its scale, and each quotient before that becomes a code.
  bool rounds_scales = false;
  /// A sum of inputs times codes is rounded, and only then multiplied by the row's scale.
  bool rounds_before_scale = false;
  /// A code's value and its scale are each rounded, and so is every product with an input.
  bool rounds_products = false;
  /// Products of two FP8 codes are summed with 13 fraction bits, and that sum is moved to float32
  /// after every 128. If the second is set too, it is moved only where a scale changes.
  bool narrow_fp8_sums = false;
  bool keeps_narrow_sums = false;

  /// The products in one such sum of the GEMM at hand, or 0. See with_fp8_operands().
  Index narrow_sum_width = 0;
  /// The width of a slice under `splits_k`.
  Index k_slice = 256;

  /// For a GEMM of FP8 codes in which `group_size` inputs share their scales.
  Numerics with_fp8_operands(Index group_size) const;
  Rounding store(DType dtype) const { return Rounding(dtype, truncating_stores); }
  Rounding accumulator() const { return Rounding(DType::kF32, truncating_accumulator); }
  /// How the slices of a dot product are rounded as they are added.
  Rounding partial_sum(DType dtype) const { return splits_k ? store(dtype) : accumulator(); }
};

/// From the tightest to the loosest. Each permits all that the ones before it do.
std::span<const Numerics> numerics_presets();

/// What only some kernels do. Each is named beside a preset, and no preset includes it.
std::span<const Numerics> numerics_additions();

/// All that these presets and additions permit. Spaces part the words, and additions alone add to
/// the default preset. Throws InputError for an unknown word.
Numerics numerics_named(std::string_view words);

inline constexpr std::string_view kDefaultNumerics = "default";

}  // namespace qc
