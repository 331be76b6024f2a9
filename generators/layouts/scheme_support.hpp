#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/quant/activation_formats.hpp"

namespace qc {

inline constexpr std::string_view kWeightOnly = "weight-only";

/// The schemes that an implementation declares for one family of operations.
struct SchemeSupport {
  std::vector<std::string> layouts;
  /// Those of features_of(), kWeightOnly, and any of the family's own.
  std::vector<std::string> features;
  /// These two apply in a layout that has a choice.
  std::vector<Index> bits{4, 8};
  std::vector<Index> group_sizes;
  /// The formats that it may be asked for: "FORMAT", or for one layout "LAYOUT:FORMAT".
  std::vector<std::string> activations{std::string(kFloatActivations)};
  /// It takes only schemes that has_usual_activations(), as the `fp8` keys declare them.
  bool only_usual_activations = false;

  bool has(std::string_view feature) const;
  /// The schemes that can be generated and are declared, the plainest first.
  std::vector<Scheme> schemes() const;
  /// Why a scheme lies outside the declaration, if it does.
  std::optional<std::string> unsupported(const Scheme& scheme) const;
  /// Why schemes() is empty, and what to declare.
  std::string why_no_schemes() const;

  /// Whether it is known to treat the activations as the scheme has them. An engine may quantize
  /// them where a config asks for it, or leave them float, and both are right.
  bool can_be_judged_in(const Scheme& scheme) const;
  /// A checkpoint's scheme as it is, or with float activations, whichever can be judged.
  std::optional<Scheme> judged_as(const Scheme& asked) const;

  /// Withdraws every claim to quantize activations.
  void keep_float_activations();
  /// Adds every scheme that a kernel's gate should turn away if it cannot run it. An implementation
  /// that knows only unpacked layouts gets no other, and no tensor that it does not expect.
  void add_every_scheme();
};

/// The features that a scheme needs.
std::vector<std::string> features_of(const Scheme& scheme);
/// Every feature that some scheme needs, and kWeightOnly.
std::vector<std::string> scheme_features();
/// Every word that SchemeSupport::activations may hold.
std::vector<std::string> activation_claims();
/// The edge classes that a scheme is in. A feature is a class in each layout, since a loader has a
/// path for each.
std::vector<std::string> classes_of(const Scheme& scheme);

}  // namespace qc
