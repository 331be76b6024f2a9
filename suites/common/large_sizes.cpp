// Other properties' cases, with one size large and the others tiny. The whole paths of `linear` and
// `moe` have denser sweeps of their own.

#include <fmt/core.h>

#include "generators/space/sizes.hpp"
#include "suites/common/extremes.hpp"
#include "suites/common/nested_space.hpp"
#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

/// One size of a property's cases, its large value, and what the other sizes are beside it.
struct LargeSize {
  std::string property;
  std::string name;
  Index value;
  Params beside;
};

Suite with_large_sizes(const std::string& suite, const std::string& name, const Words& shown,
                       std::vector<LargeSize> (*sizes_for)(const Declaration&)) {
  const auto space = [=](const Scope& scope) {
    auto nested = std::make_unique<NestedSpace>();
    for (LargeSize size : sizes_for(scope.declaration)) {
      nested->add({fmt::format("{} of {}", size.name, size.property),
                   size.property,
                   {{"large", size.name}},
                   size.beside.set(size.name, size.value)},
                  scope.declaration);
    }
    if (nested->empty()) throw Skip("none of the operations that it checks is offered");
    return nested;
  };
  return {.id = suite,
          .position = 7,
          .properties = {{.id = suite + "." + name,
                          .summary = "one size of a kernel is large, and the others are tiny",
                          .space = space,
                          .check = at_extreme_sizes(check_nested),
                          .nests = true}},
          .parameters = {"large", "property"},
          .coverage = {.sizes = shown}};
}

std::vector<LargeSize> stage_sizes(const Declaration& declaration) {
  const Index multiple = declaration.integer("moe.size_multiple");
  const Index wide = WantedSize{kLargestWidth + 1}.in_units_of(multiple);
  const Index narrow = WantedSize{32}.in_units_of(multiple);
  const Index one = 1;
  return {{"moe.activation", "intermediate", wide, {{"tokens", one}}},
          {"moe.activation", "tokens", kMostTokens, {{"intermediate", narrow}}},
          {"moe.reduce", "hidden", wide, {{"tokens", one}}},
          {"moe.reduce", "tokens", kMostTokens, {{"hidden", narrow}, {"top_k", Index{2}}}},
          {"moe.reduce", "top_k", 16, {{"hidden", narrow}}},
          {"moe.route",
           "tokens",
           kMostTokens,
           {{"experts", Index{8}}, {"top_k", Index{2}}, {"groups", Index{0}}}}};
}

std::vector<LargeSize> fp8_sizes(const Declaration& /*declaration*/) {
  constexpr Index kBlock = 128;
  const Index one = 1;
  const Index whole = 0;
  std::vector<LargeSize> sizes;
  for (const char* gemm : {"fp8.gemm", "fp8.gemm_shuffled"}) {
    sizes.push_back(
        {gemm, "groups", kLargestWidth / kBlock + 1, {{"rows", one}, {"outputs", kBlock}}});
    sizes.push_back({gemm,
                     "outputs",
                     kLargestWidth + kBlock,
                     {{"rows", one}, {"groups", one}, {"tail", whole}}});
  }
  sizes.push_back({"fp8.gemm",
                   "rows",
                   kMostTokens / 4,
                   {{"outputs", kBlock}, {"groups", one}, {"tail", whole}}});
  sizes.push_back({"fp8.rms_quant", "groups", kLargestWidth / kBlock + 1, {{"rows", Index{2}}}});
  sizes.push_back({"fp8.rms_quant", "rows", kMostTokens / 4, {{"groups", one}}});
  return sizes;
}

std::vector<LargeSize> kquant_sizes(const Declaration& /*declaration*/) {
  constexpr Index kSuperBlock = 256;
  constexpr Index kFew = 32;
  const Index one = 1;
  return {
      {"kquant.matmul",
       "inputs",
       kLargestWidth + kSuperBlock,
       {{"tokens", one}, {"outputs", kFew}}},
      {"kquant.matmul", "outputs", kLargestWidth + 1, {{"tokens", one}, {"inputs", kSuperBlock}}},
      {"kquant.matmul",
       "tokens",
       kMostTokens / 4,
       {{"outputs", kFew / 2}, {"inputs", kSuperBlock}}}};
}

std::vector<Suite> suites() {
  return {with_large_sizes("moe", "stage_sizes", {}, stage_sizes),
          with_large_sizes("fp8", "sizes", {"rows", "groups", "outputs"}, fp8_sizes),
          with_large_sizes("kquant", "sizes", {"tokens", "inputs", "outputs"}, kquant_sizes)};
}

const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
