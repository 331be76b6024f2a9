#include "generators/layouts/scheme_support.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

bool lacks(const auto& list, const auto& item) {
  return std::ranges::count(list, item) == 0;
}

/// What all of a layout's schemes share comes with the layout, and need not be declared.
bool implied(const Scheme& scheme, const std::function<bool(const Scheme&)>& shares) {
  return std::ranges::all_of(encoder_of(scheme.layout).schemes, shares);
}

/// No engine runs such a layout with float activations.
bool always_has_integer_activations(const Encoder& encoder) {
  return encoder.asks_for_activations &&
         encoder.activated.front().activations->element == Element::kInteger;
}

/// Where a config could say it either way, checkpoints by tensor are static, and no others are.
bool is_commonly_written(const Scheme& scheme) {
  if (scheme.has_static_activations()) return scheme.weights.by_tensor();
  return !scheme.weights.by_tensor() || encoder_of(scheme.layout).asks_for_activations;
}

/// A layout's schemes with each format of activations, and a checkpoint's FP8 also as fnuz.
std::vector<Scheme> schemes_of(const Encoder& encoder) {
  std::vector<Scheme> schemes = encoder.schemes;
  for (Scheme scheme : encoder.activated) {
    schemes.push_back(scheme);
    if (encoder.is_unpacked() || scheme.activations->element != Element::kE4m3) continue;
    scheme.activations->element = Element::kE4m3Fnuz;
    if (!activations_name(scheme.activations).empty()) schemes.push_back(scheme);
  }
  return schemes;
}

}  // namespace

bool SchemeSupport::has(std::string_view feature) const {
  return !lacks(features, feature);
}

std::vector<Scheme> SchemeSupport::schemes() const {
  std::vector<Scheme> declared;
  for (const Encoder& encoder : all_encoders()) {
    if (lacks(layouts, encoder.id)) continue;
    for (const Scheme& scheme : schemes_of(encoder)) {
      if (!unsupported(scheme) && (!only_usual_activations || is_commonly_written(scheme)))
        declared.push_back(scheme);
    }
  }
  return declared;
}

std::optional<std::string> SchemeSupport::unsupported(const Scheme& scheme) const {
  if (lacks(layouts, scheme.layout)) return "layout " + scheme.layout;
  if (!can_be_judged_in(scheme)) return "quantized activations";
  for (const std::string& feature : features_of(scheme)) {
    const auto has_it = [&](const Scheme& other) { return !lacks(features_of(other), feature); };
    if (!has(feature) && !has(scheme.layout + ":" + feature) && !implied(scheme, has_it))
      return feature;
  }
  const auto same_bits = [&](const Scheme& other) {
    return other.weights.bits == scheme.weights.bits;
  };
  if (lacks(bits, scheme.weights.bits) && !implied(scheme, same_bits))
    return fmt::format("{} bits", scheme.weights.bits);

  const auto same_group = [&](const Scheme& other) {
    return other.weights.group_size == 0 || other.weights.group_size == scheme.weights.group_size;
  };
  if (scheme.weights.group_size != 0 && lacks(group_sizes, scheme.weights.group_size) &&
      !implied(scheme, same_group)) {
    return fmt::format("group {}", scheme.weights.group_size);
  }
  return std::nullopt;
}

std::string SchemeSupport::why_no_schemes() const {
  if (layouts.empty()) return "it applies to no declared layout";
  const Encoder& encoder = encoder_of(layouts.front());
  for (const Scheme& scheme : schemes_of(encoder)) {
    if (!can_be_judged_in(scheme)) continue;
    return fmt::format("no layout has a scheme that is declared; {} with {} would be one",
                       encoder.id, unsupported(scheme).value_or("other sizes"));
  }
  if (!encoder.asks_for_activations)
    return "no declared format of activations goes with " + encoder.id;
  return fmt::format("{} asks for quantized activations: declare the format {}, or the feature {}",
                     encoder.id, activations_name(encoder.activated.front().activations),
                     kWeightOnly);
}

