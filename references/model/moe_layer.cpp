#include "references/model/moe_layer.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/dense_layer.hpp"

namespace qc {
namespace {

constexpr Index kMostExperts = 1 << 16;

/// How the names in a block begin, for the two parts that are not routed experts.
constexpr std::string_view kRouterParts =
    "gate. router. expert_bias e_score_correction_bias experts.e_score_correction_bias";
constexpr std::string_view kSharedParts =
    "shared_expert. shared_experts. shared_expert_gate. shared_mlp.";

/// The full names of the language model's blocks that have experts, by layer.
std::map<Index, std::set<std::string>> moe_blocks(const Checkpoint& checkpoint) {
  std::set<std::string> all;
  for (const std::string& name : checkpoint.names_starting_with("")) {
    if (const std::size_t experts = name.find(".experts."); experts != std::string::npos)
      all.emplace(name, 0, experts);
  }
  std::map<Index, std::set<std::string>> blocks;
  for (const std::string& block : all) {
    if (const std::optional<Index> layer = language_layer_of(block)) blocks[*layer].insert(block);
  }
  if (!blocks.empty() || all.empty()) return blocks;
  throw InputError(
      checkpoint.directory(),
      fmt::format("has experts in {}, but in no layer of a known language model", *all.begin()));
}

std::string block_of(const Checkpoint& checkpoint, Index layer) {
  const std::set<std::string> blocks = moe_blocks(checkpoint)[layer];
  if (blocks.size() == 1) return *blocks.begin();
  throw InputError(checkpoint.directory(),
                   blocks.empty()
                       ? fmt::format("layer {} has no experts; the layers with experts are {}",
                                     layer, to_string(MoeLayer::layers_in(checkpoint)))
                       : fmt::format("layer {} has experts in both {} and {}", layer,
                                     *blocks.begin(), *blocks.rbegin()));
}

bool is_part_of(const std::string& block, std::string_view parts, std::string_view tensor) {
  tensor.remove_prefix(block.size() + 1);
  return std::ranges::any_of(split(parts, ' '), [&](std::string_view part) {
    return part.ends_with('.') ? tensor.starts_with(part) : tensor == part;
  });
}

[[noreturn]] void reject_unread(const Checkpoint& checkpoint, const std::string& tensor) {
  checkpoint.reject(tensor, "is part of the MoE block, and what it does is not supported");
}

void add_tensors_of(const StoredModule& module, const Scheme& scheme,
                    std::set<std::string>& names) {
  std::ranges::move(tensors_read(module, scheme), std::inserter(names, names.end()));
}

/// Some layouts keep a module's settings as JSON in a tensor of bytes, whose length then varies.
void pad_alike(std::vector<Tensor>& texts) {
  const Index longest = std::ranges::max(texts, {}, &Tensor::size).size();
  for (Tensor& text : texts)
    text = Tensor::generate(DType::kU8, {longest},
                            [&](Index i) { return i < text.size() ? text.at(i) : ' '; });
}

std::vector<double> biases_of(const StoredModule& module, Range rows, Index step,
                              std::string_view suffix = "bias") {
  const Tensor stored = module.tensor(suffix, module.tensor(suffix).dtype(), {rows.count * step});
  std::vector<double> biases(rows.count);
  for (Index i = 0; i < rows.count; ++i) biases[i] = stored.at(rows.first + i * step);
  return biases;
}

}  // namespace

MoeLayer::MoeLayer(const Checkpoint& checkpoint, Index layer, std::optional<Activation> activation)
    : checkpoint_(checkpoint),
      block_(block_of(checkpoint, layer)),
      spec_(checkpoint.config()),
      family_(block_spec_.moe_family()) {
  require_known_settings(checkpoint.quantization_config());
  activation_ = activation ? *activation : block_spec_.activation();
  const bool mixtral = !checkpoint.names_starting_with(block_ + ".experts.0.w1.").empty();
  projections_ = mixtral ? kMixtralProjections : kProjections;

  stacked_ = family_.is_gpt_oss() ||
             !checkpoint.names_starting_with(block_ + ".experts.gate_up_proj").empty();
  if (!activation_.gated() &&
      (stacked_ || !checkpoint.names_starting_with(module_name(0, 0) + ".").empty())) {
    checkpoint.config().text()[family_.activation_key].reject(
        "is relu2, which is supported only in experts without a gate");
  }
  const Index count = spec_.required(ModelSpec::Size::kExperts, kMostExperts);
  for (Index expert = 0; expert < count; ++expert) {
    experts_.push_back(stacked_ ? read_stacked_expert(expert) : read_expert(expert));
    experts_.back().activation = activation_;
    require_sizes(experts_.back(), expert);
  }
  if (stacked_) require_stack_heights();
  for (const std::string& name : unread_tensors()) {
    if (!is_part_of(block_, kRouterParts, name) && !is_part_of(block_, kSharedParts, name))
      reject_unread(checkpoint, name);
  }
}

std::vector<Index> MoeLayer::layers_in(const Checkpoint& checkpoint) {
  std::vector<Index> layers;
  for (const auto& [layer, block] : moe_blocks(checkpoint)) layers.push_back(layer);
  return layers;
}

DType MoeLayer::dtype() const {
  return float_type_of(checkpoint_);
}

Index MoeLayer::top_k() const {
  return spec_.required(ModelSpec::Size::kTopK, spec_.experts());
}

std::vector<InputScale> MoeLayer::input_scales(bool of_down) const {
  std::vector<InputScale> scales;
  const std::string stack = block_ + (of_down ? ".experts.down_proj" : ".experts.gate_up_proj");
  Range projections = activation_.gated() ? Range{0, 2} : Range{1, 1};
  if (of_down) projections = {2, 1};
  for (Index expert = 0; expert < std::ssize(experts_); ++expert) {
    for (Index which = projections.first; which < projections.end(); ++which) {
      scales.push_back(input_scale_of(stacked_
                                          ? StoredModule(checkpoint_, stack, expert)
                                          : StoredModule(checkpoint_, module_name(expert, which)),
                                      scheme_));
    }
  }
  return scales;
}

void MoeLayer::require_only_routed_experts() const {
  for (const std::string& name : unread_tensors()) {
    if (is_part_of(block_, kSharedParts, name))
      checkpoint_.reject(name, "belongs to a shared expert, which is not supported");
  }
  block_spec_.require_only_routed_experts();
}

Router MoeLayer::router() const {
  Router router = block_spec_.router();
  const Range experts{0, std::ssize(experts_)};
  const StoredModule module(checkpoint_, fmt::format("{}.{}", block_, family_.router_module));
  const DecodedModule decoded = decode_module(module);
  router.weights = decoded.weights;
  const Shape shape{router.weights->rows(), router.weights->cols()};
  if (const Shape wanted{experts.count, experts_.front().hidden()}; shape != wanted) {
    module.reject("weight",
                  fmt::format("is {}, and should be {}", to_string(shape), to_string(wanted)));
  }

  std::set<std::string> read;
  add_tensors_of(module, decoded.scheme, read);
  if (family_.is_gpt_oss()) {
    router.bias = biases_of(module, experts, 1);
    read.insert(module.full_name("bias"));
  }
  if (const std::string_view name = block_spec_.choice_bias(); !name.empty()) {
    const StoredModule block(checkpoint_, block_);
    router.choice_bias = biases_of(block, experts, 1, name);
    read.insert(block.full_name(name));
  }
  for (const std::string& name : unread_tensors()) {
    if (!read.contains(name)) reject_unread(checkpoint_, name);
  }
  return router;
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
      const bool is_text = model.dtype() == DType::kU8 && model.shape().size() == 1;
      for (Index expert = 0; expert < std::ssize(experts_); ++expert) {
        const StoredModule module(checkpoint_, module_name(expert, projection));
        parts.push_back(is_text ? module.tensor(suffix)
                                : module.tensor(suffix, model.dtype(), model.shape()));
      }
      if (is_text) pad_alike(parts);
      stacked.emplace(fmt::format("{}.{}", kProjections[projection], suffix), stack(parts));
    }
  }
  return stacked;
}

