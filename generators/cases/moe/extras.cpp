#include "generators/cases/moe/extras.hpp"

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

using enum MoeExtra;

/// Generated gate and up values deviate by about 1, so a fair share of them lie past it.
constexpr double kSwigluLimitValue = 1.25;

}  // namespace

std::vector<MoeExtra> moe_extras() {
  std::vector<MoeExtra> all;
  for (int i = 1; i <= static_cast<int>(kZeroPointsAllZero); ++i)
    all.push_back(static_cast<MoeExtra>(i));
  return all;
}

bool goes_with(MoeExtra extra, const Scheme& scheme) {
  const Encoder& encoder = encoder_of(scheme.layout);
  // Which tokens share a scale would then depend on how an engine batches them.
  const bool changes_batch = extra == kPaddedBatch || extra == kWeightsOnInput;
  if (changes_batch && scheme.activations && scheme.activations->by_tensor()) return false;
  switch (extra) {
    case kNone:
    case kShortRouterWeights:
    case kEmptyBatch:
    case kPaddedBatch: return true;
    case kStaticActOrder:
      return encoder.state_static_order != nullptr && scheme.weights.group_size != 0 &&
             !scheme.act_order;
    case kPartialGroup:
      return encoder.has_partial_groups && scheme.weights.group_size > encoder.size_multiple;
    case kSeparateGateUp: return scheme.act_order || encoder.has_matrix_scale;
    case kInputsFirst: return !scheme.quantized();
    case kZeroPointsAllZero:
      return !scheme.weights.symmetric && encoder.code_book(scheme, DType::kF16).lowest_zero == 0;
    // The rest belong to architectures other than gpt-oss.
    default: return encoder.expert_storage != ExpertStorage::kStacked;
  }
}

Activation activation_of(MoeExtra extra) {
  switch (extra) {
    case kGelu: return {Activation::Kind::kGelu};
    case kGeluTanh: return {Activation::Kind::kGeluTanh};
    case kRelu2: return {Activation::Kind::kRelu2};
    case kSwigluLimit: return {.limit = kSwigluLimitValue};
    default: return {};
  }
}

std::vector<MoeExtra> extras_of(const Activation& activation) {
  if (activation.kind == Activation::Kind::kGptOss) return {};
  std::vector<MoeExtra> extras;
  for (const MoeExtra extra : {kGelu, kGeluTanh, kRelu2}) {
    if (activation_of(extra).kind == activation.kind) extras.push_back(extra);
  }
  if (activation.limit != 0) extras.push_back(kSwigluLimit);
  return extras;
}

}  // namespace qc
