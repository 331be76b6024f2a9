// What only some models and engines have. A case has at most one such extra.
#pragma once

#include <vector>

#include "references/base/lookup.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// docs/operations/moe.md describes each.
enum class MoeExtra {
  kNone,
  kGelu,
  kGeluTanh,
  kRelu2,
  kSwigluLimit,
  kWeightsOnInput,
  kShortRouterWeights,
  kEmptyBatch,
  kPaddedBatch,
  kStaticActOrder,
  kPartialGroup,
  kSeparateGateUp,
  kMixtralNames,
  kInputsFirst,
  kZeroPointsAllZero,
};
/// Each but the last is also the name of the feature that declares it.
inline constexpr EnumNames<MoeExtra, 15> kMoeExtraNames(
    "extra", "none", "gelu", "gelu-tanh", "relu2", "swiglu-limit", "weights-on-input",
    "16-bit-router-weights", "empty-batch", "padded-batch", "static-act-order", "partial-group",
    "separate-gate-up", "mixtral-names", "inputs-first", "zero-points-all-0");

/// All but kNone.
std::vector<MoeExtra> moe_extras();

/// Whether a layer in this scheme can have the extra.
bool goes_with(MoeExtra extra, const Scheme& scheme);

Activation activation_of(MoeExtra extra);
/// The extras that an implementation must declare to be sent this activation.
std::vector<MoeExtra> extras_of(const Activation& activation);

}  // namespace qc
