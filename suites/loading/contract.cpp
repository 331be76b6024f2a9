// What docs/operations/loading.md describes.

#include "suites/harness/contract/contract.hpp"

#include <set>

#include "generators/layouts/encoder.hpp"
#include "generators/model/spellings.hpp"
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

Contract loading_contract() {
  using enum Key::Form;
  const Words faults{std::string(kMissingTensors), std::string(kUnevenRanks),
                     std::string(kOtherFormats)};
  return {
      .id = "loading",
      .operations =
          {
              {"loading.resolve"},
              {"loading.load"},
              {"loading.forward", {"input", "topk_ids", "topk_weights", "output"}},
          },
      .keys =
          {
              {"layouts", kWords, "compressed-tensors-int4", ids_of(encoders())},
              {"features", kWords, "", moe_features()},
              {"bits", kSizes, "4 8"},
              {"group_sizes", kSizes, "32 64 128"},
              {"exclude_shapes", kWords, "none exact-names shard-names", exclude_shape_claims()},
              {"families", kWords, "llama qwen2_moe qwen3_moe", ids_of(model_families())},
              {"tp", kSizes, "1"},
              {"methods", kWords},
              {"fallback_layouts", kWords, "", ids_of(encoders())},
              {"platforms", kWords},
              {"dispatch", kWords, "", {"wna16"}},
              {"refuses", kWords, "", faults},
              {"spellings", kWords, "", ids_of(equivalent_spellings())},
              {"fused_shared_experts", kWords, "", ids_of(model_families())},
          },
  };
}

const RegisteredContract kContract(loading_contract);

}  // namespace
}  // namespace qc
