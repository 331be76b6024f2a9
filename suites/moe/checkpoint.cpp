// The whole path on a checkpoint that the user gives.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/cases/moe/fp8_space.hpp"
#include "generators/cases/quantize/quant_case.hpp"
#include "references/formats/methods/method.hpp"
#include "references/model/moe_layer.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/common/schemes.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

bool has_identical_units(const Expert& expert) {
  std::vector<double> first(expert.hidden());
  std::vector<double> other(expert.hidden());
  expert.up.weights->dequantize_row(0, first);
  for (Index row = 1; row < expert.intermediate(); ++row) {
    expert.up.weights->dequantize_row(row, other);
    if (other != first) return false;
  }
  return expert.intermediate() > 1;
}

/// The layer's weights and sizes, without tokens.
MoeCase case_of(const MoeLayer& layer, Parallelism parallelism) {
  const Expert& expert = layer.experts().front();
  return {.scheme = layer.scheme().weight_only(),
          .dtype = layer.dtype(),
          .experts = std::ssize(layer.experts()),
          .top_k = layer.top_k(),
          .hidden = expert.hidden(),
          .intermediate = expert.intermediate(),
          .parallelism = parallelism,
          .stacked = layer.stacked()};
}

/// Reads a layer to send tokens through. Throws InputError if it holds placeholders, as a model
/// that was saved before it was initialized does: the units of each expert are then alike and round
/// alike, and a bound takes their errors to be independent.
MoeLayer layer_to_check(const Checkpoint& checkpoint, Index number) {
  MoeLayer layer(checkpoint, number);
  if (!std::ranges::all_of(layer.experts(), has_identical_units)) return layer;
  throw InputError(checkpoint.directory(),
                   "the experts of " + layer.block() +
                       " have the same weights in every row, so no error bound holds for them");
}

/// With its router and its shared experts.
Index bytes_of(const Checkpoint& checkpoint, const MoeLayer& layer) {
  Index bytes = 0;
  for (const std::string& name : checkpoint.names_starting_with(layer.block() + "."))
    bytes += checkpoint.tensor(name).size_in_bytes();
  return bytes;
}

/// What no declaration covers, so that an implementation may refuse the layer.
std::optional<std::string> beyond_any_declaration(const Checkpoint& checkpoint,
                                                  const MoeLayer& layer) {
  if (!layer.uniform()) return "several schemes in one layer";
  if (scales_divide(checkpoint.quantization_config())) return "scales that divide";
  return std::nullopt;
}

/// Throws Skip if the layer does not split over the case's ranks.
void require_even_split(const MoeCase& moe_case) {
  const auto [tp, ep] = moe_case.parallelism;
  if (moe_case.intermediate % tp != 0 || ep > moe_case.experts) {
    throw Skip("the layer does not split over that many ranks");
  }
}

/// One quantization serves all experts, so engines take the largest scale that any of them stores.
InputScale merged_input_scale(const MoeLayer& layer, bool of_down) {
  const std::vector<InputScale> scales = layer.input_scales(of_down);
  if (!layer.scheme().activations->symmetric &&
      std::ranges::count(scales, scales.front()) != std::ssize(scales))
    throw Skip(
        "the experts' inputs have different zero points, which engines merge in different ways");
  return std::ranges::max(scales, {}, &InputScale::scale);
}

/// The layer's scheme, with the activations that the support holds an implementation to. Throws
/// Skip if it does not say.
Scheme scheme_to_judge(const MoeLayer& layer, const MoeSupport& support) {
  const Scheme& asked = layer.scheme();
  if (!support.only_usual_activations) {
    const std::optional<Scheme> judged = support.judged_as(asked);
    if (judged && (layer.uniform() || !layer.quantizes_activations() ||
                   (!judged->activations && support.has(kWeightOnly))))
      return *judged;
    if (!layer.quantizes_activations()) throw Skip("float is not in moe.activations");
    throw Skip(
        "the config asks for quantized activations, and none of moe.activations, fp8.layouts and "
        "the feature weight-only says what becomes of them");
  }
  if (!asked.activations) throw Skip("the config leaves activations float");
  if (std::ranges::count(support.layouts, asked.layout) == 0)
    throw Skip(fmt::format("{} is not in {}.layouts", asked.layout, support.family));
  if (!layer.uniform()) throw Skip("the layer has several schemes");
  if (asked.has_static_activations() && !support.has(kStaticScales))
    throw Skip("the feature static-scales is not declared");
  if (!has_usual_activations(asked))
    throw Skip("the config quantizes activations unlike the weights, and the reference cannot");
  for (const MoeExtra extra : extras_of(layer.experts().front().activation))
    require_extra(support, extra);
  return asked;
}

