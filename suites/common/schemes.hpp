// How a scheme is declared and sent, and how an implementation says what it made of it. Dense and
// MoE layers do this alike.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "generators/layouts/encoder.hpp"
#include "generators/layouts/scheme_support.hpp"
#include "references/quant/quantizer.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

struct MxRule {
  std::string_view id;
  ScaleRule rule;
};
/// The values of the key `mx_scale_rule`.
inline constexpr auto kMxRules = std::to_array<MxRule>({
    {"even", ScaleRule::kMxEven},
    {"floor", ScaleRule::kMxFloor},
    {"ceil", ScaleRule::kPowerOfTwo},
});

/// The keys for what a format of activations leaves open.
std::vector<Key> quantizer_keys();
/// With a family's values of those keys. A fact of the same name overrules one.
Quantizer as_declared(Quantizer quantizer, const Declaration& declaration,
                      const std::string& family = "fp8", const Settings& facts = {});

/// The keys that read_schemes() reads, and quantizer_keys().
std::vector<Key> scheme_keys(const std::string& layouts, const std::string& bits, Words features);
void read_schemes(const Declaration& declaration, const std::string& family,
                  SchemeSupport& support);

/// Sets the attributes that say how a call's weights are stored.
void describe_weights(Call& call, const Scheme& scheme);
/// Sets the attribute `activations`, if the scheme quantizes them.
void ask_for_activations(Call& call, const Scheme& scheme);

/// What was done to the input in the last call: what the fact `activations` says, or else what the
/// scheme asks for. Nothing if it stayed float.
std::optional<Quantizer> quantizer_used(Trial& trial, const std::string& family,
                                        const Scheme& asked, const InputScale& stored);

/// The suffixes of the tensors that a module in a layout may have.
Words tensors_in(const Encoder& encoder);

}  // namespace qc
