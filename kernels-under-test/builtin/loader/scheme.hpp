#pragma once

#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

namespace builtin {

/// Which tensors a quantized module has, and what their bytes mean.
enum class Layout {
  kPackQuantized,
  kGptqV1,
  kGptqV2,
  kAwq,
  kFp8,
  kMxfp4,
  kNvfp4,
  kGptOssMxfp4,
  /// Signed bytes, with int8 activations that are scaled by row.
  kW8a8
};

struct Scheme {
  Layout layout = Layout::kPackQuantized;
  int bits = 4;
  /// Elements along K that share a scale. 0: all.
  int group_size = 0;
  /// Rows along N that share a scale. 0: all.
  int block_rows = 1;
  bool symmetric = true;
  /// The config announces a map from inputs to groups.
  bool act_order = false;
  /// The stored scales divide the codes. They are inverted as they are read.
  bool inverse_scales = false;

  /// Its codes are unsigned integers. Those of a symmetric scheme count from the middle one.
  bool has_zero_points() const { return layout <= Layout::kAwq; }
  /// Of a code once it is loaded: those of two and three bits are widened.
  int loaded_bits() const { return bits == 8 ? 8 : 4; }
  bool operator==(const Scheme&) const = default;
};

/// Whether scheme_in() reads this `quant_method`.
bool is_known_method(const std::string& method);

/// The weights' scheme, or nothing if it is not supported. Only W8A8 depends on the activations.
/// `entry` is the part of the `quantization` config that applies to the module: a member of
/// `config_groups` (compressed-tensors), a layer config (Quark), an override of `dynamic` (GPTQ),
/// a member of `quantized_layers` (ModelOpt), or else the config itself.
std::optional<Scheme> scheme_in(const nlohmann::json& quantization, const nlohmann::json& entry);

}  // namespace builtin
