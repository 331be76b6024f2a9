// The operations that load whole models, and their properties.

#include <set>

#include "generators/layouts/encoder.hpp"
#include "generators/methods/methods.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/loading/properties.hpp"
#include "suites/loading/support.hpp"

namespace qc {
namespace {

/// Each alone, and as "METHOD:SHAPE".
Words exclude_shape_claims() {
  std::set<std::string> claims;
  for (const std::string& shape : ids_of(exclude_shapes())) {
    claims.insert(shape);
    for (const Encoder& encoder : encoders()) claims.insert(encoder.quant_method + ":" + shape);
  }
  return {claims.begin(), claims.end()};
}

Words checkpoint_layouts() {
  Words layouts;
  for (const Encoder& encoder : encoders()) {
    if (!encoder.is_unpacked()) layouts.push_back(encoder.id);
  }
  return layouts;
}

std::vector<Contract> contracts() {
  using enum Key::Form;
  const Words faults{std::string(kMissingTensors), std::string(kUnevenRanks),
                     std::string(kOtherFormats)};
  const Contract loading{
      .id = "loading",
      .operations =
          {
              {"loading.resolve"},
              {"loading.load"},
              {"loading.forward", {"input", "topk_ids", "topk_weights", "output"}},
          },
      .keys =
          {
              {"layouts", kWords, encoders().front().id, checkpoint_layouts()},
              {"features", kWords, "", moe_features()},
              {"bits", kSizes, "4 8"},
              {"group_sizes", kSizes, "32 64 128"},
              {"exclude_shapes", kWords, "none exact-names shard-names", exclude_shape_claims()},
              {"families", kWords, "llama qwen2_moe qwen3_moe", ids_of(generated_families())},
              {"tp", kSizes, "1"},
              {"methods", kWords},
              {"fallback_layouts", kWords, "", checkpoint_layouts()},
              {"platforms", kWords},
              {"dispatch", kWords, "", {"wna16"}},
              {"refuses", kWords, "", faults},
              {"spellings", kWords, "", ids_of(equivalent_spellings())},
              {"fused_shared_experts", kWords, "", ids_of(generated_families())},
          },
  };
  return {loading};
}

std::vector<Suite> suites() {
  return {
      {.id = "loading",
       .summary = "whole models in every layout and exclude shape: what is loaded, and as what",
       .properties = concatenated({loading_exclusion_properties(), loading_refusal_properties(),
                                   loading_spelling_properties(), loading_dispatch_properties()}),
       .parameters = concatenated<std::string>(
           {Fields::names(ModelCase()), {"ep", "expected", "missing", "spelling", "variant"}}),
       .coverage = {"layout", "exclude"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
