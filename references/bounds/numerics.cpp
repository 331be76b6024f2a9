#include "references/bounds/numerics.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "references/base/lookup.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

constexpr auto kAdditions = std::to_array<Numerics>({
    {.id = "float-zero-points",
     .summary = "adds: zero points are stored as rounded floats, as in tinygemm and HQQ",
     .rounds_zero_points = true},
    {.id = "rounded-scales",
     .summary = "adds: activations are quantized in their own type, as in eager PyTorch",
     .rounds_scales = true},
    {.id = "rounded-before-scale",
     .summary = "adds: a sum is rounded before its row's scale is applied, as in Marlin",
     .rounds_before_scale = true},
    {.id = "rounded-products",
     .summary = "adds: codes, scales and products are 16-bit floats, as in bitsandbytes' GEMV",
     .rounds_products = true},
    {.id = "hopper-fp8",
     .summary = "adds: FP8 products are summed with 13 bits, 128 at a time, as on Ada and Hopper",
     .narrow_fp8_sums = true},
    {.id = "hopper-fp8-fast",
     .summary = "adds: the same, until a scale changes, which CUTLASS calls fast accumulation",
     .narrow_fp8_sums = true,
     .keeps_narrow_sums = true},
});

std::vector<Numerics> make_presets() {
  std::vector<Numerics> presets{{"float32", "float32 throughout, and one rounding of the output"}};
  const auto loosen = [&](std::string_view id, std::string_view summary,
                          std::initializer_list<bool Numerics::*> flags) {
    Numerics next = presets.back();
    next.id = id;
    next.summary = summary;
    for (const auto flag : flags) next.*flag = true;
    presets.push_back(next);
  };
  loosen("rounded-stages", "also rounds what one kernel hands to the next",
         {&Numerics::rounds_intermediates});
  loosen("split-k", "also adds rounded slices of a dot product with atomics",
         {&Numerics::splits_k});
  loosen(kDefaultNumerics, "also rounds the weights and every step, as eager PyTorch does",
         {&Numerics::rounds_weights, &Numerics::rounds_every_step});
  loosen("offset-form", "also dequantizes by the offset form, and has a fast exp",
         {&Numerics::offset_form, &Numerics::fast_exp});
  loosen("gfx11", "also truncates in the accumulator, as gfx11's DOT2 and WMMA do",
         {&Numerics::truncating_accumulator});
  loosen("truncating", "also truncates where the others round", {&Numerics::truncating_stores});
  return presets;
}

}  // namespace

std::span<const Numerics> numerics_presets() {
  static const std::vector<Numerics> presets = make_presets();
  return presets;
}

std::span<const Numerics> numerics_additions() {
  return kAdditions;
}

Numerics numerics_named(std::string_view words) {
  const std::vector<std::string_view> names = split(words, ' ');
  if (names.empty()) throw InputError("no numerics preset is named");
  for (const std::string_view name : names)
    require_name(name, ids_of(numerics_presets(), kAdditions), "numerics preset");
  Numerics result = find_by_id(numerics_presets(), kDefaultNumerics, "numerics preset");
  for (const Numerics& preset : numerics_presets()) {
    if (lists(words, preset.id)) result = preset;
  }
  for (const Numerics& addition : kAdditions) {
    if (!lists(words, addition.id)) continue;
    result.rounds_zero_points |= addition.rounds_zero_points;
    result.rounds_scales |= addition.rounds_scales;
    result.rounds_before_scale |= addition.rounds_before_scale;
    result.rounds_products |= addition.rounds_products;
    result.narrow_fp8_sums |= addition.narrow_fp8_sums;
    result.keeps_narrow_sums |= addition.keeps_narrow_sums;
  }
  return result;
}

Numerics Numerics::with_fp8_operands(Index group_size) const {
  constexpr Index kUsualWidth = 128;
  Numerics result = *this;
  if (narrow_fp8_sums)
    result.narrow_sum_width = keeps_narrow_sums ? group_size : std::min(group_size, kUsualWidth);
  return result;
}

}  // namespace qc
