#include "suites/quantize/conventions.hpp"

#include <utility>

#include "generators/layouts/parts.hpp"
#include "suites/common/schemes.hpp"

namespace qc {
namespace {

constexpr EnumNames<SymmetricRule, 4> kSymmetricRuleNames("rule", "largest", "half-range",
                                                          "either-end", "signed");
constexpr EnumNames<Ties, 3> kTiesNames("rule for ties", "even", "away", "any");
/// compressed-tensors doubles the scales of MXFP8 where it doubles those of MXFP4.
constexpr const char* kAsForFp4 = "from-1.75";

Quantizer float_quantizer(ActivationQuantization format, Settings conventions) {
  format.is_static = format.scale == ScaleType::kE4m3;
  const bool as_for_fp4 = conventions.at("mx_scale_rule") == kAsForFp4;
  if (as_for_fp4) conventions["mx_scale_rule"] = "even";
  Quantizer quantizer = as_declared(Quantizer::of(format), {}, "quantize", conventions);
  if (as_for_fp4 && quantizer.rule == ScaleRule::kMxEven) quantizer.element = kE2m1fn;
  return quantizer;
}

}  // namespace

std::vector<Key> convention_keys() {
  using enum Key::Form;
  std::vector<Key> keys = quantizer_keys();
  for (Key& key : keys) {
    if (key.id == "mx_scale_rule") key.known.emplace_back(kAsForFp4);
  }
  keys.insert(keys.end(), {{"symmetric_rule", kWord, "largest", kSymmetricRuleNames.all()},
                           {"integer_range", kWord, "full", {"full", "narrow"}},
                           {"asymmetric_range", kWord, "min-max", {"min-max", "with-zero"}},
                           {"integer_ties", kWord, "any", kTiesNames.all()},
                           {"float_ties", kWord, "even", kTiesNames.all()},
                           {"arithmetic", kWord, "float32", {"float32", "float16", "input"}}});
  return keys;
}

Settings conventions_of(const std::string& operation, const Declaration& declaration,
                        const Settings& facts) {
  Settings conventions;
  for (const Key& key : convention_keys()) {
    const auto fact = facts.find(key.id);
    const Words declared = declaration.words(operation + "." + key.id);
    std::string value = declared.empty() ? key.fallback : declared.front();
    if (fact != facts.end()) value = fact->second;
    require_name(value, key.known, "value of the fact " + key.id);
    conventions[key.id] = std::move(value);
  }
  return conventions;
}

QuantizerRules rules_for(const QuantizerCase& quantizer_case, Settings conventions) {
  const QuantizerCase& c = quantizer_case;
  QuantizerRules rules{c.quantization()};
  const bool integers = rules.format.element == Element::kInteger;
  rules.ties = kTiesNames.parse(conventions.at(integers ? "integer_ties" : "float_ties"));
  const std::string& arithmetic = conventions.at("arithmetic");
  rules.arithmetic = arithmetic == "input" ? c.dtype : activation_type(arithmetic);

  if (integers) {
    if (c.weights()) {
      rules.symmetric_rule = kSymmetricRuleNames.parse(conventions.at("symmetric_rule"));
    } else if (conventions.at("int8_max") != "127") {
      rules.symmetric_rule = SymmetricRule::kHalfRange;
    }
    rules.unsigned_codes = c.weights();
    rules.narrow_range = conventions.at("integer_range") == "narrow";
    // A weight's zero point is a code.
    rules.range_holds_zero = c.weights() || conventions.at("asymmetric_range") == "with-zero";
  } else if (rules.format.element == Element::kNf4) {
    rules.levels = nf4_codes({}, c.dtype).levels;
  } else {
    rules.floats = float_quantizer(rules.format, std::move(conventions));
  }
  return rules;
}

}  // namespace qc
