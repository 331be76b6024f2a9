#pragma once

#include <string>

#include "generators/cases/moe/extras.hpp"
#include "generators/space/fields.hpp"
#include "references/base/lookup.hpp"
#include "references/ops/moe.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// Dense data finds errors of accumulation. A probe's tokens are one-hot and two of its three
/// matrices are trivial, so that each output shows a single weight of the third. A readout has
/// dense tokens, and a down projection that shows each unit of the activation alone.
/// Outliers come with zero rows and groups. weights/exact.hpp describes exact data.
enum class MoeData {
  kDense,
  kExtreme,
  kReadout,
  kOutliers,
  kSignedScales,
  kExact,
  kGateProbe,
  kUpProbe,
  kDownProbe
};
inline constexpr EnumNames<MoeData, 9> kMoeDataNames("kind of data", "dense", "extreme", "readout",
                                                     "outliers", "signed-scales", "exact",
                                                     "gate-probe", "up-probe", "down-probe");

/// Probes route by themselves, to visit every expert. Wide weights run from 10^-4 to 16.
enum class RoutingKind { kRandom, kSomeEmpty, kSameExperts, kEveryExpert, kWideWeights };
inline constexpr EnumNames<RoutingKind, 5> kRoutingNames("kind of routing", "random", "some-empty",
                                                         "same-experts", "every-expert",
                                                         "wide-weights");

/// The powers of two that dense tokens and each projection's weights are multiplied by.
struct MoeExponents {
  Index input = 0;
  Index gate = 0;
  Index up = 0;

  /// Of about what gate times up is multiplied by.
  Index activated() const { return 2 * input + gate + up; }
  bool operator==(const MoeExponents&) const = default;
};

/// More choices than this do not leave a sum exact.
inline constexpr Index kMostExactChoices = 16;

/// One MoE layer, how it is stored and split, and the tokens that go through it.
struct MoeCase {
  Scheme scheme;
  DType dtype = DType::kF16;
  Index experts = 1;
  Index top_k = 1;
  Index hidden = 32;
  Index intermediate = 32;
  Index tokens = 1;
  Parallelism parallelism;
  MoeData data = MoeData::kDense;
  RoutingKind routing = RoutingKind::kRandom;
  Index layer = 0;
  Index files = 1;
  Index seed = 0;
  /// The checkpoint has one tensor for all experts.
  bool stacked = false;
  MoeExtra extra = MoeExtra::kNone;
  MoeExponents exponents;
  /// The last token is also sent alone before the batch, and the first one after it.
  bool sequence = false;
  /// Cases that differ in this have the same weights, and other dense tokens.
  Index batch = 0;

  /// Throws InputError if the parameters make no well-formed case.
  static MoeCase from(const Params& params);
  Params params() const { return Fields::write(*this); }
  void fields(Fields& fields);

  /// A checkpoint of these sizes can exist, whether or not any implementation takes it.
  bool well_formed() const;
  /// The layout of that architecture exists only there, with its biases and its activation.
  bool is_gpt_oss() const;
  bool is_probe() const { return data >= MoeData::kGateProbe; }
  Index rank_intermediate() const { return intermediate / parallelism.tp; }
  /// For a probe, the tokens that visit every input of every expert once.
  Index tokens_to_cover() const;
  bool operator==(const MoeCase&) const = default;
};

/// As natural_size_unit(), for the intermediate size, whose last group may be partial.
Index intermediate_unit(const Scheme& scheme, MoeExtra extra);

}  // namespace qc
