#include "generators/weights/activations.hpp"

#include <cmath>

namespace qc {
namespace {

/// The relative bound above which an input counts as lying on a tie. Two codes are far further
/// apart than this, and two ways to compute a scale far nearer.
constexpr double kTieWidth = 1e-4;
/// The factor that moves an input off a tie: by more than a step of bfloat16, and well short of the
/// next tie. Zero would leave a one-hot token with nothing to show.
constexpr double kOffATie = 63.0 / 64;
/// A zero point lies this far from 0, and at most twice as far, so that losing it shows.
constexpr Index kLeastZeroPoint = 12;

}  // namespace

InputScale calibrated(const ActivationQuantization& activations, double amax, DType dtype,
                      Random& random) {
  // Checkpoints store scales for e4m3fn, whichever FP8 they run as.
  double largest =
      activations.element == Element::kE4m3Fnuz ? kE4m3fn.max() : minifloat_of(activations).max();
  if (activations.scale == ScaleType::kE4m3) largest *= kE4m3fn.max();
  InputScale stored{round_to(dtype, amax * random.uniform(0.9, 1.1) / largest)};
  if (!activations.symmetric) {
    const Index side = 2 * random.below(2) - 1;
    stored.zero_point =
        static_cast<double>(side * (kLeastZeroPoint + random.below(kLeastZeroPoint)));
  }
  return stored;
}

Tensor without_ties(const Tensor& inputs, const Quantizer& quantizer) {
  const Estimates outcomes = quantizer.round_trip(exactly(inputs.to_grid()));
  return Tensor::generate(inputs.dtype(), inputs.shape(), [&](Index position) {
    const double value = inputs.at(position);
    return outcomes.cells()[position].worst > kTieWidth * std::abs(value) ? kOffATie * value
                                                                          : value;
  });
}

}  // namespace qc
