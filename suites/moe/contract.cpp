// The operations on MoE layers, and their properties.

#include <algorithm>
#include <set>

#include "generators/cases/moe/block.hpp"
#include "suites/common/schemes.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

using enum Key::Form;

Words stored_expert_tensors() {
  std::set<std::string> names;
  for (const Encoder& encoder : all_encoders()) {
    const bool stacked = encoder.expert_storage == ExpertStorage::kStacked;
    const Words prefixes = stacked ? Words{"gate_up_proj_", "down_proj_"}
                                   : Words{"gate_proj.", "up_proj.", "down_proj."};
    for (const std::string& suffix : tensors_in(encoder)) {
      for (const std::string& prefix : prefixes) names.insert(prefix + suffix);
    }
  }
  names.insert({"gate_up_proj_bias", "down_proj_bias"});
  return {names.begin(), names.end()};
}

/// Those that can ask for FP8 or MXFP4 activations.
Words fp8_layouts() {
  Words layouts;
  for (const Encoder& encoder : encoders()) {
    if (std::ranges::any_of(encoder.activated, has_usual_activations))
      layouts.push_back(encoder.id);
  }
  return layouts;
}

std::vector<Contract> contracts() {
  const Words layer{"hidden_states", "topk_ids", "topk_weights", "output"};
  const Key layer_form{"layer_form", kWord, "load", {"load", "experts"}};
  const Contract moe{
      .id = "moe",
      .operations =
          {
              {"moe.experts", layer, stored_expert_tensors},
              {"moe.load"},
              {"moe.process"},
              {"moe.forward", layer},
              {"moe.block", {"hidden_states", "output"}},
              {"moe.route", {"logits", "bias", "topk_ids", "topk_weights"}},
              {"moe.gate_up", {"input", "topk_ids", "output"}},
              {"moe.activation", {"input", "output"}},
              {"moe.down", {"input", "topk_ids", "output"}},
              {"moe.reduce", {"input", "topk_weights", "output"}},
              {"moe.weights"},
          },
      .keys =
          {
              {"size_multiple", kSize, "32"},
              {"tp", kSizes, "1"},
              {"ep", kSizes, "1"},
              {"tp_with_ep", kWord, "yes", {"yes", "no"}},
              {"ep_split", kWord, "any", {"any", "even"}},
              layer_form,
              {"block_families", kSomeWords, "qwen3_moe", ids_of(block_architectures())},
              {"block_shared", kSomeWords, "quantized float", {"quantized", "float"}},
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
  const Contract fp8{.id = "fp8",
                     .operations = {{"fp8.grouped_gemm",
                                     {"input", "input_scales", "weight", "weight_scales",
                                      "expert_ids", "output"}}},
                     .keys = {{"layouts", kWords, "", fp8_layouts()},
                              {"tp", kSizes, "1"},
                              {"ep", kSizes, "1"},
                              {"ep_split", kWord, "any", {"any", "even"}},
                              layer_form},
                     .scopes = {"fp8.grouped_gemm", "fp8.moe"},
                     .tensors = layer,
                     .renamed = {{"fp8.moe_load", "moe.load"},
                                 {"fp8.moe_forward", "moe.forward"},
                                 {"fp8.moe_weights", "moe.weights"}}};
  const Contract kquant{
      .id = "kquant",
      .operations = {{"kquant.matmul_id", {"weights", "input", "topk_ids", "output"}},
                     {"kquant.experts",
                      {"gate", "up", "down", "input", "topk_ids", "topk_weights", "output"}}}};
  return {moe,
          {.id = "moe", .keys = scheme_keys(encoders().front().id, "4 8", moe_features())},
          fp8,
          kquant};
}

std::vector<Suite> suites() {
  const Words layer = Fields::names(BlockCase());
  return {
      {.id = "moe",
       .summary = "a quantized MoE layer, from the checkpoint to the top-k sum, and each stage",
       .properties = concatenated<Property>(
           {moe_whole_path_properties(),
            moe_stress_properties(),
            {moe_damaged_property(), moe_processing_property(), moe_route_property(),
             moe_routed_property(), moe_block_property()},
            moe_stage_properties(),
            {moe_checkpoint_property(), moe_real_size_property(), moe_real_block_property()}}),
       .parameters = concatenated<std::string>(
           {layer, {"checkpoint", "padding", "ties", "top_logit", "launch"}}),
       .coverage = {"layout", "exclude", {"tokens", "experts", "top_k", "hidden", "intermediate"}}},
      {.id = "fp8",
       .position = 2,
       .properties = concatenated<Property>(
           {{fp8_grouped_gemm_property()}, fp8_layer_properties(), {fp8_checkpoint_property()}}),
       .parameters = {"blocks", "checkpoint", "ep", "experts", "hidden", "layer", "layout",
                      "rank_intermediate", "scales", "static_scales", "tokens", "top_k", "tp"},
       .coverage = {"layout", "exclude"}},
      {.id = "kquant",
       .position = 1,
       .properties = block_expert_properties(),
       .parameters = {"down_type", "experts", "hidden", "intermediate", "layer",
                      "row_for_each_slot", "top_k"}}};
}

const RegisteredContract kContracts(contracts);
const RegisteredSuite kSuites(suites);

}  // namespace
}  // namespace qc
