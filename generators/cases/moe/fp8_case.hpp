// A MoE layer whose activations are quantized before both GEMMs: FP8 w8a8, or MXFP4 w4a4.
#pragma once

#include <filesystem>
#include <optional>

#include "generators/cases/moe/data.hpp"

namespace qc {

/// What shares a weight's scale. Activations follow: one scale for the tensor, for each token, or
/// for each group of a token.
enum class ScaleUnit { kTensor, kChannel, kBlock, kMx };
inline constexpr EnumNames<ScaleUnit, 4> kScaleUnitNames("unit of scales", "tensor", "channel",
                                                         "block", "mx");
ScaleUnit scale_unit_of(const Scheme& scheme);

/// The layouts whose checkpoints can ask for quantized activations.
std::vector<std::string> quantized_activation_layouts();

/// What a checkpoint stores as `input_scale`: for e4m3fn, whatever the type that runs.
struct StaticScales {
  double hidden_states;
  double activated;
};

struct QuantizedMoeCase {
  MoeCase layer;
  /// MXFP4 ignores it.
  DType fp8_type;
  bool static_scales;
  /// Dense tokens meet a down projection that shows each unit of the activation alone.
  bool readout;

  /// Throws InputError if the parameters make no case.
  static QuantizedMoeCase from(const Params& params);
};

std::string to_string(const QuantizedMoeCase& moe_case);

/// A function of the case alone, which saved cases depend on.
struct QuantizedMoeData {
  explicit QuantizedMoeData(const QuantizedMoeCase& moe_case);

  std::vector<ExpertFacts> experts;
  RoutedTokens tokens;
  std::optional<StaticScales> static_scales;
};

/// How activations are quantized beside these weights, with the usual clamp and MX scale rule.
ActivationQuantizers activation_quantizers(const Scheme& scheme, DType fp8_type,
                                           const std::optional<StaticScales>& static_scales);

/// Moves the inputs whose code depends on how an implementation divides. Each would widen
/// the bound of every output.
Tensor without_ties(const Tensor& hidden_states, const Quantizer& quantizer);

/// Writes the layer with a config that asks for quantized activations.
void write_quantized_moe_checkpoint(const std::filesystem::path& directory,
                                    const QuantizedMoeCase& moe_case, const QuantizedMoeData& data);

}  // namespace qc