/// A case with an "fp8_type" is of `fp8.checkpoint`, on the first ranks that are declared.
void matches_reference(const Params& params, Trial& trial) {
  const Checkpoint checkpoint(params.text("checkpoint"));
  const MoeLayer layer(checkpoint, params.integer("layer"));
  const bool fp8 = params.has("fp8_type");
  const MoeSupport support = (fp8 ? fp8_layer_support : moe_support)(trial.declaration());
  MoeCase moe_case = case_of(layer, fp8 ? Parallelism{support.tp.front(), support.ep.front()}
                                        : Parallelism{params.size("tp"), params.size("ep")});
  moe_case.tokens = params.size("tokens");
  moe_case.seed = params.seed();
  require_even_split(moe_case);
  RoutedTokens tokens = make_tokens(moe_case);

  moe_case.scheme = scheme_to_judge(layer, support);
  if (fp8) moe_case.scheme = running_as(moe_case.scheme, fp8_type_named(params.text("fp8_type")));
  LayerSource source{checkpoint.directory(), params.integer("layer"), layer.block(),
                     layer.experts(), moe_case.scheme};
  if (moe_case.scheme.has_static_activations())
    source.input_scales = {merged_input_scale(layer, false), merged_input_scale(layer, true)};
  if (const auto& activations = moe_case.scheme.activations) {
    const Quantizer quantizer = Quantizer::of(*activations, source.input_scales.hidden_states);
    tokens.hidden_states = without_ties(
        tokens.hidden_states, as_declared(quantizer, trial.declaration(), support.family));
  }

  std::optional<std::string> reason = beyond_any_declaration(checkpoint, layer);
  if (!reason) reason = support.unsupported(moe_case);
  // The layer is on disk already. Its cases only share the room that it takes when it is sent.
  const bool loaded = loads_checkpoints(trial.declaration(), support.family);
  trial.reusable<bool>(fmt::format("{} {}", params.text("checkpoint"), layer.block()),
                       room_to_send(bytes_of(checkpoint, layer), loaded, trial.declaration()),
                       [](const std::filesystem::path&) { return true; });
  trial.allow_refusal_if(reason, [&] {
    LayerUnderTest(trial, source, moe_case.parallelism).check_sample(tokens, moe_case.seed);
  });
}

std::vector<Index> token_counts(Tier tier) {
  std::vector<Index> counts{1, 5, 16};
  if (tier > Tier::kQuick) counts.push_back(real_token_counts(tier).back());
  return counts;
}

bool splits_fit(const MoeSupport& support, const MoeLayer& layer, Parallelism parallelism) {
  MoeCase moe_case = case_of(layer, parallelism);
  moe_case.scheme = support.judged_as(layer.scheme()).value_or(moe_case.scheme);
  return parallelism.ep <= moe_case.experts && !support.unsupported(moe_case);
}

std::unique_ptr<CaseSpace> fp8_cases(const Scope& scope) {
  require_whole_path(scope.declaration, "fp8");
  const MoeSupport support = fp8_layer_support(scope.declaration);
  const Checkpoint checkpoint(scope.checkpoint);
  std::vector<Index> layers = layers_to_check(StoredBlock::layers_in(checkpoint), scope.tier);
  std::string reason = "the checkpoint has no layer with routed experts";
  std::erase_if(layers, [&](Index layer) {
    try {
      scheme_to_judge(layer_to_check(checkpoint, layer), support);
      return false;
    } catch (const Skip& skip) {
      reason = skip.what();
      return true;
    }
  });
  if (layers.empty()) throw Skip(reason);
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"checkpoint", std::vector{checkpoint_parameter(scope)}},
      {"layer", layers},
      {"tokens", std::vector<Index>{1, 5}},
      {"fp8_type", declared_fp8_types(scope.declaration, "fp8.moe")},
  });
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  const Checkpoint checkpoint(scope.checkpoint);
  const std::vector<Index> layers = layers_to_check(StoredBlock::layers_in(checkpoint), scope.tier);
  if (layers.empty()) throw Skip("the checkpoint has no layer with routed experts");
  // Reading each layer now reports a damaged file before anything runs.
  std::vector<MoeLayer> opened;
  opened.reserve(layers.size());
  for (const Index layer : layers) opened.push_back(layer_to_check(checkpoint, layer));

  require_whole_path(scope.declaration);
  const MoeSupport support = moe_support(scope.declaration);
  if (support.layouts.empty()) throw Skip("moe.layouts is empty");
  // Past the first, only the splits that every layer takes: a refusal would check nothing.
  const auto splits = [&](std::vector<Index> sizes, Index Parallelism::* kind) {
    std::erase_if(sizes, [&, first = sizes.front()](Index size) {
      Parallelism parallelism{support.tp.front(), support.ep.front()};
      parallelism.*kind = size;
      return size != first && std::ranges::any_of(opened, [&](const MoeLayer& layer) {
               return !splits_fit(support, layer, parallelism);
             });
    });
    return sizes;
  };
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"checkpoint", std::vector{checkpoint_parameter(scope)}},
      {"layer", layers},
      {"tokens", token_counts(scope.tier)},
      {"tp", splits(support.tp, &Parallelism::tp)},
      {"ep", splits(support.ep, &Parallelism::ep)},
  });
}

}  // namespace

Property moe_checkpoint_property() {
  return {.id = "moe.checkpoint",
          .summary = "a real checkpoint's experts give the reference's output",
          .cases = 12,
          .space = cases,
          .check = matches_reference,
          .input = Input::kSafetensors};
}

Property fp8_checkpoint_property() {
  return {.id = "fp8.checkpoint",
          .summary = "a real w8a8 or w4a4 checkpoint's experts give the reference's output",
          .cases = 6,
          .space = fp8_cases,
          .check = matches_reference,
          .input = Input::kSafetensors};
}

}  // namespace qc
