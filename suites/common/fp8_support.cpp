
#include "suites/common/fp8_support.hpp"

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "references/ops/linear.hpp"
#include "suites/harness/check/stride_contract.hpp"

namespace qc {
namespace {

Key by_operation(Key key) {
  key.by_operation = true;
  return key;
}

/// The keys that more than one folder's operations read.
std::vector<Contract> contracts() {
  using enum Key::Form;
  const Words features{"residual",      "normed",           "second-input",      "third-input",
                       "float32-input", "short-groups",     "straddling-groups", "any-strides",
                       "static-scales", "packed-exponents", "shuffled-scales",   "zero-padding",
                       "gelu",          "gelu-tanh",        "swiglu-limit"};
  const Words far_rows{"input",  "quantized", "residual", "sum",
                       "normed", "output",    "weight",   "hidden_states"};
  return {
      {.id = "fp8", .keys = quantizer_keys()},
      {.id = "fp8",
       .keys = {
           by_operation(
               {"fp8_types", kSomeWords, "float8_e4m3fn", {"float8_e4m3fn", "float8_e4m3fnuz"}}),
           by_operation({"scale_forms", kSomeWords, "row-major", kMatrixFormNames.all()}),
           by_operation({"scale_rules", kSomeWords, "float32", kScaleRuleNames.all()}),
           by_operation({"group_sizes", kSizes, "128"}),
           by_operation({"features", kWords, "", features}),
           by_operation({"size_multiple", kSize, "1"}),
           {"far_rows", kWords, "", far_rows},
       }}};
}

const RegisteredContract kContracts(contracts);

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
  support.fp8_types = declared_fp8_types(declaration, operation);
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

std::vector<DType> declared_fp8_types(const Declaration& declaration, std::string_view scope) {
  std::vector<DType> types;
  for (const std::string& name : declaration.words(fmt::format("{}.fp8_types", scope)))
    types.push_back(fp8_type_named(name));
  return types;
}

Estimates block_scaled_product(const Estimates& input, const WeightMatrix& weights, DType dtype,
                               const Declaration& declaration) {
  const Numerics numerics = declaration.numerics("fp8").with_fp8_operands(kGemmBlock);
  return gemm(as_scaled_input(input, dtype, numerics), WeightBlock(weights), dtype, numerics);
}

}  // namespace qc
