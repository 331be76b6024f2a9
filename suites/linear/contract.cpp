// The dense products, and their properties.

#include "suites/harness/check/catalogue.hpp"
#include "suites/linear/properties.hpp"

namespace qc {
namespace {

std::vector<Contract> contracts() {
  const Words gemm{"input", "input_scales", "weight", "weight_scales", "output"};
  const std::vector<Operation> gemms{{"fp8.gemm", gemm}, {"fp8.gemm_shuffled", gemm}};
  return {{.id = "fp8", .operations = gemms, .scopes = ids_of(gemms)},
          {.id = "kquant", .operations = {{"kquant.matmul", {"weights", "input", "output"}}}}};
}

std::vector<Suite> suites() {
  return {{.id = "fp8",
           .position = 1,
           .properties = fp8_gemm_properties(),
           .parameters = {"gemm", "one_hot", "outputs"}},
          {.id = "kquant",
           .summary = "products with GGUF's block-quantized weights, and the dispatch of WMMA",
           .properties = block_matmul_properties(),
           .parameters = {"checkpoint", "data", "dtype", "inputs", "outputs", "seed", "tensor",
                          "tokens", "type", "weights"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
