#pragma once

#include <string>
#include <vector>

#include "generators/model/structure.hpp"
#include "generators/space/fields.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// What a layer is in a model. kNone is in none: it is handed whole to `linear.apply`.
enum class LinearModule { kNone, kUp, kDown, kGateUp, kQkv };
inline constexpr EnumNames<LinearModule, 5> kLinearModuleNames("module", "none", "up_proj",
                                                               "down_proj", "gate_up_proj",
                                                               "qkv_proj");

/// Dense data finds errors of accumulation, and extreme data has only the lowest and the highest
/// codes. A probe's tokens are one-hot, so that each output shows a single weight.
/// Outliers come with zero rows and groups. weights/exact.hpp describes exact data.
enum class LinearData { kDense, kExtreme, kProbe, kOutliers, kSignedScales, kExact };
inline constexpr EnumNames<LinearData, 6> kLinearDataNames("kind of data", "dense", "extreme",
                                                           "probe", "outliers", "signed-scales",
                                                           "exact");

/// The powers of two that dense inputs and weights are multiplied by.
struct LinearExponents {
  Index input = 0;
  Index weights = 0;

  bool operator==(const LinearExponents&) const = default;
};

/// One dense layer [n, k], how it is stored and split, and the m tokens that go through it.
struct LinearCase {
  Scheme scheme;
  DType dtype = DType::kF16;
  Index m = 1;
  Index n = 32;
  Index k = 32;
  bool bias = false;
  LinearModule module = LinearModule::kNone;
  Index tp = 1;
  LinearData data = LinearData::kDense;
  LinearExponents exponents;
  /// Each of switch_points() below m is sent first.
  bool sweep = false;
  /// A single token is sent first, and another last.
  bool sequence = false;
  Index seed = 0;

  /// Throws InputError if the parameters make no well-formed case.
  static LinearCase from(const Params& params);
  Params params() const { return Fields::write(*this); }
  void fields(Fields& fields);

  /// Such a layer can exist, whether or not any implementation takes it.
  bool well_formed() const;
  ModuleKind kind() const {
    return module == LinearModule::kDown ? ModuleKind::kRow : ModuleKind::kColumn;
  }
  /// The stored matrices that the module fuses, with their full names.
  std::vector<StoredLinear> shards() const;
  std::string module_name() const;
  /// n is this many times the outputs of the narrowest shard on one rank, and k this many times a
  /// rank's inputs.
  Index n_parts() const;
  Index k_parts() const { return module == LinearModule::kDown ? tp : 1; }
};

/// What the outputs and the inputs of a matrix in a scheme are multiples of. With `partial`, its
/// last block and group may be short, if the layout allows that.
Index natural_n_unit(const Scheme& scheme, bool partial);
Index natural_k_unit(const Scheme& scheme, bool partial);

/// The numbers of tokens on both sides of each size at which a known kernel takes another path.
const std::vector<Index>& switch_points();

}  // namespace qc
