// The ways to quantize activations that the references can judge, under the names that cases,
// declarations and implementations use for them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "references/quant/scheme.hpp"

namespace qc {

struct ActivationFormat {
  /// Such as "int8-token", "fp8-group128" or "mxfp4".
  std::string id;
  std::string summary;
  /// Absent for "float".
  std::optional<ActivationQuantization> quantization;
};

inline constexpr std::string_view kFloatActivations = "float";

std::span<const ActivationFormat> activation_formats();
/// Throws InputError for an unknown name.
std::optional<ActivationQuantization> activations_named(std::string_view id);
/// Empty if it is in no format.
std::string activations_name(const std::optional<ActivationQuantization>& activations);

/// Whether FP8 or MXFP4 weights have activations of their own type: usual_activations(), or for FP8
/// static_activations(). Either type of FP8 counts.
bool has_usual_activations(const Scheme& scheme);

}  // namespace qc
