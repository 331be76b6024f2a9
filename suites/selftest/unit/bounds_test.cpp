// The bounds, against scalar kernels that round in each way that a preset permits.

#include <cmath>
#include <numeric>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "generators/weights/matrix_maker.hpp"
#include "references/ops/activation.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/plain.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/selftest/unit/support.hpp"

namespace qc {
namespace {

constexpr Index kInputs = 1024;
constexpr Index kGroup = 32;

/// One way to compute a dot product, and the tightest preset that permits it.
struct Kernel {
  std::string preset;
  double (*dot)(const QuantizedMatrix& w, Index row, std::span<const double> x, DType dtype);
};

double weight(const QuantizedMatrix& w, Index row, Index k) {
  return w.scales(row, k / kGroup) * (w.levels(row, k) - w.zero_at(row, k));
}

double plain_sum(const QuantizedMatrix& w, Index row, std::span<const double> x, Range inputs) {
  float sum = 0;
  for (Index k = inputs.first; k < inputs.end(); ++k)
    sum += static_cast<float>(x[k] * weight(w, row, k));
  return sum;
}

double one_rounding(const QuantizedMatrix& w, Index row, std::span<const double> x, DType dtype) {
  return round_to(dtype, plain_sum(w, row, x, {0, kInputs}));
}

double atomic_slices(const QuantizedMatrix& w, Index row, std::span<const double> x, DType dtype) {
  double sum = 0;
  for (Index first = 0; first < kInputs; first += 256) {
    sum = round_to(dtype, sum + round_to(dtype, plain_sum(w, row, x, {first, 256})));
  }
  return sum;
}

double rounded_weights(const QuantizedMatrix& w, Index row, std::span<const double> x,
                       DType dtype) {
  float sum = 0;
  for (Index k = 0; k < kInputs; ++k)
    sum += static_cast<float>(x[k] * round_to(dtype, weight(w, row, k)));
  return round_to(dtype, sum);
}

double offset_form(const QuantizedMatrix& w, Index row, std::span<const double> x, DType dtype) {
  const float offset = dtype == DType::kBF16 ? 128 : 1024;
  float sum = 0;
  for (Index first = 0; first < kInputs; first += kGroup) {
    float products = 0;
    float inputs = 0;
    for (Index k = first; k < first + kGroup; ++k) {
      products += static_cast<float>(x[k]) * (offset + w.levels(row, k));
      inputs += static_cast<float>(x[k]);
    }
    const auto scale = static_cast<float>(w.scales(row, first / kGroup));
    sum += std::fma(scale, products, -scale * (offset + w.zero_at(row, first)) * inputs);
  }
  return round_to(dtype, sum);
}

double truncating(const QuantizedMatrix& w, Index row, std::span<const double> x, DType dtype) {
  double sum = 0;
  for (Index k = 0; k < kInputs; ++k) sum = truncated(DType::kF32, sum + x[k] * weight(w, row, k));
  return truncated(dtype, sum);
}

double narrow_accumulator(const QuantizedMatrix& w, Index row, std::span<const double> x,
                          DType dtype) {
  double sum = 0;
  for (Index k = 0; k < kInputs; ++k) sum = round_to(dtype, sum + x[k] * weight(w, row, k));
  return sum;
}

/// On dense tokens, tiny ones that reach float16's subnormals, and one-hot ones.
bool passes(const Kernel& kernel, std::string_view preset, DType dtype) {
  Random random(7);
  const Scheme scheme = encoder_of("compressed-tensors-int4").schemes.front();
  const QuantizedMatrix w = MatrixMaker(scheme, dtype, random).dense(48, kInputs);
  Grid<double> x(6, kInputs);
  for (Index k = 0; k < kInputs; ++k) {
    for (const Index token : {0, 1}) x(token, k) = round_to(dtype, random.normal());
    x(2, k) = round_to(dtype, 1e-5 * random.normal());
  }
  for (const Index token : {3, 4, 5}) x(token, 100 * token) = round_to(dtype, 37.7);

  Grid<double> actual(x.rows(), w.rows());
  for (Index token = 0; token < x.rows(); ++token) {
    for (Index row = 0; row < w.rows(); ++row)
      actual(token, row) = kernel.dot(w, row, x.row(token), dtype);
  }
  const Estimates expected = gemm(exactly(x), WeightBlock(w), dtype, numerics_named(preset));
  return Comparison(actual, expected).passed();
}

const std::vector<Kernel> kKernels{{"float32", one_rounding},
                                   {"split-k", atomic_slices},
                                   {"default", rounded_weights},
                                   {"offset-form", offset_form},
                                   {"truncating", truncating}};

TEST(Bounds, EachKernelPassesItsPresetAndAllLooserOnes) {
  for (const Kernel& kernel : kKernels) {
    for (const Numerics* preset = &find_by_id(numerics_presets(), kernel.preset, "preset");
         preset != std::to_address(numerics_presets().end()); ++preset) {
      EXPECT_TRUE(passes(kernel, preset->id, DType::kF16))
          << kernel.preset << " under " << preset->id;
      EXPECT_TRUE(passes(kernel, preset->id, DType::kBF16))
          << kernel.preset << " under " << preset->id;
    }
  }
}

double float_zero_point(const QuantizedMatrix& w, Index row, std::span<const double> x,
                        DType dtype) {
  double sum = 0;
  for (Index k = 0; k < kInputs; ++k) {
    const double scale = w.scales(row, k / kGroup);
    // As if the middle code were 3, so that the stored zero point is no power of two.
    const double zero = round_to(dtype, (3 - w.zero_at(row, k)) * scale);
    sum += x[k] * round_to(dtype, (w.levels(row, k) - 3) * scale + zero);
  }
  return round_to(dtype, sum);
}

TEST(Bounds, AZeroPointThatIsARoundedFloatNeedsItsAddition) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    EXPECT_FALSE(passes({"", float_zero_point}, "offset-form", dtype));
    EXPECT_TRUE(passes({"", float_zero_point}, "float-zero-points", dtype));
  }
}

