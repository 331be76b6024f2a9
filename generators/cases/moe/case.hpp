#pragma once

#include <string>

#include "generators/cases/moe/extras.hpp"
#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"
#include "references/quant/scheme.hpp"
#include "references/ops/moe.hpp"

namespace qc {

/// Dense data finds errors of accumulation. A probe's tokens are one-hot and two of its three
/// matrices are trivial, so that each output shows a single weight of the third.
enum class MoeData { kDense, kExtreme, kGateProbe, kUpProbe, kDownProbe };
inline constexpr EnumNames<MoeData, 5> kMoeDataNames("kind of data", "dense", "extreme",
                                                     "gate-probe", "up-probe", "down-probe");

/// Probes route by themselves, to visit every expert.
enum class RoutingKind { kRandom, kSomeEmpty, kSameExperts };
inline constexpr EnumNames<RoutingKind, 3> kRoutingNames("kind of routing", "random", "some-empty",
                                                         "same-experts");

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

  /// Throws InputError if the parameters make no well-formed case.
  static MoeCase from(const Params& params);
  Params params() const;

  /// A checkpoint of these sizes can exist, whether or not any implementation takes it.
  bool well_formed() const;
  /// That layout exists only in its own architecture, whose experts have GptOssTerms.
  bool is_gpt_oss() const { return scheme.layout == "gpt-oss-mxfp4"; }
  bool is_probe() const { return data >= MoeData::kGateProbe; }
  Index rank_intermediate() const { return intermediate / parallelism.tp; }
  /// For a probe, the tokens that visit every input of every expert once.
  Index tokens_to_cover() const;
};

/// What both sizes of an expert are multiples of, in whole groups and blocks of a scheme.
Index natural_size_unit(const Scheme& scheme);
/// The same for the intermediate size, whose last group may be partial.
Index intermediate_unit(const Scheme& scheme, MoeExtra extra);

std::string to_string(const Scheme& scheme);
std::string to_string(const MoeCase& moe_case);

}  // namespace qc
