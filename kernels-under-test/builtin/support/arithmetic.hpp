#pragma once

#include <string>
#include <string_view>

namespace builtin::fp8 {

/// How a value is brought into the codes' range.
enum class Division {
  kByReciprocal,  ///< x * (1 / scale)
  kDirect,        ///< x / scale
  kByMaxOverAmax  ///< x * (max / amax)
};

/// When an MXFP4 group's scale doubles.
enum class MxRounding { kEven, kFloor, kCeil };

/// What kernels need to know of a variant.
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

/// One correct way to run the operations. Real engines differ in these ways, and none may raise an
/// alarm.
struct Variant {
  std::string_view name;
  /// The tightest numerics preset that describes it.
  std::string_view numerics;
  Arithmetic arithmetic;
};

/// Throws for an unknown name.
const Variant& variant_named(const std::string& name);

}  // namespace builtin::fp8
