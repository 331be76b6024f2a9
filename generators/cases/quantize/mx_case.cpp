#include "generators/cases/quantize/mx_case.hpp"

#include <array>
#include <numeric>

#include "generators/space/random.hpp"
#include "references/base/lookup.hpp"

namespace qc {
namespace {

using Sizes = std::vector<Index>;
using Words = std::vector<std::string>;

enum class MxData {
  kUniform,
  /// Every second group is zero.
  kZeroGroups,
  /// Values fall halfway between two codes.
  kTies,
  /// Each group's largest value lies on or beside a point where some rule doubles the scale.
  kScaleSteps,
};
constexpr EnumNames<MxData, 4> kMxDataNames("kind of data", "uniform", "zero-groups", "ties",
                                            "scale-steps");

/// From 4 to 8, which is the top binade of e2m1, or one bfloat16 step outside it.
double draw_amax(MxData data, Random& random) {
  constexpr std::array kSteps{4.0, 6.0, 7.0};
  if (data == MxData::kTies) return 5.5;
  if (data != MxData::kScaleSteps) return random.uniform(4, 8);
  const double step = kSteps.at(random.below(std::ssize(kSteps)));
  return step + 0x1p-5 * static_cast<double>(random.below(3) - 1);
}

double draw_below(double amax, MxData data, Random& random) {
  if (data != MxData::kTies) return random.uniform(0, amax);
  const auto code = static_cast<std::uint32_t>(random.below(kE2m1fn.encode(kE2m1fn.max())));
  return (kE2m1fn.decode(code) + kE2m1fn.decode(code + 1)) / 2;
}

}  // namespace

UnionSpace mx_quant_cases(const Fp8Support& support, Tier tier) {
  const bool quick = tier == Tier::kQuick;
  const Index multiple = std::lcm(support.size_multiple, kMxGroupSize) / kMxGroupSize;
  const Words forms = support.options<std::string>("shuffled-scales", {"row-major"}, {"shuffled"});
  UnionSpace space;
  space.add_part(
      {}, {{"rows", quick ? Sizes{1, 3, 33} : Sizes{1, 3, 33, 256, 257}},
           {"groups", rounded_up(quick ? Sizes{1, 3, 8, 13} : Sizes{1, 3, 8, 13, 224}, multiple)},
           {"data", Words{"uniform", "zero-groups", "ties", "scale-steps"}},
           {"scale_form", forms},
           {"dtype", support.dtypes},
           {"strides", support.strides()}});
  // A tile of the shuffle is 32 rows by 8 groups.
  const auto large = [](const Params& params) {
    return params.size("rows") > 32 && params.size("groups") > 8;
  };
  space.add_edge(forms.back() + " scales in several tiles", [=](const Params& params) {
    return params.text("scale_form") == forms.back() && large(params);
  });
  for (const std::string data : {"zero-groups", "ties", "scale-steps"}) {
    space.add_edge(data + " in many groups", [=](const Params& params) {
      return params.text("data") == data && large(params);
    });
  }
  return space;
}

Tensor make_mx_input(const Params& params) {
  const MxData data = kMxDataNames.parse(params.text("data"));
  Random random = Random(params.seed()).fork("input");
  double magnitude = 0;
  double amax = 0;
  Index place_of_amax = 0;
  const Shape shape{params.size("rows"), params.size("groups") * kMxGroupSize};
  return Tensor::generate(params.dtype(), shape, [&](Index position) {
    if (position % kMxGroupSize == 0) {
      const bool zero = data == MxData::kZeroGroups && position / kMxGroupSize % 2 == 1;
      magnitude = zero ? 0 : power_of_two(static_cast<int>(random.below(16)) - 10);
      amax = draw_amax(data, random);
      place_of_amax = position + random.below(kMxGroupSize);
    }
    const double sign = random.below(2) == 0 ? 1 : -1;
    return sign * magnitude * (position == place_of_amax ? amax : draw_below(amax, data, random));
  });
}

}  // namespace qc
