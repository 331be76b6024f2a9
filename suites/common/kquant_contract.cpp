// What docs/operations/kquant.md describes.

#include "suites/harness/contract/contract.hpp"

#include "generators/layouts/ggml_blocks.hpp"
#include "references/quant/block_activations.hpp"

namespace qc {
namespace {

Contract kquant_contract() {
  using enum Key::Form;
  return {
      .id = "kquant",
      .operations =
          {
              {"kquant.matmul", {"weights", "input", "output"}},
              {"kquant.matmul_id", {"weights", "input", "topk_ids", "output"}},
              {"kquant.experts",
               {"gate", "up", "down", "input", "topk_ids", "topk_weights", "output"}},
              {"kquant.admits"},
              {"kquant.launches"},
          },
      .keys =
          {
              {"types", kSomeWords, "q4_k q6_k", generated_block_types()},
              {"activations_256", kSomeWords, "float q8_0 q8_1 q8_k", kBlockActivationNames.all()},
              {"activations_32", kSomeWords, "float q8_0 q8_1", kBlockActivationNames.all()},
              {"tile_m", kSize, "16"},
              {"tile_n", kSize, "16"},
              {"matmul_archs", kWords},
              {"attention_archs", kWords},
              {"arch"},
              {"wmma_types", kWords, "", generated_block_types()},
              {"scalar_switch"},
              {"emulates", kWords},
          },
  };
}

const RegisteredContract kContract(kquant_contract);

}  // namespace
}  // namespace qc
