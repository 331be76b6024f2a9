#include "suites/loading/support.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/methods/methods.hpp"
#include "suites/harness/check/failure.hpp"

namespace qc {
namespace {

/// A word of the form "NAME" or "SCOPE:NAME".
struct Scoped {
  explicit Scoped(const std::string& word)
      : scope(word.substr(0, word.find(':') == std::string::npos ? 0 : word.find(':'))),
        name(word.substr(word.find(':') + 1)) {}

  std::string scope;
  std::string name;
};

bool can_take(const LoadRequest& request, const Scheme& scheme) {
  return request.method.empty() ||
         find_by_id(kMethodOverrides, request.method, "method").takes(scheme);
}

}  // namespace

LoadingSupport::LoadingSupport(const Declaration& declaration)
    : shapes_(declaration.words("loading.exclude_shapes")),
      families_(declaration.words("loading.families")),
      refuses_(declaration.words("loading.refuses")) {
  weights_.dtypes = declaration.dtypes("loading");
  weights_.layouts = declaration.words("loading.layouts");
  weights_.features = declaration.words("loading.features");
  weights_.bits = declaration.integers("loading.bits");
  weights_.group_sizes = declaration.integers("loading.group_sizes");
  weights_.tp = declaration.integers("loading.tp");
  for (const std::string& word : declaration.words("loading.methods")) {
    const Scoped method(word);
    require_name(method.name, ids_of(kMethodOverrides), "method");
    named_methods_.push_back({method.name, method.scope});
  }
}

bool LoadingSupport::claims(const std::string& layout, const ExcludeShape& shape) const {
  return shape.fits(layout) && std::ranges::any_of(shapes_, [&](const std::string& word) {
           const Scoped claim(word);
           return (claim.name == shape.id || claim.name == claimed_by(shape)) &&
                  (claim.scope.empty() || claim.scope == encoder_of(layout).quant_method);
         });
}

void LoadingSupport::require_refusal_of(std::string_view fault) const {
  if (std::ranges::count(refuses_, fault) == 0)
    throw Skip(fmt::format("loading.refuses does not list {}", fault));
}

LoadingSupport& LoadingSupport::for_outputs() {
  for_outputs_ = true;
  return *this;
}

ModelChoices LoadingSupport::choices(const std::function<bool(const ExcludeShape&)>& wanted,
                                     const std::vector<LoadRequest>& requests) const {
  MoeSupport declared = weights_;
  if (!for_outputs_) declared.features.emplace_back(kWeightOnly);
  const std::vector<Scheme> all = declared.schemes();
  ModelChoices result{.families = families_, .dtypes = dtypes()};
  for (const LoadRequest& request : requests) {
    for (const Encoder& encoder : encoders()) {
      std::vector<Scheme> schemes = all;
      std::erase_if(schemes, [&](const Scheme& scheme) {
        return scheme.layout != encoder.id || !can_take(request, scheme);
      });
      if (schemes.empty()) continue;
      for (const ExcludeShape& shape : exclude_shapes()) {
        if (wanted(shape) && claims(encoder.id, shape))
          result.combinations.push_back({schemes, &shape, request});
      }
    }
  }
  return result;
}

ModelCase small_model(const Scheme& scheme, const ModelFamily& family, DType dtype, Index tp) {
  ModelCase model{.scheme = scheme,
                  .dtype = dtype,
                  .exclude = "exact-names",
                  .shape = {&family, 2},
                  .float_layers = {0},
                  .tp = tp};
  model.fit_sizes().shape.dense_layers = 0;
  model.shape.experts = model.shape.top_k;
  return model;
}

std::unique_ptr<CaseSpace> cases_or_skip(ModelChoices choices) {
  std::unique_ptr<CaseSpace> space = model_cases(std::move(choices));
  if (!space) throw Skip("no declared layout, exclude shape and family make such a model");
  return space;
}

}  // namespace qc
