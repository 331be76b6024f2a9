#include "generators/model/case.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <sstream>

#include <fmt/format.h>

#include "generators/layouts/encoder.hpp"
#include "generators/model/exclude_shapes.hpp"

namespace qc {
namespace {

/// The narrowest tile of the usual 4-bit kernels.
constexpr Index kLeastSize = 64;
constexpr Index kExperts = 4;
constexpr Index kTopK = 2;

std::vector<Index> numbers_in(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<Index>(stream), {}};
}

bool well_formed(const ModelCase& model_case) {
  const ModelShape& shape = model_case.shape;
  const ModelFamily& family = *shape.family;
  const Index unit = std::lcm(kHeadSize, natural_size_unit(model_case.scheme));
  const auto splits = [&](Index size) {
    return size > 0 && size % unit == 0 && size % (kHeadSize * model_case.tp) == 0;
  };
  const auto is_layer = [&](Index layer) { return layer >= 0 && layer < shape.layers; };
  const ExcludeShape& exclude = exclude_shape(model_case.exclude);
  const auto can_stay_float = [&](Index layer) {
    return is_layer(layer) && (layer >= shape.dense_layers || keeps_whole_layers(exclude));
  };
  const bool experts_fit = splits(shape.expert_width) && shape.top_k > 0 &&
                           shape.top_k <= shape.experts && shape.experts > 1;
  return can_be_generated(model_case.scheme) &&
         !encoder_of(model_case.scheme.layout).is_unpacked() &&
         !model_case.scheme.has_static_activations() &&
         exclude.fits(model_case.scheme.layout, family) && shape.hidden % unit == 0 &&
         splits(shape.width) && shape.dense_layers >= 0 &&
         (family.mixes_layers || shape.dense_layers == 0) &&
         (!family.has_experts() || experts_fit) &&
         (!family.has_vision || splits(shape.vision_width)) && is_layer(model_case.layer) &&
         !model_case.float_layers.empty() &&
         std::ranges::all_of(model_case.float_layers, can_stay_float);
}

}  // namespace

void ModelCase::fields(Fields& fields) {
  std::string family(shape.family == nullptr ? "" : shape.family->id);
  std::string layers_kept_float = fmt::format("{}", fmt::join(float_layers, " "));
  scheme_fields(fields, scheme);
  fields.dtype("dtype", dtype);
  fields.text("exclude", exclude);
  fields.text("family", family);
  fields.size("layers", shape.layers);
  fields.integer("dense_layers", shape.dense_layers);
  fields.size("hidden", shape.hidden);
  fields.size("width", shape.width);
  fields.integer("experts", shape.experts);
  fields.integer("top_k", shape.top_k);
  fields.integer("expert_width", shape.expert_width);
  fields.integer("vision_width", shape.vision_width);
  fields.text("float_layers", layers_kept_float);
  fields.integer("layer", layer);
  fields.size("tp", tp);
  fields.text("method", request.method);
  fields.text("platform", request.platform);
  fields.text("backend", request.backend);
  fields.integer("seed", seed);
  if (!fields.reading()) return;
  shape.family = &model_family(family);
  float_layers = numbers_in(layers_kept_float);
}

ModelCase ModelCase::from(const Params& params) {
  auto result = Fields::read<ModelCase>(params);
  if (!well_formed(result)) throw InputError("no such model can exist: " + to_string(params));
  return result;
}

ModelCase& ModelCase::fit_sizes() {
  const ModelFamily& family = *shape.family;
  shape.hidden = std::lcm(kLeastSize, natural_size_unit(scheme));
  shape.width = shape.hidden * tp;
  // That architecture takes a head's size from the hidden size, and not from its config.
  if (family.attention == Attention::kBiased) shape.hidden = 2 * shape.width;
  shape.dense_layers = family.mixes_layers ? 1 : 0;
  shape.experts = family.has_experts() ? kExperts : 0;
  shape.top_k = family.has_experts() ? kTopK : 0;
  shape.expert_width = family.has_experts() ? shape.width : 0;
  shape.vision_width = family.has_vision ? shape.width : 0;
  return *this;
}

bool ModelCase::is_float_layer(Index number) const {
  return std::ranges::count(float_layers, number) != 0;
}

}  // namespace qc