/// Whether `dot`, given each input and each code's value, passes on rows that have one scale.
template <class Dot>
bool passes_by_channel(const std::string& layout, const Dot& dot, std::string_view words,
                       DType dtype) {
  constexpr Index kShort = 32;
  Random random(11);
  Scheme scheme = encoder_of(layout).schemes.front();
  scheme.weights.group_size = kShort;
  const QuantizedMatrix w = MatrixMaker(scheme, dtype, random).dense(256, kShort);
  // Dense tokens, tiny ones whose products are subnormal in float16, and one-hot ones.
  Grid<double> x(3 * kShort, kShort);
  for (Index token = 0; token < kShort; ++token) {
    for (Index k = 0; k < kShort; ++k) {
      x(token, k) = round_to(dtype, random.normal());
      x(kShort + token, k) = round_to(dtype, 1e-4 * random.normal());
    }
    x(2 * kShort + token, token) = round_to(dtype, random.uniform(1, 2));
  }
  Grid<double> actual(x.rows(), w.rows());
  for (Index i = 0; double& cell : actual.cells()) {
    const Index row = i % w.rows();
    std::vector<double> values(kShort);
    for (Index k = 0; k < kShort; ++k) values[k] = w.levels(row, k) - w.zero_at(row, k);
    cell = round_to(dtype, dot(x.row(i++ / w.rows()), values, w.scales(row, 0)));
  }
  return Comparison(actual, gemm(exactly(x), WeightBlock(w), dtype, numerics_named(words)))
      .passed();
}

TEST(Bounds, ASumThatIsRoundedBeforeItsScaleNeedsItsAddition) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const auto dot = [=](std::span<const double> x, std::span<const double> values, double scale) {
      return round_to(dtype, std::inner_product(x.begin(), x.end(), values.begin(), 0.0)) * scale;
    };
    EXPECT_FALSE(passes_by_channel("unpacked", dot, "default", dtype));
    EXPECT_TRUE(passes_by_channel("unpacked", dot, "float32 rounded-before-scale", dtype));
  }
}

TEST(Bounds, RoundedProductsNeedTheirAddition) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const auto dot = [=](std::span<const double> x, std::span<const double> values, double scale) {
      double sum = 0;
      for (std::size_t k = 0; k < x.size(); ++k)
        sum += round_to(dtype, x[k] * round_to(dtype, round_to(dtype, values[k]) * scale));
      return sum;
    };
    EXPECT_FALSE(passes_by_channel("unpacked-nf4", dot, "default", dtype));
    EXPECT_TRUE(passes_by_channel("unpacked-nf4", dot, "rounded-products", dtype));
  }
}

