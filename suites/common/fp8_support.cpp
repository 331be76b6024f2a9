#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

Suite fp8_suite() {
  std::vector<Property> properties = fp8_quant_properties();
  std::ranges::move(fp8_exponent_properties(), std::back_inserter(properties));
  std::ranges::move(fp8_gemm_properties(), std::back_inserter(properties));
  std::ranges::move(fp8_moe_properties(), std::back_inserter(properties));
  properties.push_back(fp8_native_type_property());
  properties.push_back(fp8_checkpoint_property());
  add_fp8_real_size_properties(properties);
  return {"fp8",
          "FP8 and MXFP4 activations and their scales, from producer to consumer",
          properties,
          {"arch",
           "blocks",
           "checkpoint",
           "data",
           "dtype",
           "ep",
           "experts",
           "float32_input",
           "fp8_type",
           "gemm",
           "group_size",
           "groups",
           "heads",
           "hidden",
           "layer",
           "layout",
           "normed",
           "one_hot",
           "operation",
           "outputs",
           "rank_intermediate",
           "residual",
           "rows",
           "scale_form",
           "scale_rule",
           "scales",
           "seed",
           "splits",
           "static_scales",
           "strides",
           "suffix",
           "tail",
           "tokens",
           "top_k",
           "tp",
           "width2",
           "width3"}};
}

const RegisteredSuite kRegistered(fp8_suite);

}  // namespace

Fp8Support fp8_support(const Declaration& declaration, std::string_view operation) {
  declaration.require({operation});
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", operation, name); };
  Fp8Support support{
      .operation = std::string(operation),
      .scale_forms = declaration.words(key("scale_forms")),
      .scale_rules = declaration.words(key("scale_rules")),
      .features = declaration.words(key("features")),
      .group_sizes = declaration.integers(key("group_sizes")),
      .size_multiple = declaration.integer(key("size_multiple")),
  };
  support.dtypes = declaration.dtypes(operation);
  for (const std::string& name : declaration.words(key("fp8_types")))
    support.fp8_types.push_back(fp8_type_named(name));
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
  return find_by_id(kMxRules, declaration.text("fp8.mx_scale_rule"), "MX scale rule").rule;
}

double declared_max(const Declaration& declaration, DType fp8_type) {
  if (fp8_type != DType::kF8E4M3Fnuz) return minifloat_of(fp8_type).max();
  return static_cast<double>(declaration.integer("fp8.fnuz_max"));
}

}  // namespace qc
