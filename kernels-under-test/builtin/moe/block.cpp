#include "builtin/moe/block.hpp"

#include <algorithm>
#include <fstream>

#include "builtin/loader/json.hpp"

namespace builtin::moe {
namespace {

struct Choices {
  DeviceTensor expert_ids;
  DeviceTensor weights;
};

/// The outputs of a float module. Engines hold them in the model's type.
DeviceTensor logits_of(Checkpoint& checkpoint, const std::string& module,
                       const DeviceTensor& hidden_states) {
  const DeviceTensor weight(checkpoint.read(module + ".weight"));
  HostTensor bias;
  if (checkpoint.has(module + ".bias")) bias = stack({checkpoint.read(module + ".bias")});
  DeviceTensor logits(hidden_states.dtype(), {hidden_states.size(0), weight.size(0)});
  project_logits(hidden_states, weight, DeviceTensor(bias), logits);
  return logits;
}

Choices route(Checkpoint& checkpoint, const Json& config, const std::string& block,
              const DeviceTensor& hidden_states) {
  const std::string router = block + (checkpoint.has(block + ".gate.weight") ? ".gate" : ".router");
  const DeviceTensor logits = logits_of(checkpoint, router, hidden_states);
  const Shape shape{logits.size(0), config.at("num_experts_per_tok").get<int>()};
  const RouterOptions options{get(config, "norm_topk_prob", true),
                              get(config, "routed_scaling_factor", 1.0F), logits.size(0)};
  Choices choices{{QC_INT32, shape}, {QC_FLOAT32, shape}};
  if (get(config, "scoring_func", "softmax") == "softmax") {
    softmax_top_k(logits, options, choices.expert_ids, choices.weights);
  } else {
    grouped_top_k(logits, DeviceTensor(checkpoint.read(router + ".e_score_correction_bias")),
                  {config.at("n_group").get<int>(), config.at("topk_group").get<int>()}, options,
                  choices.expert_ids, choices.weights);
  }
  return choices;
}

/// Every token goes to expert 0, with weight 1.
Choices to_the_only_expert(std::int64_t tokens) {
  HostTensor ones(QC_FLOAT32, {tokens, 1});
  std::ranges::fill(ones.as<float>(), 1.0F);
  return {DeviceTensor(HostTensor(QC_INT32, ones.shape)), DeviceTensor(ones)};
}

}  // namespace

void run_block(const std::filesystem::path& directory, const std::string& block,
               const Variant& variant, const DeviceTensor& hidden_states,
               const DeviceTensor& output) {
  const auto run = [&](LoadedLayer loaded, const Choices& choices, const DeviceTensor& result) {
    Layer layer(std::move(loaded), variant);
    layer.process();
    layer.forward(hidden_states, choices.expert_ids, choices.weights, result);
  };
  const Json config = Json::parse(std::ifstream(directory / "config.json"));
  Checkpoint checkpoint(directory);
  run(load_layer(directory, block, {}, {}), route(checkpoint, config, block, hidden_states),
      output);

  const bool gated = config.contains("shared_expert_intermediate_size");
  if (!gated && !config.contains("n_shared_experts")) return;
  const DeviceTensor shared(output.dtype(), output.shape());
  run(load_shared_expert(directory, block, gated ? "shared_expert" : "shared_experts"),
      to_the_only_expert(output.size(0)), shared);
  add_shared(
      shared,
      gated ? logits_of(checkpoint, block + ".shared_expert_gate", hidden_states) : DeviceTensor(),
      output);
}

}  // namespace builtin::moe
