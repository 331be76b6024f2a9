#include "suites/common/schemes.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include <fmt/core.h>

#include "generators/weights/matrix_maker.hpp"

namespace qc {

std::vector<Key> quantizer_keys() {
  using enum Key::Form;
  return {{"fnuz_max", kSize, "240", {"240", "224"}},
          {"int8_max", kWord, "127", {"127", "127.5"}},
          {"mx_scale_rule", kWord, "even", ids_of(kMxRules)}};
}

Quantizer as_declared(Quantizer quantizer, const Declaration& declaration,
                      const std::string& family, const Settings& facts) {
  const auto setting = [&](const std::string& name) {
    const std::string key = family + "." + name;
    const auto fact = facts.find(name);
    if (fact == facts.end()) {
      const Words declared = declaration.words(key);
      return declared.empty() ? keys_named(key).front()->fallback : declared.front();
    }
    require_name(fact->second, keys_named(key).front()->known, "value of the fact " + name);
    return fact->second;
  };
  if (quantizer.rule == ScaleRule::kMxEven)
    quantizer.rule = find_by_id(kMxRules, setting("mx_scale_rule"), "rule").rule;
  if (quantizer.element == kE4m3fnuz) quantizer.max = std::stod(setting("fnuz_max"));
  if (quantizer.element == kSymmetricInt8 && quantizer.rule == ScaleRule::kAmax)
    quantizer.max = std::stod(setting("int8_max"));
  return quantizer;
}

std::vector<Key> scheme_keys(const std::string& layouts, const std::string& bits, Words features) {
  using enum Key::Form;
  for (const Encoder& encoder : all_encoders()) {
    std::set<std::string> of_layout;
    for (const Scheme& scheme : encoder.schemes) {
      for (const std::string& feature : features_of(scheme))
        of_layout.insert(encoder.id + ":" + feature);
    }
    features.insert(features.end(), of_layout.begin(), of_layout.end());
  }
  std::vector<Key> keys{
      {"layouts", kWords, layouts, ids_of(all_encoders())},
      {"features", kWords, "", std::move(features)},
      {"bits", kSizes, bits},
      {"group_sizes", kSizes, "32 64 128"},
      {"activations", kSomeWords, std::string(kFloatActivations), activation_claims()},
  };
  std::ranges::move(quantizer_keys(), std::back_inserter(keys));
  return keys;
}

void read_schemes(const Declaration& declaration, const std::string& family,
                  SchemeSupport& support) {
  support.layouts = declaration.words(family + ".layouts");
  support.features = declaration.words(family + ".features");
  support.bits = declaration.integers(family + ".bits");
  support.group_sizes = declaration.integers(family + ".group_sizes");
  support.activations = declaration.words(family + ".activations");
}

void describe_weights(Call& call, const Scheme& scheme) {
  call.set("layout", scheme.layout)
      .set("bits", scheme.weights.bits)
      .set("group_size", scheme.weights.group_size)
      .set("block_rows", scheme.weights.block_rows)
      .set("symmetric", scheme.weights.symmetric)
      .set("act_order", scheme.act_order);
}

void ask_for_activations(Call& call, const Scheme& scheme) {
  if (scheme.activations) call.set("activations", activations_name(scheme.activations));
}

std::optional<Quantizer> quantizer_used(Trial& trial, const std::string& family,
                                        const Scheme& asked, const InputScale& stored) {
  std::optional<ActivationQuantization> used = asked.activations;
  if (const auto fact = trial.facts().find("activations"); fact != trial.facts().end())
    used = activations_named(fact->second);
  if (used != asked.activations) {
    const std::string change =
        fmt::format("activations were {} where the case has {}", activations_name(used),
                    activations_name(asked.activations));
    if (used && used->is_static) {
      const bool has_scale =
          asked.has_static_activations() && used->scale == asked.activations->scale;
      if (!has_scale)
        trial.record(ExpectedFact{"activations", "(?!" + activations_name(used) + "$).*"});
      trial.expect(has_scale, FailureKind::kWrongChoice,
                   change + ", and it stores no scale for those");
    }
    trial.note(change);
  }
  if (!used) return std::nullopt;
  return as_declared(Quantizer::of(*used, stored), trial.declaration(), family, trial.facts());
}

Words tensors_in(const Encoder& encoder) {
  std::set<std::string> suffixes;
  for (const std::vector<Scheme>* schemes : {&encoder.schemes, &encoder.activated}) {
    for (const Scheme& scheme : *schemes) {
      const QuantizedMatrix matrix = MatrixMaker(scheme, DType::kF16, Random(0))
                                         .dense(encoder.size_multiple, natural_size_unit(scheme));
      for (const auto& [suffix, tensor] : encode_module(matrix, {}, DType::kF16))
        suffixes.insert(suffix);
    }
  }
  return {suffixes.begin(), suffixes.end()};
}

}  // namespace qc
