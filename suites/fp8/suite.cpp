#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/core.h>

#include "generators/fp8/quant_case.hpp"
#include "suites/catalogue.hpp"
#include "suites/fp8/properties.hpp"
#include "suites/harness/stride_contract.hpp"

namespace qc {
namespace {

struct Feature {
  std::string_view id;
};
constexpr auto kFeatures = std::to_array<Feature>({
    {"residual"},
    {"normed"},
    {"second-input"},
    {"third-input"},
    {"float32-input"},
    {"short-groups"},
    {"straddling-groups"},
    {"any-strides"},
    {"static-scales"},
    {"packed-exponents"},
    {"shuffled-scales"},
    {"zero-padding"},
});

Suite fp8_suite() {
  std::vector<Property> properties = fp8_quant_properties();
  std::ranges::move(fp8_exponent_properties(), std::back_inserter(properties));
  std::ranges::move(fp8_gemm_properties(), std::back_inserter(properties));
  std::ranges::move(fp8_moe_properties(), std::back_inserter(properties));
  properties.push_back(fp8_native_type_property());
  properties.push_back(fp8_checkpoint_property());
  add_fp8_real_size_properties(properties);
  return {"fp8", "FP8 and MXFP4 activations and their scales, from producer to consumer",
          properties};
}

const RegisteredSuite kRegistered(fp8_suite);

}  // namespace

Fp8Support fp8_support(const Declaration& declaration, std::string_view operation) {
  declaration.require({operation});
  // The operation's own key wins over the family's, even with an empty list.
  const auto key = [&](std::string_view name) {
    const std::string own = fmt::format("{}.{}", operation, name);
    const bool declared = declaration.text(own, "") == declaration.text(own, "absent");
    return declared ? own : fmt::format("fp8.{}", name);
  };
  const auto some_words = [&](std::string_view name, std::string_view fallback) {
    std::vector<std::string> words = declaration.words(key(name), fallback);
    if (words.empty())
      throw InputError(fmt::format("the implementation declares {} as empty", key(name)));
    return words;
  };
  Fp8Support support{
      .operation = std::string(operation),
      .scale_forms = some_words("scale_forms", "row-major"),
      .scale_rules = some_words("scale_rules", "float32"),
      .features = declaration.words(key("features"), ""),
      .group_sizes = declaration.integers(key("group_sizes"), "128"),
      .size_multiple = declaration.integer(key("size_multiple"), 1),
  };
  for (const std::string& name : some_words("dtypes", "float16 bfloat16"))
    support.dtypes.push_back(activation_type(name));
  for (const std::string& name : some_words("fp8_types", name_of(DType::kF8E4M3)))
    support.fp8_types.push_back(fp8_type_named(name));
  for (const std::string& name : support.scale_forms) kMatrixFormNames.parse(name);
  for (const std::string& name : support.scale_rules) kScaleRuleNames.parse(name);
  for (const std::string& name : support.features) find_by_id(kFeatures, name, "fp8 feature");
  return support;
}

std::vector<Fp8Support> offered_producers(const Declaration& declaration) {
  std::vector<Fp8Support> producers;
  using enum QuantOperation;
  for (const QuantOperation producer : {kRms, kReduceRms, kFlatten}) {
    const std::string name = kQuantOperationNames(producer);
    if (declaration.offers(name)) producers.push_back(fp8_support(declaration, name));
  }
  return producers;
}

ScaleRule declared_mx_rule(const Declaration& declaration) {
  return find_by_id(kMxRules, declaration.text("fp8.mx_scale_rule", "even"), "MX scale rule").rule;
}

double declared_max(const Declaration& declaration, DType fp8_type) {
  if (fp8_type != DType::kF8E4M3Fnuz) return minifloat_of(fp8_type).max();
  const Index max = declaration.integer("fp8.fnuz_max", 240);
  if (max != 240 && max != 224) {
    throw InputError(
        fmt::format("the implementation declares fp8.fnuz_max as {}, not 240 or 224", max));
  }
  return static_cast<double>(max);
}

}  // namespace qc
