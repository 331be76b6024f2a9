#include "references/formats/moe_layer.hpp"

#include <charconv>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "references/formats/input_error.hpp"
#include "references/formats/layouts/decoder.hpp"

namespace qc {
namespace {

const std::array<std::string, 3> kProjections{"gate_proj", "up_proj", "down_proj"};
const std::array<std::string, 3> kMixtralProjections{"w1", "w3", "w2"};
constexpr Index kMostExperts = 1 << 16;

/// From "PREFIX.layers.N.BLOCK.experts.*", N to "PREFIX.layers.N.BLOCK".
std::map<Index, std::string> moe_blocks(const Checkpoint& checkpoint) {
  constexpr std::string_view kLayers = "layers.";
  std::map<Index, std::string> blocks;
  for (const std::string& name : checkpoint.names_starting_with("")) {
    const std::size_t experts = name.find(".experts.");
    const std::size_t layers = name.rfind(kLayers, experts);
    if (experts == std::string::npos || layers == std::string::npos) continue;
    Index layer = 0;
    if (std::from_chars(&name[layers + kLayers.size()], &name[experts], layer).ec == std::errc()) {
      blocks.try_emplace(layer, name, 0, experts);
    }
  }
  return blocks;
}

std::string block_of(const Checkpoint& checkpoint, Index layer) {
  const std::map<Index, std::string> blocks = moe_blocks(checkpoint);
  if (blocks.contains(layer)) return blocks.at(layer);
  throw InputError(checkpoint.directory(),
                   fmt::format("layer {} has no experts; the layers with experts are {}", layer,
                               to_string(MoeLayer::layers_in(checkpoint))));
}

bool is_gpt_oss(const Checkpoint& checkpoint) {
  return checkpoint.text_config()["model_type"].text_or("") == "gpt_oss";
}

std::vector<double> biases_of(const StoredModule& module, Range rows, Index step) {
  const Tensor stored = module.tensor("bias", module.tensor("bias").dtype(), {rows.count * step});
  std::vector<double> biases(rows.count);
  for (Index i = 0; i < rows.count; ++i) biases[i] = stored.at(rows.first + i * step);
  return biases;
}

void require_text(const JsonView& setting, const std::string& supported) {
  if (setting.text_or(supported) == supported) return;
  setting.reject(fmt::format("is {}, but only {} is supported", setting.text(), supported));
}

Activation activation_in(const JsonView& config) {
  const JsonView limit = config["swiglu_limit"];
  Activation activation{.limit = limit.present() ? limit.real() : 0};
  if (activation.limit < 0) limit.reject("is negative");
  const std::string name = config["hidden_act"].text_or("silu");
  try {
    activation.kind = kActivationNames.parse(name);
  } catch (const InputError& error) {
    config["hidden_act"].reject(fmt::format("is {}, but {}", name, error.what()));
  }
  return activation;
}

}  // namespace

MoeLayer::MoeLayer(const Checkpoint& checkpoint, Index layer)
    : checkpoint_(checkpoint), block_(block_of(checkpoint, layer)) {
  const JsonView config = checkpoint.text_config();
  if (!is_gpt_oss(checkpoint)) activation_ = activation_in(config);
  const bool mixtral = !checkpoint.names_starting_with(block_ + ".experts.0.w1.").empty();
  projections_ = mixtral ? kMixtralProjections : kProjections;

  const Index count = expert_count_in(config).integer_in(1, kMostExperts);
  stacked_ = !checkpoint.names_starting_with(block_ + ".experts.gate_up_proj").empty();
  if (!activation_.gated() &&
      (stacked_ || !checkpoint.names_starting_with(module_name(0, 0) + ".").empty())) {
    config["hidden_act"].reject("is relu2, which is supported only in experts without a gate");
  }
  for (Index expert = 0; expert < count; ++expert) {
    experts_.push_back(stacked_ ? read_stacked_expert(expert) : read_expert(expert));
    experts_.back().activation = activation_;
    require_sizes(experts_.back(), expert);
  }
}

std::vector<Index> MoeLayer::layers_in(const Checkpoint& checkpoint) {
  std::vector<Index> layers;
  for (const auto& [layer, block] : moe_blocks(checkpoint)) layers.push_back(layer);
  return layers;
}

DType MoeLayer::dtype() const {
  const JsonView named = checkpoint_.dtype_name();
  const std::string name = named.text_or("bfloat16");
  try {
    return activation_type(name);
  } catch (const InputError& error) {
    throw InputError(named.file(), error.what());
  }
}

Index MoeLayer::top_k() const {
  return checkpoint_.text_config()["num_experts_per_tok"].integer_in(1, std::ssize(experts_));
}

Router MoeLayer::router() const {
  const JsonView config = checkpoint_.text_config();
  require_text(config["scoring_func"], "softmax");
  require_text(config["topk_method"], "greedy");
  if (const JsonView factor = config["routed_scaling_factor"];
      factor.present() && factor.real() != 1) {
    factor.reject("is not 1, which is not supported");
  }
  const bool gpt_oss = experts_.front().gpt_oss != nullptr;
  const StoredModule module(checkpoint_, block_ + (gpt_oss ? ".router" : ".gate"));
  for (const char* suffix : {"bias", "e_score_correction_bias"}) {
    if (module.has(suffix) && !gpt_oss)
      module.reject(suffix, "is a router bias, which is not supported");
  }
  SharedWeights weights = decode_module(module).weights;
  const Shape shape{weights->rows(), weights->cols()};
  if (const Shape wanted{std::ssize(experts_), experts_.front().hidden()}; shape != wanted) {
    module.reject("weight",
                  fmt::format("is {}, and should be {}", to_string(shape), to_string(wanted)));
  }
  // These two architectures have no key for it, and always renormalize.
  const bool always = gpt_oss || config["model_type"].text_or("") == "mixtral";
  return {std::move(weights), top_k(), config["norm_topk_prob"].boolean_or(always),
          gpt_oss ? biases_of(module, {0, std::ssize(experts_)}, 1) : std::vector<double>()};
}

void MoeLayer::require_no_shared_experts() const {
  for (const std::string& name : checkpoint_.names_starting_with(block_ + ".shared_expert")) {
    checkpoint_.reject(name, "belongs to a shared expert, which is not supported");
  }
}

TensorMap MoeLayer::stacked_tensors() const {
  TensorMap stacked;
  if (stacked_) {
    const std::string prefix = block_ + ".experts.";
    for (const std::string& name : checkpoint_.names_starting_with(prefix))
      stacked.emplace(name.substr(prefix.size()), checkpoint_.tensor(name));
    return stacked;
  }
  for (std::size_t projection = 0; projection < projections_.size(); ++projection) {
    const std::string first = module_name(0, projection) + ".";
    for (const std::string& name : checkpoint_.names_starting_with(first)) {
      const std::string suffix = name.substr(first.size());
      const Tensor& model = checkpoint_.tensor(name);
      std::vector<Tensor> parts;
      parts.reserve(experts_.size());
      for (Index expert = 0; expert < std::ssize(experts_); ++expert) {
        parts.push_back(StoredModule(checkpoint_, module_name(expert, projection))
                            .tensor(suffix, model.dtype(), model.shape()));
      }
      stacked.emplace(kProjections[projection] + "." + suffix, stack(parts));
    }
  }
  return stacked;
}

std::string MoeLayer::module_name(Index expert, std::size_t projection) const {
  return fmt::format("{}.experts.{}.{}", block_, expert, projections_[projection]);
}

SharedWeights MoeLayer::read(const StoredModule& module) {
  const bool gpt_oss = stacked_ && is_gpt_oss(checkpoint_);
  if (module.has("bias") && !gpt_oss)
    module.reject("bias", "is an expert bias, which is not supported");
  DecodedModule decoded = decode_module(module);
  if (!std::exchange(has_scheme_, true)) scheme_ = decoded.scheme;
  uniform_ = uniform_ && decoded.scheme == scheme_;
  quantizes_activations_ |= decoded.scheme.activations != Activations::kFloat;
  return std::move(decoded.weights);
}

Expert MoeLayer::read_expert(Index expert) {
  const auto projection = [&](std::size_t which) {
    return read({checkpoint_, module_name(expert, which)});
  };
  const SharedWeights first = projection(activation_.gated() ? 0 : 1);
  return {first, activation_.gated() ? projection(1) : first, projection(2)};
}

Expert MoeLayer::read_stacked_expert(Index expert) {
  const StoredModule first(checkpoint_, block_ + ".experts.gate_up_proj", expert);
  const StoredModule second(checkpoint_, block_ + ".experts.down_proj", expert);
  SharedWeights gate_up = read(first);
  SharedWeights down = read(second);
  // Some architectures store float experts with the inputs first. No sizes fit both ways.
  if (!scheme_.quantized() && gate_up->cols() == 2 * down->rows() &&
      gate_up->rows() == down->cols()) {
    gate_up = transposed_float_weights(first.tensor("weight"));
    down = transposed_float_weights(second.tensor("weight"));
  }
  const Index units = gate_up->rows() / 2;
  if (!is_gpt_oss(checkpoint_))
    return {some_rows(gate_up, {0, units}, 1), some_rows(gate_up, {units, units}, 1), down};

  const JsonView limit = checkpoint_.text_config()["swiglu_limit"];
  return {
      some_rows(gate_up, {0, units}, 2), some_rows(gate_up, {1, units}, 2), down,
      std::make_shared<GptOssTerms>(GptOssTerms{
          biases_of(first, {0, units}, 2), biases_of(first, {1, units}, 2),
          biases_of(second, {0, down->rows()}, 1), limit.present() ? limit.real() : kGptOssLimit})};
}

void MoeLayer::require_sizes(const Expert& expert, Index number) const {
  const WeightMatrix& gate = *experts_.front().gate;
  const Index hidden = checkpoint_.text_config()["hidden_size"].integer_or(gate.cols());
  const std::array matrices{expert.gate, expert.up, expert.down};
  for (std::size_t projection = 0; projection < matrices.size(); ++projection) {
    const Shape wanted = projection == 2 ? Shape{hidden, gate.rows()} : Shape{gate.rows(), hidden};
    const Shape shape{matrices[projection]->rows(), matrices[projection]->cols()};
    if (shape == wanted) continue;
    throw InputError(checkpoint_.directory(),
                     fmt::format("{} is {}, and should be {}", module_name(number, projection),
                                 to_string(shape), to_string(wanted)));
  }
}

}  // namespace qc
