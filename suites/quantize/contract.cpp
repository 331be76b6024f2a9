// The operations that quantize activations, and their properties.

#include "suites/harness/check/catalogue.hpp"
#include "suites/quantize/properties.hpp"

namespace qc {
namespace {

std::vector<Contract> contracts() {
  const Words norm{"input",     "weight", "residual", "input2",  "weight2", "input3",
                   "quantized", "sum",    "normed",   "normed2", "sum3"};
  const std::vector<Operation> operations{{"fp8.rms_quant", norm},
                                          {"fp8.reduce_rms_quant", norm},
                                          {"fp8.flatten_quant", {"input", "quantized"}},
                                          {"fp8.mx_quant", {"input", "quantized"}}};
  return {{.id = "fp8", .operations = operations, .scopes = ids_of(operations)}};
}

std::vector<Suite> suites() {
  return {{.id = "fp8",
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
