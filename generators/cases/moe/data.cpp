#include "generators/cases/moe/data.hpp"

#include <algorithm>
#include <cmath>

#include "generators/layouts/global_scales.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/magnitudes.hpp"
#include "generators/weights/matrix_maker.hpp"

namespace qc {
namespace {

/// A probe's gate values are about this large: there SiLU is neither flat nor yet a line.
constexpr double kProbeGate = 2;
/// About the largest activation of dense tokens, and of one-hot ones.
constexpr double kDenseActivation = 2;
constexpr double kProbeActivation = 16;

QuantizedExpert expert_of(MoeExtra extra, QuantizedMatrix gate, QuantizedMatrix up,
                          QuantizedMatrix down) {
  const auto shared = [&](QuantizedMatrix& matrix) {
    if (extra == MoeExtra::kZeroPointsAllZero) std::ranges::fill(matrix.zeros.cells(), 0);
    return std::make_shared<QuantizedMatrix>(std::move(matrix));
  };
  QuantizedExpert expert{shared(gate), shared(up), shared(down), activation_of(extra)};
  if (!expert.activation.gated()) expert.gate = expert.up;
  return expert;
}

/// A matrix like `other`, with a group map of its own, and a clearly different matrix scale.
QuantizedMatrix calibrated_apart(const QuantizedMatrix& other, DType dtype, const Random& random) {
  const bool scaled = encoder_of(other.scheme.layout).has_matrix_scale;
  for (Index attempt = 0;; ++attempt) {
    QuantizedMatrix matrix = MatrixMaker(other.scheme, dtype, random.fork("apart", attempt))
                                 .dense(other.rows(), other.cols());
    if (!scaled || std::abs(matrix.matrix_scale / other.matrix_scale - 1) > 0.25) return matrix;
  }
}

/// Connects position i of the one side to `units[i]`, for as many units as fit.
std::optional<Index> unit_at(const std::vector<Index>& units, Index position, Index room) {
  if (position < 0 || position >= std::min(room, std::ssize(units))) return std::nullopt;
  return units[position];
}

/// The input of an exact case that is positive in every token.
Index gate_input_of(const MoeCase& moe_case) {
  return Random(moe_case.seed).fork("gate input").below(moe_case.hidden);
}

QuantizedExpert exact_expert(const MoeCase& moe_case, const Random& random) {
  // Each output counts up to this many terms for each of a token's experts, since the scales of
  // down and the router weights each come in two sizes. The wider projection gets more of them.
  const Index terms = kExactCount / 4 / moe_case.top_k;
  const auto ratio =
      static_cast<double>(moe_case.hidden) / static_cast<double>(moe_case.intermediate);
  // With one term, all activations are of one size, and survive being quantized.
  const Index of_up =
      moe_case.scheme.activations
          ? 1
          : std::clamp<Index>(std::lround(std::sqrt(static_cast<double>(terms) * ratio)), 1,
                              std::min<Index>(terms, 32));
  const auto matrix = [&](std::string_view name, Index rows, Index cols,
                          const SparseRows& pattern) {
    return sparse_matrix(moe_case.scheme, moe_case.dtype, rows, cols, pattern, random.fork(name));
  };
  const Index hidden = moe_case.hidden;
  const Index units = moe_case.intermediate;
  return expert_of(MoeExtra::kNone,
                   matrix("gate", units, hidden, {.only_column = gate_input_of(moe_case)}),
                   matrix("up", units, hidden, {.per_row = of_up}),
                   matrix("down", hidden, units,
                          {.per_row = terms / of_up, .two_scales = true, .unit = 0x1p-10}));
}

QuantizedExpert make_expert(const MoeCase& moe_case, Index expert) {
  Random random = Random(moe_case.seed).fork("expert", expert);
  if (moe_case.data == MoeData::kExact) return exact_expert(moe_case, random);
  MatrixMaker maker(moe_case.scheme, moe_case.dtype, random);
  const Index hidden = moe_case.hidden;
  const Index units = moe_case.intermediate;
  const std::vector<Index> shuffled_units = random.permutation(units);

  // Gives each unit an output of its own. A token's experts are consecutive, so they share none.
  const auto readout = [&] {
    const Index room = hidden / moe_case.top_k;
    return maker.selector(hidden, units, 1, [&](Index output) {
      return unit_at(shuffled_units, output - expert % moe_case.top_k * room, room);
    });
  };
  // Gives each unit an input of its own, so that a one-hot token gives a one-hot activation.
  const auto fan_in = [&] {
    return maker.selector(units, hidden, typical_weight(hidden), [&](Index unit) {
      return shuffled_units[unit] < hidden ? std::optional(shuffled_units[unit]) : std::nullopt;
    });
  };
  const auto random_matrix = [&](Index rows, Index cols) {
    if (moe_case.data == MoeData::kExtreme) return maker.extreme(rows, cols);
    QuantizedMatrix matrix = maker.dense(rows, cols);
    if (moe_case.data == MoeData::kOutliers)
      add_zero_groups(matrix, moe_case.dtype, Random(static_cast<Index>(random.bits())));
    if (moe_case.data == MoeData::kSignedScales)
      negate_some_scales(matrix, Random(static_cast<Index>(random.bits())));
    return matrix;
  };
  const auto first_stage = [&](MoeData constant_in) {
    if (moe_case.data == MoeData::kDownProbe) return fan_in();
    return moe_case.data == constant_in ? maker.constant(units, hidden)
                                        : random_matrix(units, hidden);
  };

  QuantizedMatrix gate = first_stage(MoeData::kUpProbe);
  QuantizedMatrix up = moe_case.extra == MoeExtra::kSeparateGateUp
                           ? calibrated_apart(gate, moe_case.dtype, random)
                           : first_stage(MoeData::kGateProbe);
  multiply_weights(gate, moe_case.exponents.gate, moe_case.dtype);
  multiply_weights(up, moe_case.exponents.up, moe_case.dtype);
  const bool reads_out = moe_case.data == MoeData::kGateProbe || moe_case.data == MoeData::kUpProbe;
  return expert_of(moe_case.extra, std::move(gate), std::move(up),
                   reads_out ? readout() : random_matrix(hidden, units));
}

/// One bias in eight puts its unit near a limit. Probes have none, which would hide the weights.
std::array<std::vector<double>, 3> make_gpt_oss_biases(const MoeCase& moe_case, Index expert) {
  Random random = Random(moe_case.seed).fork("biases", expert);
  const auto biases = [&](Index count, double far) {
    std::vector<double> values(count);
    if (moe_case.is_probe()) return values;
    for (Index i = 0; double& value : values) {
      const double centre = i % 8 != 0 ? 0 : (i % 16 == 0 ? far : -far);
      value = round_to(moe_case.dtype, centre + random.normal() / 2);
      ++i;
    }
    return values;
  };
  return {biases(moe_case.intermediate, kGptOssLimit), biases(moe_case.intermediate, kGptOssLimit),
          biases(moe_case.hidden, 0)};
}

/// Visits the (input, experts, sign) triples in a random order, so fewer tokens are a sample.
void aim_probes(const MoeCase& moe_case, Random random, RoutedTokens& tokens) {
  const Index sets = ceil_div(moe_case.experts, moe_case.top_k);
  const Index signs = moe_case.data == MoeData::kGateProbe ? 2 : 1;
  const std::vector<Index> order = random.permutation(moe_case.tokens_to_cover());
  Grid<double> one_hot(moe_case.tokens, moe_case.hidden);
  for (Index token = 0; token < moe_case.tokens; ++token) {
    const Index probe = order[token % order.size()];
    const double sign = probe % signs == 0 ? 1 : -1;
    one_hot(token, probe / signs / sets) = sign * kProbeGate / typical_weight(moe_case.hidden);
    const Index first =
        std::min(probe / signs % sets * moe_case.top_k, moe_case.experts - moe_case.top_k);
    std::ranges::transform(random.permutation(moe_case.top_k),
                           tokens.routing.experts.row(token).begin(),
                           [&](Index choice) { return first + choice; });
  }
  tokens.hidden_states = Tensor::from_grid(moe_case.dtype, one_hot);
}

/// Equal weights would put all of a token's activations on one side of a code's boundary together.
std::shared_ptr<const QuantizedMatrix> dithered(const QuantizedMatrix& constant, Random random) {
  auto result = std::make_shared<QuantizedMatrix>(constant);
  const Quantization& weights = constant.scheme.weights;
  const float zero = constant.zero_at(0, 0);
  const auto nearest = [&](double level) {
    if (constant.float_codes) return minifloat_of(weights).round(level);
    return std::min(std::round(level), power_of_two(static_cast<int>(weights.bits) - 1) - 1);
  };
  for (Index row = 0; row < constant.rows(); ++row) {
    for (Index col = 0; col < constant.cols(); ++col) {
      const double level = nearest((constant.levels(row, col) - zero) * random.uniform(0.5, 1.5));
      result->levels.set(row, col, zero + static_cast<float>(level));
    }
  }
  return result;
}

/// One expert of the pool, with what quantized activations need besides.
QuantizedExpert make_pooled_expert(const MoeCase& moe_case, Index number) {
  QuantizedExpert expert = make_expert(moe_case, number);
  if (moe_case.data == MoeData::kReadout) {
    MoeCase probe = moe_case;
    probe.data = MoeData::kGateProbe;
    expert.down = make_expert(probe, number).down;
  }
  if (!moe_case.scheme.activations) return expert;
  const Random random = Random(moe_case.seed).fork("dither", number);
  if (moe_case.data == MoeData::kGateProbe) expert.up = dithered(*expert.up, random);
  if (moe_case.data == MoeData::kUpProbe) expert.gate = dithered(*expert.gate, random);
  return expert;
}

/// Every token gets a magnitude of its own, and so does every MX group of a dense one.
Tensor with_own_magnitudes(const Tensor& hidden_states, const MoeCase& layer) {
  constexpr Index kNarrowestGroup = 32;
  Random random = Random(layer.seed).fork("magnitudes");
  double of_token = 1;
  double of_group = 1;
  return Tensor::generate(layer.dtype, hidden_states.shape(), [&](Index position) {
    if (position % layer.hidden == 0) of_token = random.uniform(0.6, 1.2);
    if (position % kNarrowestGroup == 0 && !layer.is_probe()) of_group = random.uniform(0.3, 1.6);
    return hidden_states.at(position) * of_token * of_group;
  });
}

void make_exact(const MoeCase& moe_case, Random random, RoutedTokens& tokens) {
  const Index gate_input = gate_input_of(moe_case);
  tokens.hidden_states =
      Tensor::generate(moe_case.dtype, {moe_case.tokens, moe_case.hidden}, [&](Index i) {
        return i % moe_case.hidden == gate_input || random.below(2) == 0 ? kExactToken
                                                                         : -kExactToken;
      });
  for (double& weight : tokens.routing.weights.cells()) weight = random.below(2) == 0 ? 1 : 0.5;
}

/// Before any is moved off a tie.
RoutedTokens make_raw_tokens(const MoeCase& moe_case) {
  const Random random(moe_case.seed);
  RoutedTokens tokens{{},
                      make_routing(moe_case.routing, moe_case.tokens, moe_case.experts,
                                   moe_case.top_k, random.fork("routing", moe_case.batch))};
  if (moe_case.data == MoeData::kExact) {
    make_exact(moe_case, random.fork("exact"), tokens);
    return tokens;
  }
  if (moe_case.is_probe()) {
    aim_probes(moe_case, random.fork("probes"), tokens);
  } else {
    tokens.hidden_states = random.fork("tokens", moe_case.batch)
                               .normal_tensor(moe_case.dtype, {moe_case.tokens, moe_case.hidden});
  }
  if (moe_case.scheme.activations)
    tokens.hidden_states = with_own_magnitudes(tokens.hidden_states, moe_case);
  if (moe_case.data == MoeData::kOutliers) {
    // The product of gate and up must stay within float16.
    const double factor = moe_case.dtype == DType::kF16 ? 16 : 2048;
    tokens.hidden_states = with_outliers(tokens.hidden_states, factor, random.fork("outliers"));
  }
  tokens.hidden_states = times_power_of_two(tokens.hidden_states, moe_case.exponents.input);
  return tokens;
}

/// Real tokens overshoot the calibration now and then. Dense ones here always do, to need the
/// clamp.
StaticScales calibrate(const Tensor& hidden_states, const MoeCase& layer) {
  const ActivationQuantization& activations = *layer.scheme.activations;
  if (layer.data == MoeData::kExact)
    return {exact_input_scale(activations, kExactToken),
            exact_input_scale(activations, kExactToken * kExactToken)};
  double amax = 0;
  for (Index position = 0; position < hidden_states.size(); ++position)
    amax = std::max(amax, std::abs(hidden_states.at(position)));
  Random random = Random(layer.seed).fork("calibration");
  const auto scale_for = [&](double range) {
    return storable(layer.scheme, calibrated(activations, range, layer.dtype, random));
  };
  return {scale_for(amax * (layer.is_probe() ? 1.25 : 0.75)),
          scale_for((layer.is_probe() ? kProbeActivation : kDenseActivation) *
                    power_of_two(static_cast<int>(layer.exponents.activated())))};
}

/// A token's weights are within a factor of 9 of each other, so that none hides the rest. The first
/// token has the least, and the second the greatest.
double wide_weight(Index token, double share, const Random& random) {
  constexpr int kLeast = -10;
  constexpr int kGreatest = 4;
  const Index exponent = token < 2
                             ? kLeast + token * (kGreatest - kLeast)
                             : kLeast + random.fork("size", token).below(kGreatest - kLeast + 1);
  return share / 0.9 * power_of_two(static_cast<int>(exponent));
}

}  // namespace

// The number is a prime, so that an index that is off by one, or by a power of two, never reaches
// the same weights.
Index distinct_experts(const MoeCase& moe_case) {
  const Index weights = moe_case.hidden * moe_case.intermediate;
  if (moe_case.experts <= (Index{1} << 26) / weights) return moe_case.experts;
  if (weights <= Index{1} << 22) return 11;
  return weights <= Index{1} << 24 ? 5 : 3;
}

std::vector<QuantizedExpert> make_experts(const MoeCase& moe_case) {
  std::vector<QuantizedExpert> experts;
  experts.reserve(moe_case.experts);
  const Index pool = distinct_experts(moe_case);
  for (Index expert = 0; expert < moe_case.experts; ++expert) {
    experts.push_back(expert < pool ? make_pooled_expert(moe_case, expert)
                                    : experts[expert % pool]);
    experts.back().down = experts[(expert + expert / pool) % pool].down;
    if (!moe_case.is_gpt_oss()) continue;
    experts.back().activation = {Activation::Kind::kGptOss, kGptOssLimit};
    experts.back().biases = make_gpt_oss_biases(moe_case, expert);
  }
  return experts;
}

RoutedTokens make_tokens(const MoeCase& moe_case) {
  RoutedTokens tokens = make_raw_tokens(moe_case);
  if (const auto& activations = moe_case.scheme.activations) {
    const InputScale stored = calibrate(tokens.hidden_states, moe_case).hidden_states;
    tokens.hidden_states = without_ties(tokens.hidden_states, Quantizer::of(*activations, stored));
  }
  return tokens;
}

StaticScales make_static_scales(const MoeCase& moe_case) {
  if (!moe_case.scheme.has_static_activations()) return {};
  return calibrate(make_raw_tokens(moe_case).hidden_states, moe_case);
}

Routing make_routing(RoutingKind kind, Index tokens, Index experts, Index top_k, Random random) {
  std::vector<Index> in_use = random.permutation(experts);
  if (kind == RoutingKind::kSameExperts) in_use.resize(top_k);
  if (kind == RoutingKind::kSomeEmpty) in_use.resize(top_k + (experts - top_k) / 2);

  const Random sizes = random;
  Routing routing{{tokens, top_k}, {tokens, top_k}};
  for (Index token = 0; token < tokens; ++token) {
    const bool in_turn = kind == RoutingKind::kEveryExpert;
    const std::vector<Index> order = random.permutation(in_turn ? top_k : std::ssize(in_use));
    for (Index choice = 0; choice < top_k; ++choice) {
      Index& expert = routing.experts(token, choice);
      expert = in_use[in_turn ? (token * top_k + order[choice]) % experts : order[choice]];
      // The last token may be sent alone, and the last experts are the likeliest to be lost.
      if (in_turn && token == tokens - 1) expert = experts - 1 - order[choice];
      const double share = random.uniform(0.1, 0.9);
      routing.weights(token, choice) =
          round_to(DType::kF32,
                   kind == RoutingKind::kWideWeights ? wide_weight(token, share, sizes) : share);
    }
  }
  return routing;
}

std::vector<Expert> as_experts(const std::vector<QuantizedExpert>& logical) {
  std::vector<Expert> experts;
  experts.reserve(logical.size());
  for (const auto& [gate, up, down, activation, biases] : logical)
    experts.push_back({{gate, biases[0]}, {up, biases[1]}, {down, biases[2]}, activation});
  return experts;
}

}  // namespace qc
