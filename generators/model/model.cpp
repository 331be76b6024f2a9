#include "generators/model/model.hpp"

#include <tuple>

#include <fmt/core.h>

#include "generators/files/checkpoint_writer.hpp"
#include "generators/model/skeleton.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/formats/layouts/stored_module.hpp"

namespace qc {
namespace {

constexpr Index kTokens = 3;
constexpr Index kTensorsInAFile = 2000;

struct EncodedLinear {
  std::shared_ptr<const QuantizedMatrix> weights;
  TensorMap tensors;
};

/// Makes and encodes weights.
class LinearMaker {
 public:
  LinearMaker(const Exclusion& exclusion, DType dtype, const Random& random)
      : exclusion_(exclusion), dtype_(dtype), random_(random) {}

  /// The shards come from one maker, since they read one input and so share a group map.
  std::vector<EncodedLinear> distinct(const ModelModule& module) const {
    std::map<std::string, MatrixMaker> makers;
    std::vector<EncodedLinear> shards;
    for (const StoredLinear& shard : module.shards) {
      const Scheme& scheme = exclusion_.scheme_of(shard);
      const auto maker =
          makers.try_emplace(scheme.layout, scheme, dtype_, random_.fork(module.name));
      shards.push_back(make(maker.first->second, shard));
    }
    return shards;
  }

  std::vector<EncodedLinear> repeated(const ModelModule& module) {
    std::vector<EncodedLinear> shards;
    for (const StoredLinear& shard : module.shards) {
      const Scheme& scheme = exclusion_.scheme_of(shard);
      const std::tuple key(scheme.layout, scheme.weights.bits, shard.rows, shard.cols);
      if (!repeated_.contains(key)) {
        MatrixMaker maker(scheme, dtype_, random_.fork("repeated"));
        repeated_.emplace(key, make(maker, shard));
      }
      shards.push_back(repeated_.at(key));
    }
    return shards;
  }

 private:
  EncodedLinear make(MatrixMaker& maker, const StoredLinear& shard) const {
    const auto matrix = std::make_shared<QuantizedMatrix>(maker.dense(shard.rows, shard.cols));
    return {matrix, encoder_of(matrix->scheme.layout).encode(*matrix, dtype_)};
  }

  const Exclusion& exclusion_;
  DType dtype_;
  Random random_;
  std::map<std::tuple<std::string, Index, Index, Index>, EncodedLinear> repeated_;
};

TensorMap separate_tensors(const ModelModule& module, const std::vector<EncodedLinear>& shards) {
  TensorMap tensors;
  for (std::size_t index = 0; index < shards.size(); ++index) {
    for (const auto& [suffix, tensor] : shards[index].tensors)
      tensors[fmt::format("{}.{}", module.shards[index].name, suffix)] = tensor;
  }
  return tensors;
}

/// As gpt-oss has them: one tensor for all experts, in which gate and up rows alternate.
TensorMap stacked_tensors(const ModelModule& module, const std::vector<EncodedLinear>& shards) {
  const auto gather = [&](const std::string& suffix, Range projections) {
    const Tensor& sample = shards[projections.first].tensors.at(suffix);
    Shape shape = sample.shape();
    const Index rows = shape.front();
    const Index row_bytes = std::ssize(sample.bytes()) / rows;
    shape.front() *= projections.count;
    shape.insert(shape.begin(), std::ssize(shards) / 3);
    std::vector<std::byte> bytes;
    for (Index row = 0; row < shape[0] * shape[1]; ++row) {
      const Index shard = row / shape[1] * 3 + projections.first + row % projections.count;
      const std::byte* first =
          shards[shard].tensors.at(suffix).data() + row / projections.count % rows * row_bytes;
      bytes.insert(bytes.end(), first, first + row_bytes);
    }
    return Tensor(sample.dtype(), shape, std::move(bytes));
  };
  TensorMap tensors;
  for (const auto& [suffix, tensor] : shards.front().tensors) {
    tensors[stacked_name(module.name + ".gate_up_proj", suffix)] = gather(suffix, {0, 2});
    tensors[stacked_name(module.name + ".down_proj", suffix)] = gather(suffix, {2, 1});
  }
  return tensors;
}

}  // namespace

GeneratedModel::GeneratedModel(ModelCase model_case)
    : case_(std::move(model_case)), exclusion_(case_.scheme) {
  const ExcludeShape& exclude = exclude_shape(case_.exclude);
  case_.shape.draft_layers = exclude.needs == ExcludeShape::Needs::kDraftLayer ? 1 : 0;
  modules_ = modules_of(case_.shape);
  exclude.decide(case_, modules_, exclusion_);
}

std::map<std::string, ModuleWeights> GeneratedModel::write(
    const std::filesystem::path& directory, const std::function<bool(const ModelModule&)>& wanted,
    const Edit& edit) const {
  const Random random(case_.seed);
  TensorMap tensors = other_tensors(case_.shape, modules_, case_.dtype, random.fork("others"));
  LinearMaker maker(exclusion_, case_.dtype, random.fork("linears"));
  std::map<std::string, ModuleWeights> weights;
  for (const ModelModule& module : modules_) {
    const bool distinct = wanted(module);
    const std::vector<EncodedLinear> shards =
        distinct ? maker.distinct(module) : maker.repeated(module);
    const bool stacked = module.kind == ModuleKind::kExperts && case_.shape.family->is_gpt_oss();
    tensors.merge(stacked ? stacked_tensors(module, shards) : separate_tensors(module, shards));
    if (!distinct) continue;
    for (const EncodedLinear& shard : shards) {
      Linear& layer = weights[module.name].emplace_back(shard.weights);
      if (const auto& activations = shard.weights->scheme.activations)
        layer.input = Quantizer::of(*activations);
    }
  }
  if (edit) edit(tensors);
  Json config = model_config(case_.shape, case_.dtype);
  config["quantization_config"] = exclusion_.quantization_config();
  write_checkpoint(directory, config, tensors, ceil_div(std::ssize(tensors), kTensorsInAFile));
  return weights;
}

RoutedTokens GeneratedModel::tokens_for(const ModelModule& module) const {
  const Random random = Random(case_.seed).fork("tokens").fork(module.name);
  RoutedTokens tokens{
      random.fork("values").normal_tensor(case_.dtype, {kTokens, module.shards.front().cols})};
  if (module.kind == ModuleKind::kExperts) {
    tokens.routing = make_routing(RoutingKind::kRandom, kTokens, case_.shape.experts,
                                  case_.shape.top_k, random.fork("routing"));
  }
  return tokens;
}

std::vector<Expert> GeneratedModel::experts_of(const ModuleWeights& weights) const {
  std::vector<Expert> experts;
  for (std::size_t gate = 0; gate < weights.size(); gate += 3) {
    Expert& expert = experts.emplace_back(weights[gate], weights[gate + 1], weights[gate + 2]);
    if (!case_.shape.family->is_gpt_oss()) continue;
    expert.activation = {Activation::Kind::kGptOss, kGptOssLimit};
    for (Linear* layer : {&expert.gate, &expert.up, &expert.down})
      layer->bias.resize(layer->weights->rows());
  }
  return experts;
}

}  // namespace qc