bool SchemeSupport::can_be_judged_in(const Scheme& scheme) const {
  const Encoder& encoder = encoder_of(scheme.layout);
  const std::string format = activations_name(scheme.activations);
  const bool named =
      !lacks(activations, format) || !lacks(activations, scheme.layout + ":" + format);
  if (only_usual_activations) return named && has_usual_activations(scheme);
  if (always_has_integer_activations(encoder)) {
    // Where no format is declared, naming the layout declares its usual one.
    const bool usual = scheme.activations == encoder.activated.front().activations;
    return scheme.activations && (named || (usual && activations == SchemeSupport().activations));
  }
  return named && (scheme.activations || !encoder.asks_for_activations || has(kWeightOnly));
}

std::optional<Scheme> SchemeSupport::judged_as(const Scheme& asked) const {
  if (asked.activations && can_be_judged_in(asked)) return asked;
  if ((!asked.activations || has(kWeightOnly)) && can_be_judged_in(asked.weight_only()))
    return asked.weight_only();
  return std::nullopt;
}

void SchemeSupport::keep_float_activations() {
  std::erase_if(activations,
                [](const std::string& claim) { return !claim.ends_with(kFloatActivations); });
}

void SchemeSupport::add_every_scheme() {
  const bool reads_files =
      layouts.empty() || std::ranges::any_of(layouts, [](const std::string& id) {
        return !encoder_of(id).is_unpacked();
      });
  for (const Encoder& encoder : all_encoders()) {
    // Stacked experts are a matter for a model's code, and reach no such gate.
    if (encoder.expert_storage == ExpertStorage::kStacked ||
        always_has_integer_activations(encoder))
      continue;
    if (lacks(layouts, encoder.id)) {
      if (!reads_files || encoder.is_unpacked()) continue;
      layouts.push_back(encoder.id);
    }
    for (const Scheme& scheme : encoder.schemes) {
      const Quantization& weights = scheme.weights;
      const bool same_tensors =
          !scheme.act_order && weights.group_size != 0 && weights.block_rows == 1;
      if (!reads_files && !same_tensors) continue;
      if (lacks(bits, weights.bits)) bits.push_back(weights.bits);
      if (lacks(group_sizes, weights.group_size)) group_sizes.push_back(weights.group_size);
      for (const std::string& feature : features_of(scheme)) {
        if (!has(feature)) features.push_back(feature);
      }
    }
  }
}

std::vector<std::string> features_of(const Scheme& scheme) {
  std::vector<std::string> features;
  if (!scheme.weights.symmetric) features.emplace_back("asymmetric");
  if (scheme.act_order) features.emplace_back("act-order");
  if (scheme.weights.block_rows != 1) {
    features.emplace_back(scheme.weights.block_rows == 0 ? "tensor" : "block");
  } else if (scheme.quantized() && scheme.weights.group_size == 0) {
    features.emplace_back("channel");
  }
  return features;
}

std::vector<std::string> scheme_features() {
  SchemeSupport all{.features = {std::string(kWeightOnly)}};
  all.add_every_scheme();
  return all.features;
}

std::vector<std::string> activation_claims() {
  std::set<std::string> claims;
  for (const Encoder& encoder : all_encoders()) {
    for (const Scheme& scheme : schemes_of(encoder))
      claims.insert(encoder.id + ":" + activations_name(scheme.activations));
  }
  std::vector<std::string> words = ids_of(activation_formats());
  words.insert(words.end(), claims.begin(), claims.end());
  return words;
}

std::vector<std::string> classes_of(const Scheme& scheme) {
  std::vector<std::string> features = features_of(scheme);
  const std::vector<Scheme>& siblings = encoder_of(scheme.layout).schemes;
  if (scheme.weights.symmetric &&
      !implied(scheme, [](const Scheme& other) { return other.weights.symmetric; }))
    features.emplace_back("symmetric");
  if (!implied(scheme,
               [&](const Scheme& other) { return other.weights.bits == scheme.weights.bits; }))
    features.push_back(fmt::format("{} bits", scheme.weights.bits));

  std::vector<std::string> names{scheme.layout};
  for (const std::string& feature : features) {
    if (siblings.size() > 1) names.push_back(scheme.layout + " " + feature);
  }
  if (scheme.activations)
    names.push_back(scheme.layout + " with " + activations_name(scheme.activations));
  if (scheme.weights.group_size != 0)
    names.push_back(fmt::format("group {}", scheme.weights.group_size));
  return names;
}

}  // namespace qc
