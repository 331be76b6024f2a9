// The dense products, and their properties.

#include <algorithm>
#include <iterator>

#include "generators/cases/linear/support.hpp"
#include "suites/common/schemes.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/linear/properties.hpp"

namespace qc {
namespace {

Words weight_tensors() {
  Words names;
  for (const Encoder& encoder : all_encoders())
    std::ranges::move(tensors_in(encoder), std::back_inserter(names));
  return names;
}

Contract linear_contract() {
  using enum Key::Form;
  const Words features = concatenated<std::string>(
      {scheme_features(), {std::string(kBias), std::string(kPartialGroupFeature)}});
  return {.id = "linear",
          .operations = {{"linear.apply", {"input", "bias", "output"}, weight_tensors},
                         {"linear.load"},
                         {"linear.process"},
                         {"linear.forward", {"input", "output"}}},
          .keys = concatenated<Key>({scheme_keys(all_encoders().front().id, "4", features),
                                     {{"size_multiple", kSize, "32"},
                                      {"n_multiple", kSize},
                                      {"k_multiple", kSize},
                                      {"tp", kSizes, "1"},
                                      {"tile_m", kSize},
                                      {"tile_n", kSize},
                                      {"tile_k", kSize},
                                      {"far_rows", kWords, "", {"input", "output"}}}})};
}

std::vector<Contract> contracts() {
  const Words gemm{"input", "input_scales", "weight", "weight_scales", "output"};
  const std::vector<Operation> gemms{{"fp8.gemm", gemm}, {"fp8.gemm_shuffled", gemm}};
  return {linear_contract(),
          {.id = "fp8", .operations = gemms, .scopes = ids_of(gemms)},
          {.id = "kquant", .operations = {{"kquant.matmul", {"weights", "input", "output"}}}}};
}

std::vector<Suite> suites() {
  return {{.id = "linear",
           .summary = "a dense quantized layer, handed over whole or loaded from a checkpoint",
           .properties = concatenated(
               {linear_properties(), linear_stress_properties(), linear_real_model_properties()}),
           .parameters =
               concatenated<std::string>({Fields::names(LinearCase()), {"checkpoint", "launch"}}),
           .coverage = {"layout", "activations", {"m", "n", "k"}}},
          {.id = "fp8",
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
