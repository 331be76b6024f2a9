#include "generators/model/case.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <sstream>

#include <fmt/format.h>

#include "generators/layouts/encoder.hpp"
#include "generators/model/exclude_shapes.hpp"
#include "generators/cases/moe/case.hpp"
#include "generators/weights/scheme_params.hpp"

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
  return std::ranges::count(encoder_of(model_case.scheme.layout).schemes, model_case.scheme) != 0 &&
         exclude.fits(model_case.scheme.layout, family) && shape.hidden % unit == 0 &&
         splits(shape.width) && shape.dense_layers >= 0 &&
         (family.mixes_layers || shape.dense_layers == 0) &&
         (!family.has_experts() || experts_fit) &&
         (!family.has_vision || splits(shape.vision_width)) && is_layer(model_case.layer) &&
         !model_case.float_layers.empty() &&
         std::ranges::all_of(model_case.float_layers, can_stay_float);
}

}  // namespace

ModelCase ModelCase::from(const Params& params) {
  // Apart, since GCC 12 destroys a nested aggregate twice if a later member throws.
  const LoadRequest request{params.text("method"), params.text("platform"), params.text("backend")};
  const ModelCase result{
      .scheme = scheme_in(params),
      .dtype = params.dtype(),
      .exclude = params.text("exclude"),
      .shape = {&model_family(params.text("family")), params.size("layers"),
                params.integer("dense_layers"), params.size("hidden"), params.size("width"),
                params.integer("experts"), params.integer("top_k"), params.integer("expert_width"),
                params.integer("vision_width")},
      .float_layers = numbers_in(params.text("float_layers")),
      .layer = params.integer("layer"),
      .tp = params.size("tp"),
      .request = request,
      .seed = params.seed(),
  };
  if (!well_formed(result)) throw InputError("no such model can exist: " + to_string(result));
  return result;
}

Params ModelCase::params() const {
  const Params rest{
      {"dtype", std::string(name_of(dtype))},
      {"exclude", exclude},
      {"family", std::string(shape.family->id)},
      {"layers", shape.layers},
      {"dense_layers", shape.dense_layers},
      {"hidden", shape.hidden},
      {"width", shape.width},
      {"experts", shape.experts},
      {"top_k", shape.top_k},
      {"expert_width", shape.expert_width},
      {"vision_width", shape.vision_width},
      {"float_layers", fmt::format("{}", fmt::join(float_layers, " "))},
      {"layer", layer},
      {"tp", tp},
      {"method", request.method},
      {"platform", request.platform},
      {"backend", request.backend},
      {"seed", seed},
  };
  return with_scheme(scheme, rest);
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

std::string to_string(const ModelCase& model_case) {
  const ModelShape& shape = model_case.shape;
  const LoadRequest& request = model_case.request;
  std::string text = fmt::format("{}, {}; exclude shape {}; {}, {} layers, hidden {}",
                                 to_string(model_case.scheme), name_of(model_case.dtype),
                                 model_case.exclude, shape.family->id, shape.layers, shape.hidden);
  if (shape.family->has_experts())
    text += fmt::format(", {} experts of width {}", shape.experts, shape.expert_width);
  if (shape.family->has_vision) text += fmt::format(", vision width {}", shape.vision_width);
  if (model_case.tp > 1) text += fmt::format("; TP {}", model_case.tp);
  if (!request.method.empty()) text += "; as " + request.method;
  if (!request.platform.empty()) text += "; on " + request.platform;
  if (!request.backend.empty()) text += "; back end " + request.backend;
  return text;
}

}  // namespace qc
