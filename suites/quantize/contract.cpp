// The operations that quantize activations and weights, and their properties.

#include "suites/harness/check/catalogue.hpp"
#include "suites/quantize/conventions.hpp"
#include "suites/quantize/properties.hpp"

namespace qc {
namespace {

Contract quantize_contract() {
  using enum Key::Form;
  using enum QuantizerKind;
  const Words plain{"input", "codes", "scales", "zero_points"};
  const std::vector<Operation> operations{
      {kQuantizerNames(kActivations), plain},
      {kQuantizerNames(kRmsNorm), concatenated({plain, {"weight", "residual", "sum"}})},
      {kQuantizerNames(kSiluMul), plain},
      {kQuantizerNames(kWeights), plain},
      {kSwizzle, {"input"}}};
  std::vector<Key> keys =
      concatenated<Key>({{{"formats", kSomeWords, "fp8-token", formats_of(kActivations)},
                          {"weight_formats", kSomeWords, "int4-group128", formats_of(kWeights)},
                          {"packings", kSomeWords, "none", kPackingNames.all()},
                          {"scale_forms", kSomeWords, "row-major", kScaleFormNames.all()},
                          {"size_multiple", kSize, "1"},
                          {"features", kWords, "", {"residual", "zero-padding", "partial-group"}}},
                         convention_keys()});
  for (Key& key : keys) key.by_operation = true;
  return {.id = "quantize", .operations = operations, .keys = keys, .scopes = ids_of(operations)};
}

std::vector<Contract> contracts() {
  const Words norm{"input",     "weight", "residual", "input2",  "weight2", "input3",
                   "quantized", "sum",    "normed",   "normed2", "sum3"};
  const std::vector<Operation> operations{{"fp8.rms_quant", norm},
                                          {"fp8.reduce_rms_quant", norm},
                                          {"fp8.flatten_quant", {"input", "quantized"}},
                                          {"fp8.mx_quant", {"input", "quantized"}}};
  return {quantize_contract(),
          {.id = "fp8", .operations = operations, .scopes = ids_of(operations)}};
}

std::vector<Suite> suites() {
  return {{.id = "quantize",
           .summary = "quantizers of activations and weights, alone and fused, in every format",
           .properties = quantizer_properties(),
           .parameters = Fields::names(QuantizerCase()),
           .coverage = {"format", "data"}},
          {.id = "fp8",
           .summary = "FP8 and MXFP4 activations and their scales, from producer to consumer",
           .properties = concatenated({fp8_quant_properties(), fp8_exponent_properties()}),
           .parameters = {"data", "dtype", "float32_input", "fp8_type", "group_size", "groups",
                          "heads", "normed", "operation", "residual", "rows", "scale_form",
                          "scale_rule", "seed", "splits", "strides", "tail", "width2", "width3"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
