// The dense layers of a real model: generated at its sizes, or read from its checkpoint.

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "generators/cases/linear/data.hpp"
#include "references/base/text.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/dense_layer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/common/schemes.hpp"
#include "suites/linear/linear_under_test.hpp"
#include "suites/linear/properties.hpp"

namespace qc {
namespace {

/// In the declared type and scheme that fit the sizes and are nearest to the model's own.
LinearCase layer_like(const RealSizes& model, const LinearSupport& support, const LinearSize& size,
                      const std::vector<Scheme>& schemes) {
  const bool own_type = std::ranges::count(support.dtypes, model.dtype) != 0;
  const auto layer_in = [&](const Scheme& scheme) {
    return LinearCase{.scheme = scheme,
                      .dtype = own_type ? *model.dtype : support.dtypes.front(),
                      .n = size.outputs,
                      .k = size.inputs,
                      .module = support.modules.front()};
  };
  return layer_in(std::ranges::max(schemes, {}, [&](const Scheme& scheme) {
    return std::pair(!support.unsupported(layer_in(scheme)),
                     likeness(scheme, model.scheme.value_or(schemes.front())));
  }));
}

std::unique_ptr<CaseSpace> real_size_cases(const Scope& scope) {
  const RealSizes model(scope.shapes_from);
  const LinearSupport support = linear_support(scope.declaration);
  const std::vector<Scheme> schemes = support.schemes();
  if (schemes.empty()) throw Skip(support.why_no_schemes());
  std::vector<ListedSpace::Entry> entries;
  Words substitutions;
  for (const LinearSize& size : model.linears) {
    LinearCase layer = layer_like(model, support, size, schemes);
    if (support.unsupported(layer)) continue;
    note_scheme(layer.scheme, model.scheme, substitutions);
    const auto add = [&](Index m, LinearData data) {
      layer.m = m;
      layer.data = data;
      entries.push_back(
          {layer.params(), fmt::format("{} {}x{}, {} of {}", size.name, size.outputs, size.inputs,
                                       kLinearDataNames(data), counted(m, "token"))});
    };
    for (const Index m : real_token_counts(scope.tier)) add(m, LinearData::kDense);
    // Dense sums of thousands of terms have wide bounds, and probes do not.
    add(2, LinearData::kProbe);
  }
  if (entries.empty()) throw Skip("no declared scheme takes the size of any of the model's layers");
  return std::make_unique<ListedSpace>(std::move(entries), std::move(substitutions));
}

/// Stored modules that engines fuse, and the name of the result.
struct Fusion {
  std::string_view name;
  std::string_view shards;
};
constexpr auto kFusions = std::to_array<Fusion>(
    {{"qkv_proj", "q_proj k_proj v_proj"}, {"gate_up_proj", "gate_proj up_proj"}});
constexpr std::string_view kSplitByInputs =
    "o_proj out_proj down_proj w2 wo fc2 dense dense_4h_to_h";

std::string last_part(const std::string& module) {
  return module.substr(module.rfind('.') + 1);
}

/// The module itself, unless the checkpoint holds only its shards.
Words shards_of(const Checkpoint& checkpoint, const std::string& module) {
  const auto fusion = std::ranges::find(kFusions, last_part(module), &Fusion::name);
  if (fusion == kFusions.end() || !checkpoint.names_starting_with(module + ".").empty())
    return {module};
  Words shards;
  for (const std::string_view shard : split(fusion->shards, ' '))
    shards.push_back(module.substr(0, module.rfind('.') + 1).append(shard));
  return shards;
}

/// Engines merge scales that serve a whole matrix, each in its own way, and lose precision by it.
bool fuses_exactly(const std::vector<DenseModule>& shards) {
  const DenseModule& first = shards.front();
  const Quantization& weights = first.scheme.weights;
  return !weights.by_tensor() && weights.scale != ScaleType::kE4m3 && !first.scheme.act_order &&
         std::ranges::all_of(shards, [&](const DenseModule& shard) {
           return shard.scheme == first.scheme && shard.input_scale == first.input_scale &&
                  shard.layer.bias.empty() == first.layer.bias.empty();
         });
}

/// A declared unpacked scheme that holds the same codes, if there is one.
std::optional<Scheme> unpacked_like(const Scheme& stored, const LinearSupport& support) {
  for (const Scheme& scheme : support.schemes()) {
    const Encoder& encoder = encoder_of(scheme.layout);
    if (encoder.is_unpacked() && !encoder.has_matrix_scale && scheme.weights == stored.weights &&
        scheme.act_order == stored.act_order && scheme.activations == stored.activations)
      return scheme;
  }
  return std::nullopt;
}

/// How a checkpoint's module is sent.
struct Plan {
  /// With the activations that the implementation is asked for, and in the layout that it gets.
  LinearCase layer;
  /// Why the implementation may refuse it.
  std::optional<std::string> unsupported;
};

/// Throws Skip if the module cannot be sent, or if the result could not be judged.
Plan plan_for(const Checkpoint& checkpoint, const std::string& module,
              const std::vector<DenseModule>& shards, const LinearSupport& support, Index tp) {
  const DenseModule& first = shards.front();
  LinearCase layer{.scheme = first.scheme,
                   .dtype = float_type_of(checkpoint),
                   .n = 0,
                   .k = first.layer.weights->cols(),
                   .bias = !first.layer.bias.empty(),
                   .tp = tp};
  for (const DenseModule& shard : shards) layer.n = std::gcd(layer.n, shard.layer.weights->rows());
  // Unlike a scheme, a bias that is not declared would go unread, and could not be refused.
  if (layer.bias && !support.has(kBias)) throw Skip("the feature bias is not declared");

  if (decoder_of(first.scheme.layout).stored_group_size != nullptr &&
      layer.k % first.scheme.weights.group_size != 0)
    throw Skip("its groups run on from one row into the next, which cannot be declared");

  const bool declared = std::ranges::count(support.layouts, first.scheme.layout) != 0;
  for (const Scheme& stored : {first.scheme, first.scheme.weight_only()}) {
    const std::optional<Scheme> same_codes =
        declared ? std::nullopt : unpacked_like(stored, support);
    if (!same_codes) continue;
    layer.scheme = *same_codes;
    if (std::ranges::count(support.dtypes, layer.dtype) == 0) layer.dtype = support.dtypes.front();
    return {layer, support.unsupported(layer)};
  }
  if (!declared)
    throw Skip(fmt::format("{} is not in linear.layouts, nor is an unpacked scheme like it",
                           first.scheme.layout));
  const std::optional<Scheme> judged = support.judged_as(first.scheme);
  if (!judged)
    throw Skip(
        "neither linear.activations nor the feature weight-only covers what the config asks for");
  layer.scheme = *judged;
  if (support.modules.back() != LinearModule::kNone)
    layer.module =
        lists(kSplitByInputs, last_part(module)) ? LinearModule::kDown : LinearModule::kUp;
  if (!scales_divide(checkpoint.quantization_config())) return {layer, support.unsupported(layer)};
  if (layer.module == LinearModule::kNone)
    throw Skip("linear.apply takes scales that multiply, and the checkpoint's divide");
  return {layer, "scales that divide"};
}

bool splits_over(Index tp, const Checkpoint& checkpoint, const std::string& module,
                 const std::vector<DenseModule>& shards, const LinearSupport& support) try {
  const Plan plan = plan_for(checkpoint, module, shards, support, tp);
  return plan.layer.module != LinearModule::kNone && !plan.unsupported;
} catch (const Skip&) {
  return false;
}

std::vector<DenseModule> read_shards(const Checkpoint& checkpoint, const std::string& module) {
  std::vector<DenseModule> shards;
  for (const std::string& name : shards_of(checkpoint, module))
    shards.emplace_back(checkpoint, name);
  return shards;
}

/// Those of some layers, under the names that the implementation is to be given.
Words modules_to_check(const Checkpoint& checkpoint, const LinearSupport& support, Tier tier) {
  std::map<Index, Words> by_layer;
  for (const std::string& name : dense_modules_in(checkpoint))
    by_layer[*language_layer_of(name)].push_back(name);
  std::vector<Index> layers;
  layers.reserve(by_layer.size());
  for (const auto& [layer, names] : by_layer) layers.push_back(layer);
  Words modules;
  for (const Index layer : layers_to_check(layers, tier))
    std::ranges::move(by_layer[layer], std::back_inserter(modules));
  if (support.modules.back() == LinearModule::kNone) return modules;

  for (const std::string& name : Words(modules)) {
    for (const Fusion& fusion : kFusions) {
      if (last_part(name) != split(fusion.shards, ' ').front()) continue;
      const std::string fused = name.substr(0, name.rfind('.') + 1).append(fusion.name);
      const Words shards = shards_of(checkpoint, fused);
      const auto is_stored = [&](const std::string& shard) {
        return std::ranges::count(modules, shard) != 0;
      };
      if (!std::ranges::all_of(shards, is_stored)) continue;
      const std::vector<DenseModule> stored = read_shards(checkpoint, fused);
      if (!fuses_exactly(stored) ||
          std::ranges::count(support.layouts, stored.front().scheme.layout) == 0)
        continue;
      std::erase_if(modules,
                    [&](const std::string& each) { return std::ranges::count(shards, each) != 0; });
      modules.push_back(fused);
    }
  }
  return modules;
}

std::unique_ptr<CaseSpace> checkpoint_cases(const Scope& scope) {
  const Checkpoint checkpoint(scope.checkpoint);
  const LinearSupport support = linear_support(scope.declaration);
  std::vector<ListedSpace::Entry> entries;
  for (const std::string& module : modules_to_check(checkpoint, support, scope.tier)) {
    // Reading each module now reports a damaged file before anything runs.
    const std::vector<DenseModule> shards = read_shards(checkpoint, module);
    const auto add = [&](Index m, Index tp) {
      entries.push_back(
          {{{"checkpoint", checkpoint_parameter(scope)}, {"module", module}, {"m", m}, {"tp", tp}},
           fmt::format("{}, {}, TP {}", module, counted(m, "token"), tp)});
    };
    for (const Index m : real_token_counts(scope.tier)) add(m, 1);
    if (support.tp.back() > 1 &&
        splits_over(support.tp.back(), checkpoint, module, shards, support))
      add(5, support.tp.back());
  }
  if (entries.empty()) throw Skip("the checkpoint has no dense layer of a known name");
  return std::make_unique<ListedSpace>(std::move(entries));
}

void checkpoint_matches_reference(const Params& params, Trial& trial) {
  const Checkpoint checkpoint(params.text("checkpoint"));
  const std::string& module = params.text("module");
  const std::vector<DenseModule> shards = read_shards(checkpoint, module);
  const Index tp = params.size("tp");
  const Plan plan = plan_for(checkpoint, module, shards, linear_support(trial.declaration()), tp);
  const LinearCase& layer = plan.layer;
  if (layer.n % layer.n_parts() != 0 || layer.k % layer.k_parts() != 0 ||
      (layer.module == LinearModule::kNone && tp * std::ssize(shards) > 1))
    throw Skip("the module cannot be sent on that many ranks, or in that many shards");

  const DenseModule& first = shards.front();
  LinearSource source{layer.scheme, first.input_scale, layer.kind()};
  for (const DenseModule& shard : shards) source.weights.push_back(shard.layer);
  if (encoder_of(layer.scheme.layout).is_unpacked()) {
    const QuantizedLinear same{std::make_shared<QuantizedMatrix>(
                                   unpacked(*first.layer.weights, layer.scheme, layer.dtype)),
                               first.layer.bias};
    source.tensors = same.tensors(first.input_scale, layer.dtype);
    source.weights.front().weights = same.weights;
    trial.note(fmt::format("{} was sent as {}", first.scheme.layout, layer.scheme.layout));
  } else if (layer.module == LinearModule::kNone) {
    source.tensors = first.tensors;
  } else {
    source.checkpoint = checkpoint.directory();
    source.module = module;
    source.shards = shards_of(checkpoint, module);
  }
  // An implementation keeps a bias in the type of its activations.
  for (Linear& shard : source.weights) {
    for (double& bias : shard.bias) bias = round_to(layer.dtype, bias);
  }
  const Tensor tokens = dense_tokens(layer.scheme, first.input_scale, layer.dtype, params.size("m"),
                                     layer.k, Random(params.seed()));
  trial.allow_refusal_if(plan.unsupported, [&] { check_on_ranks(trial, source, tp, {tokens}); });
}

}  // namespace

std::vector<Property> linear_real_model_properties() {
  return {{.id = "linear.checkpoint",
           .summary = "a real checkpoint's dense modules give the reference's output",
           .space = checkpoint_cases,
           .check = checkpoint_matches_reference,
           .input = Input::kSafetensors},
          {.id = "linear.real_sizes",
           .summary = "a layer of each of a real model's sizes gives the reference's output",
           .space = real_size_cases,
           .check = linear_matches_reference,
           .input = Input::kModelConfig}};
}

}  // namespace qc
