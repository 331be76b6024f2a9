#include "references/bounds/numerics.hpp"

#include <vector>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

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

const Numerics& numerics_preset(std::string_view id) {
  return find_by_id(numerics_presets(), id, "numerics preset");
}

}  // namespace qc
