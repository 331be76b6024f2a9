#include "references/formats/layouts/tensor_uses.hpp"

#include <map>

#include "references/formats/layouts/decoder.hpp"

namespace qc {

TensorUse use_of(std::string_view suffix) {
  using enum TensorUse;
  static const std::map<std::string_view, TensorUse> uses{
      {"weight_scale", kScales},
      {"weight_scale_inv", kScales},
      {"scales", kScales},
      {"scale", kScales},
      {"qscale_weight", kScales},
      {"weight.absmax", kScales},
      {"SCB", kScales},
      {"weight_scale_2", kGlobalScale},
      {"weight_global_scale", kGlobalDivisor},
      {"input_scale", kInputScale},
      {"input_scale_2", kInputScale},
      {"input_global_scale", kInputDivisor},
      {"activation_scale", kInputScale},
      {"act_scale", kInputScale},
      {"qscale_act", kInputScale},
      {"k_scale", kCacheScale},
      {"v_scale", kCacheScale},
      {"kv_scale", kCacheScale},
      {"q_scale", kCacheScale},
      {"prob_scale", kCacheScale},
      {"prob_output_scale", kCacheScale},
      {"output_scale", kCacheScale},
      {"qzeros", kZeroPoints},
      {"weight_zero_point", kZeroPoints},
      {"input_zero_point", kInputZeroPoint},
      {"g_idx", kGroupIndex},
      {"weight_g_idx", kGroupIndex},
  };
  const auto found = uses.find(suffix);
  return found == uses.end() ? kOther : found->second;
}

std::optional<Index> zero_point_offset(const Scheme& scheme) {
  if (scheme.layout.ends_with("gptq-v1")) return 1;
  return scheme.layout.ends_with("gptq-v2") ? std::optional<Index>(0) : std::nullopt;
}

bool may_be_unfilled(std::string_view suffix) {
  return suffix == "weight_g_idx";
}

bool stores_rows_in_order(const Scheme& scheme) {
  // No packing turns one of these sizes into the other.
  constexpr MatrixSize kProbe{.rows = 3 << 10, .cols = 5 << 10};
  const TensorSpec codes = decoder_of(scheme.layout).tensors(scheme, kProbe).front();
  return codes.shapes.front().front() == kProbe.rows;
}

}  // namespace qc
