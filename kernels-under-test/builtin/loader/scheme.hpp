#pragma once

#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "builtin/support/code_types.hpp"

namespace builtin {

/// Which tensors a quantized module has, and what their bytes mean.
enum class Layout {
  kPackQuantized,
  kGptqV1,
  kGptqV2,
  kAwq,
  /// Quark's, whose words hold outputs in AWQ's order, or in the plain one.
  kQuarkInt4,
  kQuarkInt4Ordered,
  /// ModelOpt's, with two outputs to a byte.
  kOutputPairs,
  /// A row's codes lie side by side in bytes. Integers have a sign, and a byte each.
  kRows,
  kBitsAndBytes,
  kGptOssMxfp4,
  /// In no file: `codes` has a byte for each code, however narrow.
  kUnpacked,
};

struct Scheme {
  Layout layout = Layout::kPackQuantized;
  CodeType type = CodeType::kUnsigned;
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
  /// The format of activations, where a config asks for one that no engine ignores.
  std::string activations;

  /// Its codes are unsigned integers. Those of a symmetric scheme count from the middle one.
  bool has_zero_points() const { return type == CodeType::kUnsigned; }
  /// Of a code once it is loaded: those of other widths are widened to 4 or 8 bits.
  int loaded_bits() const { return bits > 4 ? 8 : 4; }
  bool is_nvfp4() const { return type == CodeType::kE2m1 && group_size == 16; }
  bool operator==(const Scheme&) const = default;
};

/// Whether scheme_in() reads this `quant_method`.
bool is_known_method(const std::string& method);

/// The weights' scheme, or nothing if it is not supported.
/// `entry` is the part of the `quantization` config that applies to the module: a member of
/// `config_groups` (compressed-tensors), a layer config (Quark), an override of `dynamic` (GPTQ),
/// a member of `extra_config` (AutoRound), or else the config itself.
std::optional<Scheme> scheme_in(const nlohmann::json& quantization, const nlohmann::json& entry);

}  // namespace builtin
