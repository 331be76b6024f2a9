#include "generators/model/answers.hpp"

#include "generators/model/linear_share.hpp"
#include "references/base/files.hpp"
#include "references/formats/safetensors.hpp"
#include "references/ops/moe.hpp"

namespace qc {
namespace {

Json describe(const GeneratedModel& model, const ModelModule& module) {
  Json shards = Json::array();
  for (const StoredLinear& shard : module.shards) {
    const Scheme& scheme = model.exclusion().scheme_of(shard);
    shards.push_back(Json{{"name", shard.name},
                          {"shape", Json::array({shard.rows, shard.cols})},
                          {"layout", scheme.layout},
                          {"bits", scheme.weights.bits}});
  }
  const std::optional<bool> quantized = model.exclusion().quantized(module);
  const char* answer = quantized.value_or(false) ? "quantized" : "float";
  return Json{{"name", module.name},
              {"kind", kModuleKindNames(module.kind)},
              {"expected", quantized ? answer : "refused"},
              {"shards", shards}};
}

void add_output(TensorMap& tensors, const GeneratedModel& model, const ModelModule& module,
                const ModuleWeights& weights) {
  const RoutedTokens tokens = model.tokens_for(module);
  const Tensor& input = tokens.hidden_states;
  Grid<double> output;
  if (module.kind == ModuleKind::kExperts) {
    output = moe_values(model.experts_of(weights), input.to_grid(), tokens.routing);
    tensors[module.name + ".topk_ids"] = Tensor::from_grid(DType::kI32, tokens.routing.experts);
    tensors[module.name + ".topk_weights"] = Tensor::from_grid(DType::kF32, tokens.routing.weights);
  } else {
    output = values_of(LinearShare(module.kind, weights).output_for(input, {}));
  }
  tensors[module.name + ".input"] = input;
  tensors[module.name + ".output"] = Tensor::from_grid(DType::kF32, output);
}

}  // namespace

void write_with_answers(const std::filesystem::path& directory, const GeneratedModel& model) {
  const ModelCase& model_case = model.model_case();
  const Index float_layer = model_case.float_layers.front();
  // The first float layer, its quantized neighbour, and both ends of the model.
  const auto weights = model.write(directory, [&](const ModelModule& module) {
    return module.vision || module.layer <= 0 || module.layer == float_layer ||
           module.layer == float_layer + 1 || module.layer == model_case.shape.layers - 1;
  });

  Json modules = Json::array();
  TensorMap outputs;
  for (const ModelModule& module : model.modules()) {
    modules.push_back(describe(model, module));
    if (weights.contains(module.name)) add_output(outputs, model, module, weights.at(module.name));
  }
  std::filesystem::create_directories((directory / kExpectedModules).parent_path());
  write_safetensors(directory / kExpectedOutputs, outputs);
  const Json document{{"format", "quantcheck-expected"},
                      {"version", 1},
                      {"case", model_case.params().to_json()},
                      {"modules", modules}};
  write_file(directory / kExpectedModules, pretty(document));
}

}  // namespace qc
