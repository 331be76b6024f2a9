#pragma once

#include <array>
#include <span>
#include <string_view>

namespace qc {

enum class Attention {
  kPlain,
  /// Queries, keys and values have biases.
  kBiased,
  /// Queries and keys are normalized.
  kNormed,
  /// Queries, keys and values come from low-rank projections.
  kLatent,
  /// Every projection has a bias, and every head a sink.
  kSinks,
};

/// The names in one architecture, as transformers has them.
struct ModelFamily {
  /// The config's `model_type`.
  std::string_view id;
  std::string_view architecture;
  Attention attention = Attention::kPlain;

  /// The config's key for the number of experts. Empty for a dense model.
  std::string_view experts_key;
  /// Whether the first layers can be dense.
  bool mixes_layers = false;
  /// Empty if there is none.
  std::string_view shared_expert;
  std::string_view moe_block = "mlp";
  std::string_view router = "gate";
  /// Gate, up and down.
  std::array<std::string_view, 3> projections{"gate_proj", "up_proj", "down_proj"};
  bool has_vision = false;

  bool has_experts() const { return !experts_key.empty(); }
  /// Its experts are stacked, and have a layout and an activation of their own.
  bool is_gpt_oss() const { return id == "gpt_oss"; }
  bool can_have_draft() const { return id == "deepseek_v3"; }
  std::string_view text_prefix() const { return has_vision ? "model.language_model" : "model"; }
};

inline constexpr std::string_view kVisionPrefix = "model.visual";

/// The plainest first.
std::span<const ModelFamily> model_families();
/// Throws InputError for an unknown one.
const ModelFamily& model_family(std::string_view id);

}  // namespace qc