TEST(Bounds, OneLongFloat32SumPassesThePresetsThatPermitSlices) {
  constexpr Index kLong = 32768;
  for (const bool one_sign : {false, true}) {
    Random random(10);
    const auto draw = [&](Index rows) {
      return Tensor::generate(DType::kF32, {rows, kLong}, [&](Index) {
        return one_sign ? std::abs(random.normal()) : random.normal();
      });
    };
    const Grid<double> x = draw(4).to_grid();
    const SharedWeights w = float_weights(draw(32));
    const Grid<double> weights = w->dequantize();
    Grid<double> actual(x.rows(), weights.rows());
    for (Index i = 0; double& cell : actual.cells()) {
      float sum = 0;
      for (Index k = 0; k < kLong; ++k)
        sum += static_cast<float>(x(i / actual.cols(), k) * weights(i % actual.cols(), k));
      cell = sum;
      ++i;
    }
    for (const char* preset : {"float32", "split-k", "default"}) {
      const Estimates expected =
          gemm(exactly(x), WeightBlock(*w), DType::kF32, numerics_named(preset));
      EXPECT_TRUE(Comparison(actual, expected).passed()) << preset;
    }
  }
}

/// Hopper's FP8 instruction, as MMA-Sim describes it: each step cuts 32 products and the running
/// sum to 13 fraction bits of the largest.
double narrow_sum(std::span<const double> x, std::span<const double> w, Index width) {
  constexpr Index kStep = 32;
  const auto cut = [](double value, double largest) {
    const double bit = power_of_two(exponent_of(largest) - 13);
    return largest == 0 ? 0 : std::trunc(value / bit) * bit;
  };
  double total = 0;
  double sum = 0;
  for (Index first = 0; first < std::ssize(x); first += kStep) {
    double largest = std::abs(sum);
    for (Index k = first; k < first + kStep; ++k)
      largest = std::max(largest, std::abs(x[k] * w[k]));
    sum = cut(sum, largest);
    for (Index k = first; k < first + kStep; ++k) sum += cut(x[k] * w[k], largest);
    sum = cut(sum, std::abs(sum));
    if ((first + kStep) % width == 0) total += std::exchange(sum, 0);
  }
  return total;
}

TEST(Bounds, ANarrowSumNeedsItsAddition) {
  constexpr Index kLong = 4096;
  for (const bool one_sign : {false, true}) {
    Random random(9);
    const auto codes = [&](Index rows) {
      return Tensor::generate(DType::kF8E4M3, {rows, kLong}, [&](Index) {
        return one_sign ? std::abs(random.normal()) : random.normal();
      });
    };
    const Grid<double> x = codes(8).to_grid();
    const SharedWeights w = float_weights(codes(32));
    const Grid<double> weights = w->dequantize();
    const auto passes_at = [&](Index width, std::string_view words) {
      Grid<double> actual(x.rows(), weights.rows());
      for (Index i = 0; double& cell : actual.cells()) {
        cell = narrow_sum(x.row(i / actual.cols()), weights.row(i % actual.cols()), width);
        ++i;
      }
      const Numerics numerics = numerics_named(words).with_fp8_operands(kLong);
      const Estimates expected = gemm(exactly(x), WeightBlock(*w), DType::kF32, numerics);
      return Comparison(actual, expected).passed();
    };
    EXPECT_FALSE(passes_at(128, "float32"));
    EXPECT_TRUE(passes_at(128, "float32 hopper-fp8"));
    EXPECT_TRUE(passes_at(kLong, "float32 hopper-fp8-fast"));
    EXPECT_FALSE(one_sign && passes_at(kLong, "float32 hopper-fp8"));
  }
}

TEST(Bounds, HoldWhereEqualWeightsAllRoundByMuch) {
  Random random(8);
  Scheme scheme = encoder_of("compressed-tensors-int4").schemes.front();
  scheme.weights.symmetric = false;
  QuantizedMatrix w = MatrixMaker(scheme, DType::kBF16, random).extreme(256, 128);
  const Grid<double> x = random.normal_tensor(DType::kBF16, {256, w.cols()}).to_grid();
  // Each weight is 0 or 15 scales. Here, 15 × 200 is a tie, and 15 × 209 is just short of a step.
  for (const auto& [scale, truncates] : {std::pair(200, false), std::pair(209, true)}) {
    std::ranges::fill(w.scales.cells(), scale);
    Grid<double> stored = w.dequantize();
    for (double& cell : stored.cells())
      cell = truncates ? truncated(DType::kBF16, cell) : round_to(DType::kBF16, cell);
    const SharedWeights rounded = float_weights(Tensor::from_grid(DType::kBF16, stored));
    const Numerics numerics{.rounds_weights = true, .truncating_stores = truncates};
    const Estimates expected = gemm(exactly(x), WeightBlock(w), DType::kBF16, numerics, false);
    EXPECT_TRUE(Comparison(gemm_values(x, WeightBlock(*rounded)), expected).passed()) << scale;
  }
}

TEST(Bounds, EachLooserKernelFailsTheTightestPreset) {
  for (const Kernel& kernel : std::span(kKernels).subspan(1)) {
    EXPECT_FALSE(passes(kernel, "float32", DType::kF16)) << kernel.preset;
  }
}

