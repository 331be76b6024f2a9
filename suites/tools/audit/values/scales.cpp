#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "suites/tools/audit/values/module_rules.hpp"

namespace qc::audit {
namespace {

/// Quantizers that use the whole range of symmetric integers, such as AutoRound, give a scale the
/// sign that puts the largest weight at the lowest code. They export to asymmetric layouts too,
/// with one zero point throughout.
bool may_be_negative(const ModuleData& data) {
  const Quantization& weights = data.scheme->weights;
  if (weights.element != Element::kInteger) return false;
  const TensorData* zeros = data.find(TensorUse::kZeroPoints);
  // The bytes of packed three-bit codes differ even where the codes do not.
  return weights.symmetric || zeros == nullptr || weights.bits == 3 ||
         zeros->any(&Tally::all_alike);
}

/// The first group in a block of rows whose scale is zero, and whose codes are not those of zeros.
std::optional<Index> lost_group_in(const ModuleData& data, const TensorData& scales, Index expert,
                                   Index block) {
  const Quantization& weights = data.scheme->weights;
  const TensorData& codes = *data.weights();
  const auto [rows, cols] = *data.size;
  const Index width = size_of(scales.dtype);
  const Index groups = weights.groups_in(cols);
  std::vector<Index> unscaled;
  Index group = 0;
  const Range row_of_scales{scales.bytes_of(expert).first + block * groups * width, groups * width};
  scales.read(row_of_scales, [&](std::span<const std::byte> piece) {
    for (Index at = 0; at < std::ssize(piece); at += width, ++group) {
      if (load_element(scales.dtype, &piece[at]) == 0) unscaled.push_back(group);
    }
  });

  const Index row_bytes = codes.bytes_of(expert).count / rows;
  const Index group_bytes = groups == 1 ? row_bytes : weights.group_size * row_bytes / cols;
  const Index end_row = std::min(rows, (block + 1) * weights.block_rows);
  for (Index row = block * weights.block_rows; row < end_row && !unscaled.empty(); ++row) {
    const std::string stored = codes.file->read(
        {codes.bytes.first + codes.bytes_of(expert).first + row * row_bytes, row_bytes});
    for (const Index candidate : unscaled) {
      const auto part = std::string_view(stored).substr(candidate * group_bytes, group_bytes);
      Tally tally;
      if (!part.empty()) tally.add(codes.dtype, std::as_bytes(std::span(part)));
      if (tally.count > 0 && !tally.all_alike()) return candidate;
    }
  }
  return std::nullopt;
}

/// A group of zeros may have a scale of zero. So may a group of tiny weights, if the scale's type
/// has a narrow range. A type with float32's range leaves no such excuse.
std::optional<Fault> lost_group_in(const ModuleData& data, const TensorData& scales) {
  const Scheme& scheme = *data.scheme;
  const auto has_zeros = [](const Tally& tally) { return tally.least == 0; };
  const bool is_wide = scales.dtype == DType::kF32 || scales.dtype == DType::kBF16;
  if (!scales.any(has_zeros) || !is_wide || !data.size || scheme.act_order ||
      scheme.weights.by_tensor() || !stores_rows_in_order(scheme) || data.weights() == nullptr ||
      data.weights()->tallies.size() != scales.tallies.size() ||
      data.weights()->shape_of_one().front() != data.size->rows) {
    return std::nullopt;
  }
  for (Index expert = 0; expert < std::ssize(scales.tallies); ++expert) {
    if (!has_zeros(scales.tallies[expert])) continue;
    for (Index block = 0; block < scheme.weights.blocks_in(data.size->rows); ++block) {
      const std::optional<Index> group = lost_group_in(data, scales, expert, block);
      if (!group) continue;
      return Fault{
          "scale", "lost group",
          fmt::format("Its {} is zero{} at [{}, {}], where the codes are not, so those weights are "
                      "lost.",
                      scales.name, scales.stacked ? fmt::format(" in expert {}", expert) : "",
                      block, *group)};
    }
  }
  return std::nullopt;
}

/// Weights that are past float16's range once all their scales are applied. A scale that is stored
/// the wrong way up, as another tool would store it, does that.
std::optional<Fault> huge_weights_in(const ModuleData& data, const TensorData& scales) {
  const auto factor_of = [&](const TensorData* tensor, const Tally& beside) {
    if (tensor == nullptr || !is_float(tensor->dtype)) return 1.0;
    const bool by_expert = tensor->tallies.size() == scales.tallies.size();
    return by_expert ? tensor->tallies[&beside - scales.tallies.data()].greatest
                     : tensor->greatest();
  };
  const auto largest_weight = [&](const Tally& tally) {
    // A divisor of zero has a finding of its own.
    const double divisor = factor_of(data.find(TensorUse::kGlobalDivisor), tally);
    return tally.greatest * factor_of(data.weights(), tally) *
           factor_of(data.find(TensorUse::kGlobalScale), tally) / (divisor > 0 ? divisor : 1);
  };
  const auto is_huge = [&](const Tally& tally) { return largest_weight(tally) > kFloat16.max(); };
  const auto found = std::ranges::find_if(scales.tallies, is_huge);
  if (found == scales.tallies.end()) return std::nullopt;
  return Fault{
      "huge-value", "scaled",
      fmt::format("Its scales take its weights to about {:.1e}{}, far past any trained "
                  "weight. One may be stored as its reciprocal, or never have been written.",
                  largest_weight(*found), scales.in_experts(is_huge))};
}

void check_weight_scales(const ModuleData& data, const TensorData& scales, bool divide,
                         Faults& faults) {
  if (divide) {
    faults.add(unusable_scale_in(scales));
    return;
  }
  const auto is_negative = [](const Tally& tally) { return tally.has_negatives; };
  if (scales.any(is_negative) && !may_be_negative(data)) {
    faults.add(
        Fault{"scale", "negative " + scales.name,
              fmt::format("Its {} has negative values{}, which no quantizer gives to {}.",
                          scales.name, scales.in_experts(is_negative),
                          data.scheme->weights.symmetric ? "float codes" : "asymmetric integers")});
  }
  // Weights are cast to FP8 or FP4 as they are, but never rounded to whole numbers.
  const auto is_one = [](const Tally& tally) { return tally.all_alike() && tally.least == 1; };
  if (data.scheme->weights.element == Element::kInteger && scales.any(is_one)) {
    faults.add(
        Fault{"scale", "ones",
              fmt::format("Its {} is 1 throughout{}, which makes each weight a whole number. "
                          "It was never computed.",
                          scales.name, scales.in_experts(is_one))});
  }
  faults.add(huge_weights_in(data, scales));
  faults.add(lost_group_in(data, scales));
}

/// An export for weights alone, or for dynamic activations, may keep a scale that nothing reads.
bool reads_input_scale(const ModuleData& data) {
  if (data.scheme == nullptr) return data.module.storage == Storage::kPacked;
  return data.scheme->has_static_activations();
}

/// Models have learned parameters with these names too, outside attention or as vectors.
bool is_cache_scale(const ModuleData& data, const TensorData& tensor) {
  const std::string& module = data.module.name();
  const bool in_attention =
      module.find("attn") != std::string::npos || module.find("attention") != std::string::npos ||
      module.ends_with("k_proj") || module.ends_with("v_proj") || module.ends_with("mixer");
  return in_attention && (tensor.shape.empty() || tensor.shape.back() == 1);
}

}  // namespace

void check_scales(const ModuleData& data, const JsonView& config, Faults& faults) {
  using enum TensorUse;
  for (const TensorData& tensor : data.tensors) {
    if (!is_float(tensor.dtype)) continue;
    const TensorUse use = tensor.use;
    if (use == kScales && data.scheme != nullptr)
      check_weight_scales(data, tensor, scales_divide(config), faults);
    const bool is_global =
        (use == kGlobalScale || use == kGlobalDivisor) && data.module.storage == Storage::kPacked;
    const bool of_activations =
        ((use == kInputScale || use == kInputDivisor) && reads_input_scale(data)) ||
        (use == kCacheScale && config.present() && is_cache_scale(data, tensor));
    if (is_global || of_activations) faults.add(unusable_scale_in(tensor));
    if (of_activations && use != kInputDivisor) faults.add(huge_value_in(tensor));
  }
}

std::optional<double> global_scale_of(const ModuleData& data) {
  const TensorData* scale = data.find(TensorUse::kGlobalScale);
  if (scale == nullptr) scale = data.find(TensorUse::kGlobalDivisor);
  if (scale == nullptr || data.scheme == nullptr ||
      data.scheme->weights.scale != ScaleType::kE4m3 || element_count(scale->shape) != 1 ||
      !std::isnormal(scale->greatest())) {
    return std::nullopt;
  }
  return scale->greatest();
}

void check_fused_scales(const Model& model, const std::vector<std::optional<double>>& scales,
                        std::vector<Faults>& faults) {
  // Below this the harm is small beside that of four-bit codes.
  constexpr double kNotableRatio = 1.1;
  constexpr double kRuinousRatio = 2;
  std::map<std::string_view, std::size_t> first_in_block;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const Module& module = model.modules[i];
    const Place& place = module.place;
    if (!scales[i] || !place.fusion || !place.fusion->always || place.split == Split::kInputs)
      continue;
    const auto block = std::string_view(module.name()).substr(0, module.name().rfind('.'));
    const std::size_t first = first_in_block.try_emplace(block, i).first->second;
    const double ratio = std::max(*scales[i] / *scales[first], *scales[first] / *scales[i]);
    if (ratio < kNotableRatio) continue;
    faults[i].add(Fault{
        "fused-scale", "ratio",
        fmt::format("Its global scale and that of {} differ by a factor of {:.3g}. An engine that "
                    "fuses the two under one scale computes one of them wrong by that factor.",
                    last_segment(model.modules[first].name()), ratio),
        place.of_experts && ratio >= kRuinousRatio ? Severity::kError : Severity::kWarning});
  }
}

}  // namespace qc::audit
