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

  /// The width of a slice under `splits_k`.
  Index k_slice = 256;

  Rounding store(DType dtype) const { return Rounding(dtype, truncating_stores); }
  Rounding accumulator() const { return Rounding(DType::kF32, truncating_accumulator); }
  /// How the slices of a dot product are rounded as they are added.
  Rounding partial_sum(DType dtype) const { return splits_k ? store(dtype) : accumulator(); }
};

/// From the tightest to the loosest. Each permits all that the ones before it do.
std::span<const Numerics> numerics_presets();

/// Throws InputError for an unknown name.
const Numerics& numerics_preset(std::string_view id);

inline constexpr std::string_view kDefaultNumerics = "default";

}  // namespace qc