std::string MoeLayer::module_name(Index expert, std::size_t projection) const {
  return fmt::format("{}.experts.{}.{}", block_, expert, projections_[projection]);
}

SharedWeights MoeLayer::read(const StoredModule& module) {
  DecodedModule decoded = decode_module(module);
  add_tensors_of(module, decoded.scheme, read_);
  if (!std::exchange(has_scheme_, true)) scheme_ = decoded.scheme;
  uniform_ = uniform_ && decoded.scheme == scheme_;
  quantizes_activations_ |= decoded.scheme.activations.has_value();
  return std::move(decoded.weights);
}

Expert MoeLayer::read_expert(Index expert) {
  const auto projection = [&](std::size_t which) {
    return read({checkpoint_, module_name(expert, which)});
  };
  const SharedWeights first = projection(activation_.gated() ? 0 : 1);
  return {{first}, {activation_.gated() ? projection(1) : first}, {projection(2)}};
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
  if (gate_up->rows() % 2 != 0) first.reject("weight", "has an odd number of outputs");
  if (!family_.is_gpt_oss())
    return {{some_rows(gate_up, {0, units}, 1)}, {some_rows(gate_up, {units, units}, 1)}, {down}};

  read_.insert({first.full_name("bias"), second.full_name("bias")});
  const auto every_other = [&](Index row) {
    std::vector<double> bias = biases_of(first, {row, units}, 2);
    return Linear{some_rows(gate_up, {row, units}, 2), std::move(bias)};
  };
  const Linear last{down, biases_of(second, {0, down->rows()}, 1)};
  return {every_other(0), every_other(1), last};
}

void MoeLayer::require_stack_heights() const {
  for (const std::string& name : read_) {
    const Tensor& stack = checkpoint_.tensor(name);
    if (!stack.shape().empty() && stack.shape().front() == std::ssize(experts_)) continue;
    checkpoint_.reject(name, fmt::format("is {}, but the config has {} experts",
                                         stack.type_and_shape(), experts_.size()));
  }
}

std::vector<std::string> MoeLayer::unread_tensors() const {
  std::vector<std::string> names =
      checkpoint_.names_starting_with(block_ + (family_.moe_block.empty() ? ".experts." : "."));
  std::erase_if(names, [&](const std::string& name) { return read_.contains(name); });
  return names;
}

void MoeLayer::require_sizes(const Expert& expert, Index number) const {
  const WeightMatrix& gate = *experts_.front().gate.weights;
  const Index hidden = spec_.setting(ModelSpec::Size::kHidden).integer_or(gate.cols());
  const std::array matrices{expert.gate.weights, expert.up.weights, expert.down.weights};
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
