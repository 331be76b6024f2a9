// What docs/operations/moe.md describes.

#include "suites/harness/contract/contract.hpp"

#include <set>

#include "generators/weights/matrix_maker.hpp"
#include "generators/cases/moe/support.hpp"

namespace qc {
namespace {

Words stored_expert_tensors() {
  std::set<std::string> names;
  for (const Encoder& encoder : encoders()) {
    const bool stacked = encoder.expert_storage == ExpertStorage::kStacked;
    const Words prefixes = stacked ? Words{"gate_up_proj_", "down_proj_"}
                                   : Words{"gate_proj.", "up_proj.", "down_proj."};
    for (const Scheme& scheme : encoder.schemes) {
      const Index size = natural_size_unit(scheme);
      const QuantizedMatrix matrix = MatrixMaker(scheme, DType::kF16, Random(0)).dense(size, size);
      for (const auto& [suffix, tensor] : encoder.encode(matrix, DType::kF16)) {
        for (const std::string& prefix : prefixes) names.insert(prefix + suffix);
      }
    }
  }
  names.insert({"gate_up_proj_bias", "down_proj_bias"});
  return {names.begin(), names.end()};
}

Contract moe_contract() {
  using enum Key::Form;
  const Words layer{"hidden_states", "topk_ids", "topk_weights", "output"};
  return {
      .id = "moe",
      .operations =
          {
              {"moe.experts", layer, stored_expert_tensors},
              {"moe.load"},
              {"moe.process"},
              {"moe.forward", layer},
              {"moe.route", {"logits", "bias", "topk_ids", "topk_weights"}},
              {"moe.gate_up", {"input", "topk_ids", "output"}},
              {"moe.activation", {"input", "output"}},
              {"moe.down", {"input", "topk_ids", "output"}},
              {"moe.reduce", {"input", "topk_weights", "output"}},
              {"moe.weights"},
          },
      .keys =
          {
              {"layouts", kWords, "compressed-tensors-int4", ids_of(encoders())},
              {"features", kWords, "", moe_features()},
              {"bits", kSizes, "4 8"},
              {"group_sizes", kSizes, "32 64 128"},
              {"size_multiple", kSize, "32"},
              {"tp", kSizes, "1"},
              {"ep", kSizes, "1"},
              {"tp_with_ep", kWord, "yes", {"yes", "no"}},
              {"ep_split", kWord, "any", {"any", "even"}},
              {"tile_m", kSize},
              {"tile_n", kSize},
              {"tile_k", kSize},
              {"far_rows",
               kWords,
               "",
               {"hidden_states", "input", "logits", "output", "gate_proj.weight_packed",
                "up_proj.weight_packed", "down_proj.weight_packed"}},
          },
  };
}

const RegisteredContract kContract(moe_contract);

}  // namespace
}  // namespace qc
