#pragma once

#include <array>
#include <string_view>

namespace builtin {

/// How a value is brought into the codes' range.
enum class Division {
  kByReciprocal,  ///< x * (1 / scale)
  kDirect,        ///< x / scale
  kByMaxOverAmax  ///< x * (max / amax)
};

/// When an MXFP4 group's scale doubles.
enum class MxRounding { kEven, kFloor, kCeil };

/// The choices that the quantizers and the scaled GEMM leave open.
struct Arithmetic {
  Division division = Division::kByReciprocal;
  MxRounding mx_rounding = MxRounding::kEven;
  /// Sums run backwards, and a row's squares are added by one thread.
  bool serial_backwards = false;
  /// What one step hands to the next is rounded to the activations' type.
  bool rounds_intermediates = false;
  /// So are the normalized value before its weight, and each expert's output.
  bool rounds_every_step = false;
};

/// One correct way to run the fp8 operations. Real engines differ in these ways, and none may raise
/// an alarm.
struct Fp8Variant {
  std::string_view name;
  /// The tightest numerics preset that describes it.
  std::string_view numerics;
  Arithmetic arithmetic;
};

inline constexpr auto kFp8Variants = std::to_array<Fp8Variant>({
    {"reciprocal", "float32", {}},
    {"divide", "float32", {Division::kDirect, MxRounding::kFloor, true}},
    {"rounded", "rounded-stages", {Division::kByMaxOverAmax, MxRounding::kCeil, false, true}},
    {"eager", "default", {Division::kDirect, MxRounding::kEven, true, true, true}},
});

}  // namespace builtin
