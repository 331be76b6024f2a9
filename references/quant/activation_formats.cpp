#include "references/quant/activation_formats.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

namespace qc {
namespace {

/// The formats of one 8-bit type, whose scales are floats.
void add_byte_formats(std::string_view name, Element element, std::vector<ActivationFormat>& all) {
  const auto add = [&](const std::string& unit, const std::string& scales,
                       const ActivationQuantization& quantization) {
    all.push_back(
        {fmt::format("{}-{}", name, unit),
         fmt::format("{} with {}", element == Element::kInteger ? name : kElementNames(element),
                     scales),
         quantization});
  };
  add("token", "a scale for each token", {{element, 8, 0, 1}});
  add("tensor", "one scale for all tokens", {{element, 8, 0, 0}});
  add("static", "one stored scale", {{element, 8, 0, 0}, true});
  for (const Index group : {128, 64, 32}) {
    add(fmt::format("group{}", group), fmt::format("a scale for each {} inputs", group),
        {{element, 8, group}});
  }
  if (element == Element::kInteger) {
    add("token-asymmetric", "a scale and a zero point for each token", {{element, 8, 0, 1, false}});
    add("static-asymmetric", "one stored scale and zero point", {{element, 8, 0, 0, false}, true});
  } else {
    add("group128-ue8m0", "a power of two for each 128 inputs",
        {{element, 8, 128, 1, true, ScaleType::kE8m0}});
  }
}

std::vector<ActivationFormat> make_formats() {
  std::vector<ActivationFormat> all{{std::string(kFloatActivations), "not quantized"}};
  add_byte_formats("int8", Element::kInteger, all);
  add_byte_formats("fp8", Element::kE4m3, all);
  add_byte_formats("fp8fnuz", Element::kE4m3Fnuz, all);
  for (const auto& [id, codes] :
       {std::pair("mxfp8", kMxFp8), std::pair("mxfp6-e3m2", kMxFp6E3m2),
        std::pair("mxfp6-e2m3", kMxFp6E2m3), std::pair("mxfp4", kMxFp4)}) {
    all.push_back({id, kElementNames(codes.element) + " with a power of two for each 32 inputs",
                   ActivationQuantization{codes}});
  }
  all.push_back({"nvfp4", "float4_e2m1 with an E4M3 scale for each 16 inputs, under a stored one",
                 ActivationQuantization{kNvFp4, true}});
  return all;
}

}  // namespace

std::span<const ActivationFormat> activation_formats() {
  static const std::vector<ActivationFormat> all = make_formats();
  return all;
}

std::optional<ActivationQuantization> activations_named(std::string_view id) {
  return find_by_id(activation_formats(), id, "format of activations").quantization;
}

std::string activations_name(const std::optional<ActivationQuantization>& activations) {
  const auto all = activation_formats();
  const auto found = std::ranges::find(all, activations, &ActivationFormat::quantization);
  return found == all.end() ? "" : found->id;
}

bool has_usual_activations(const Scheme& scheme) {
  if (!scheme.activations) return false;
  const Quantization& weights = scheme.weights;
  ActivationQuantization activations = *scheme.activations;
  if (weights == kMxFp4) return activations == usual_activations(weights);
  if (weights.element != Element::kE4m3 || weights.scale != ScaleType::kFloat) return false;
  if (activations.element == Element::kE4m3Fnuz) activations.element = Element::kE4m3;
  return activations == usual_activations(weights) || activations == static_activations(weights);
}

}  // namespace qc