TEST(Bounds, TheOffsetFormMustBeDeclared) {
  EXPECT_FALSE(passes({"", offset_form}, "default", DType::kF16));
}

TEST(Bounds, ASixteenBitAccumulatorFailsTheDefault) {
  EXPECT_FALSE(passes({"", narrow_accumulator}, "default", DType::kF16));
  EXPECT_FALSE(passes({"", narrow_accumulator}, "default", DType::kBF16));
}

TEST(Rounding, IsHalfAStepWithAFloorAtTheSubnormals) {
  const Rounding half(DType::kF16);
  EXPECT_EQ(half.error_at(1.5), 0x1p-11);
  EXPECT_EQ(half.error_at(-1024), 0.5);
  EXPECT_EQ(half.error_at(1e-7), 0x1p-25);
  EXPECT_EQ(half.error_at(0), 0);
  EXPECT_EQ(Rounding(DType::kBF16, true).error_at(1), 0x1p-7);
}

/// Values of a float type, of both signs and over a range of sizes, some of them equal.
rc::Gen<std::vector<double>> values_of_type(DType dtype, Index count) {
  const auto value = [dtype](int mantissa, int exponent) {
    return round_to(dtype, std::ldexp(mantissa, exponent));
  };
  return rc::gen::container<std::vector<double>>(
      count, rc::gen::resize(rc::kNominalSize, rc::gen::apply(value, rc::gen::inRange(-4096, 4096),
                                                              rc::gen::inRange(-26, -8))));
}

/// Adds pairs that RapidCheck picks, so any order and any tree can come, and rounds each sum.
double sum_in_any_order(std::vector<double> terms, DType dtype) {
  const auto take = [&] {
    const auto at = terms.begin() + *rc::gen::resize(rc::kNominalSize,
                                                     rc::gen::inRange<Index>(0, std::ssize(terms)));
    const double term = *at;
    terms.erase(at);
    return term;
  };
  while (terms.size() > 1) {
    const double first = take();
    terms.push_back(round_to(dtype, first + take()));
  }
  return terms.front();
}

DType any_activation_type() {
  return *rc::gen::element(DType::kF32, DType::kF16, DType::kBF16);
}

RC_GTEST_PROP(Bounds, HoldASumThatIsRoundedAtEachStepInAnyOrder, ()) {
  const DType dtype = any_activation_type();
  std::vector<double> terms = *values_of_type(DType::kF32, *rc::gen::inRange(1, 40));
  UnorderedSum sum;
  for (double& term : terms) {
    sum.add({term}, Rounding(dtype));
    term = round_to(dtype, term);
  }
  const Estimate total = sum.total(Rounding(dtype));
  RC_ASSERT(std::abs(sum_in_any_order(terms, dtype) - total.value) <= total.bound());
}

RC_GTEST_PROP(Bounds, HoldADotProductThatIsAddedInFloat32InAnyOrder, ()) {
  const DType dtype = any_activation_type();
  const Index count = *rc::gen::inRange(1, 300);
  const std::vector<double> x = *values_of_type(dtype, count);
  const std::vector<double> w = *values_of_type(dtype, count);
  std::vector<double> products(count);
  for (Index k = 0; k < count; ++k) products[k] = round_to(DType::kF32, x[k] * w[k]);
  const SharedWeights weights =
      float_weights(Tensor::generate(dtype, {1, count}, [&](Index k) { return w[k]; }));
  const Estimate dot = gemm(exactly(plain::to_grid(plain::view(x))), WeightBlock(*weights), dtype,
                            numerics_named("float32"))(0, 0);
  const double computed = round_to(dtype, sum_in_any_order(products, DType::kF32));
  RC_ASSERT(std::abs(computed - dot.value) <= dot.bound());
}

RC_GTEST_PROP(Bounds, HoldAGatedSiluThatIsRoundedAtEachStep, ()) {
  const DType dtype = any_activation_type();
  const std::vector<double> inputs = *values_of_type(DType::kF32, 2);
  const auto stored = [&](double value) { return static_cast<float>(round_to(dtype, value)); };
  const float gate = stored(inputs[0]);
  const float computed = stored(stored(gate / (1 + std::exp(-gate))) * stored(inputs[1]));
  const Rounding store(dtype);
  const Estimate product = store(
      activated({}, store({inputs[0]}), store({inputs[1]}), dtype, numerics_named("default")));
  RC_ASSERT(std::abs(computed - product.value) <= product.bound());
}

}  // namespace
}  // namespace qc
