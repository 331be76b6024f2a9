#include <cmath>
#include <filesystem>
#include <set>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "generators/cases/moe/checkpoint.hpp"
#include "generators/files/checkpoint_writer.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/base/files.hpp"
#include "references/formats/layouts/decoder.hpp"
#include "references/formats/methods/method.hpp"
#include "references/formats/safetensors.hpp"
#include "references/model/dense_layer.hpp"
#include "references/ops/fast/instruction_set.hpp"
#include "references/ops/fast/panel.hpp"
#include "references/ops/plain.hpp"
#include "references/quant/activation_formats.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/moe/properties.hpp"
#include "suites/selftest/unit/support.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

const fs::path kVectors = source_path("golden/vectors");

/// Calls `check` with each vector of each layout but "float", which has no format of its own.
void for_each_vector(const std::function<void(const Encoder&, const Checkpoint&)>& check) {
  for (const Encoder& encoder : encoders()) {
    if (encoder.id == kFloatLayout) continue;
    ASSERT_FALSE(fs::is_empty(kVectors / encoder.id));
    for (const fs::path& folder : fs::directory_iterator(kVectors / encoder.id)) {
      SCOPED_TRACE(folder);
      check(encoder, Checkpoint(folder));
    }
  }
}

TEST(Layouts, EachHasAnEncoderAndADecoder) {
  ASSERT_EQ(encoders().size(), decoders().size());
  for (const Encoder& encoder : encoders()) EXPECT_EQ(decoder_of(encoder.id).id, encoder.id);
}

TEST(Layouts, DecodeTheirLibrariesVectorsExactly) {
  for_each_vector([](const Encoder& encoder, const Checkpoint& vector) {
    const DecodedModule decoded = decode_module({vector, "linear"});
    EXPECT_EQ(decoded.scheme.layout, encoder.id);
    const Tensor& expected = vector.tensor("expected");
    // Libraries differ in the sign of a zero, which no product shows.
    EXPECT_TRUE(Tensor::from_grid(expected.dtype(), decoded.weights->dequantize()).to_grid() ==
                expected.to_grid());
    EXPECT_NO_THROW(DenseModule(vector, "linear"));
    EXPECT_NE(activations_name(decoded.scheme.activations), "");
  });
}

TEST(Layouts, EncodeTheTensorsThatTheirLibrariesWrite) {
  for_each_vector([](const Encoder& /*encoder*/, const Checkpoint& vector) {
    const auto [scheme, weights] = decode_module({vector, "linear"});
    // No generated block crosses from one row into the next.
    if (weights->cols() % std::max<Index>(scheme.weights.group_size, 1) != 0) return;
    // The length of a tensor of JSON means nothing.
    const auto described = [](const std::string& name, const Tensor& tensor) {
      return name.find("quant_state") == std::string::npos ? tensor.type_and_shape() : "";
    };
    const QuantizedMatrix matrix =
        MatrixMaker(scheme, DType::kBF16, Random(1)).dense(weights->rows(), weights->cols());
    std::map<std::string, std::string> ours;
    for (const auto& [suffix, tensor] : encode_module(matrix, {}, DType::kBF16))
      ours["linear." + suffix] = described(suffix, tensor);
    std::map<std::string, std::string> theirs;
    for (const std::string& name : vector.names_starting_with("linear."))
      theirs[name] = described(name, vector.tensor(name));
    EXPECT_EQ(ours, theirs);
  });
}

plain::Matrix as_matrix(const auto& grid) {
  return plain::Matrix::NullaryExpr(grid.rows(), grid.cols(),
                                    [&](Index row, Index col) -> double { return grid(row, col); });
}

plain::Matrix plainly_dequantized(const QuantizedMatrix& matrix) {
  std::vector<Index> blocks(matrix.rows());
  for (Index row = 0; row < matrix.rows(); ++row) blocks[row] = matrix.block_of(row);
  return plain::dequantized(as_matrix(matrix.levels), as_matrix(matrix.scales),
                            as_matrix(matrix.zeros), blocks, matrix.group_map);
}

/// What a layout can say of activations beside these weights.
std::vector<Scheme> with_each_activation(const Encoder& encoder, const Scheme& weight_only) {
  std::vector<Scheme> schemes;
  if (!encoder.asks_for_activations) schemes.push_back(weight_only);
  std::ranges::copy_if(encoder.activated, std::back_inserter(schemes),
                       [&](const Scheme& scheme) { return scheme.weight_only() == weight_only; });
  if (schemes.empty()) schemes.push_back(weight_only);
  return schemes;
}

/// What the fast products take for the weights, without the first and the last column.
plain::Matrix inner_weights(const WeightMatrix& weights) {
  Panel panel({weights, {0, weights.rows()}, {1, weights.cols() - 2}});
  plain::Matrix all(weights.rows(), weights.cols() - 2);
  while (panel.advance())
    all.middleRows(panel.outputs().first, panel.outputs().count) = plain::view(panel.dequantized());
  return all;
}

/// Whether a matrix comes back from a checkpoint with its scheme and its values.
testing::AssertionResult survives_a_checkpoint(const Encoder& encoder,
                                               const QuantizedMatrix& matrix, DType dtype) {
  const Scheme& scheme = matrix.scheme;
  const InputScale input_scale{0.25,
                               scheme.activations && !scheme.activations->symmetric ? -7.0 : 0};
  TensorMap tensors;
  for (const auto& [suffix, tensor] : encode_module(matrix, input_scale, dtype))
    tensors["linear." + suffix] = tensor;
  const TemporaryDirectory folder;
  write_checkpoint(folder.path(),
                   Json{{"quantization_config", encoder.config(scheme, {"lm_head"})}}, tensors);
  const Checkpoint checkpoint(folder.path());
  require_known_settings(checkpoint.quantization_config());
  DecodedModule decoded = decode_module({checkpoint, "linear"});
  // Such a layout asks for activations whether or not a case has them.
  if (encoder.asks_for_activations && !scheme.activations) {
    if (!decoded.scheme.activations) return testing::AssertionFailure() << "no activations";
    decoded.scheme.activations.reset();
  }
  if (decoded.scheme != scheme) return testing::AssertionFailure() << "another scheme";
  if (scheme.has_static_activations() &&
      input_scale_of({checkpoint, "linear"}, scheme) != input_scale)
    return testing::AssertionFailure() << "another input scale";
  const plain::Matrix expected = plainly_dequantized(matrix);
  const plain::Matrix inner = expected.middleCols(1, expected.cols() - 2);
  for (const InstructionSet& set : std::views::reverse(instruction_sets())) {
    use_instruction_set(set);
    if (inner_weights(*decoded.weights) != inner || inner_weights(matrix) != inner)
      return testing::AssertionFailure() << "other weights in a panel, with " << set.name;
  }
  return testing::AssertionResult(plain::view(decoded.weights->dequantize()) == expected &&
                                  plain::view(matrix.dequantize()) == expected);
}

TEST(Layouts, DecodeWhatWasEncodedInEveryScheme) {
  for (const Encoder& encoder : encoders()) {
    for (const Scheme& weight_only : encoder.schemes) {
      for (const Scheme& scheme : with_each_activation(encoder, weight_only)) {
        const Index rows = scheme.weights.block_rows > 1 ? 384 : 32;
        const QuantizedMatrix matrix = MatrixMaker(scheme, DType::kF16, Random(2)).dense(rows, 256);
        EXPECT_TRUE(survives_a_checkpoint(encoder, matrix, DType::kF16))
            << to_string(MoeCase{scheme}.params());
      }
    }
  }
}

RC_GTEST_PROP(Layouts, DecodeWhatWasEncodedAtAnySize, (std::uint16_t seed, bool extreme)) {
  const Encoder& encoder = encoders()[choose_between(0, std::ssize(encoders()) - 1)];
  const Scheme scheme = choose_from(with_each_activation(encoder, choose_from(encoder.schemes)));
  const DType dtype = *rc::gen::element(DType::kF16, DType::kBF16);
  const Index unit = natural_size_unit(scheme);
  const Index rows = unit * (2 + choose_between(0, 32 / unit));
  const Index cols = unit * (2 + choose_between(0, 128 / unit));
  RC_LOG() << to_string(MoeCase{scheme, dtype}.params()) << ", [" << rows << ", " << cols << "]";
  MatrixMaker maker(scheme, dtype, Random(seed));
  const QuantizedMatrix matrix = extreme ? maker.extreme(rows, cols) : maker.dense(rows, cols);
  RC_ASSERT(static_cast<bool>(survives_a_checkpoint(encoder, matrix, dtype)));
}

PropertyResult run_on_checkpoint(const Encoder& encoder, bool stacked, Implementation& engine) {
  const TemporaryDirectory folder;
  const MoeCase moe_case{.scheme = encoder.schemes.front(),
                         .experts = 2,
                         .hidden = 128,
                         .intermediate = 128,
                         .stacked = stacked};
  write_moe_checkpoint(folder.path(), moe_case, make_experts(moe_case));
  return run_property(moe_checkpoint_property(), engine, {.cases = 2, .checkpoint = folder.path()});
}

TEST(Layouts, PassAsCheckpointsThatAUserGives) {
  Implementation builtin({});
  for (const Encoder& encoder : encoders()) {
    for (const bool stacked : {false, true}) {
      if (encoder.expert_storage == (stacked ? ExpertStorage::kOneByOne : ExpertStorage::kStacked))
        continue;
      const PropertyResult result = run_on_checkpoint(encoder, stacked, builtin);
      EXPECT_EQ(result.passed - result.declined, 2) << encoder.id;
    }
  }
}

MoeSupport declaring(const Settings& settings) {
  return moe_support(Declaration({"moe.load"}, settings));
}

TEST(Layouts, ADeclarationNarrowsOnlyWhatALayoutLeavesOpen) {
  std::set<Index> widths;
  for (const Scheme& scheme :
       declaring({{"moe.layouts", "gptq-v1"}, {"moe.bits", "3 8"}}).schemes()) {
    EXPECT_TRUE(scheme.weights.symmetric);
    widths.insert(scheme.weights.bits);
  }
  EXPECT_EQ(widths, (std::set<Index>{3, 8}));
  EXPECT_EQ(declaring({{"moe.layouts", "awq"}}).schemes().size(), 3U);
  EXPECT_EQ(declaring({{"moe.layouts", "modelopt-nvfp4"}, {"moe.features", "weight-only"}})
                .schemes()
                .size(),
            1U);
}

TEST(Layouts, QuantizedActivationsAreNeverSentUnlessTheyAreDeclaredToStayFloat) {
  MoeSupport support = declaring({{"moe.layouts", "fp8-block modelopt-nvfp4"}});
  EXPECT_TRUE(support.schemes().empty());
  support.add_every_scheme();
  const std::vector<Scheme> undeclared = support.schemes();
  EXPECT_FALSE(undeclared.empty());
  for (const Scheme& scheme : undeclared) EXPECT_FALSE(scheme.activations);
}

void expect_as_ml_dtypes(const std::string& type, Index codes,
                         const std::function<double(std::uint32_t)>& decode,
                         const std::function<std::uint32_t(double)>& encode) {
  SCOPED_TRACE(type);
  const TensorMap vectors = read_safetensors(kVectors / "small-floats.safetensors");
  const Tensor& values = vectors.at(type + ".values");
  ASSERT_EQ(values.size(), codes);
  for (std::uint32_t code = 0; std::cmp_less(code, codes); ++code) {
    const double ours = decode(code);
    const double theirs = values.at(code);
    const bool same = ours == theirs && std::signbit(ours) == std::signbit(theirs);
    EXPECT_TRUE(same || (std::isnan(ours) && std::isnan(theirs))) << "code " << code;
  }
  const Tensor& inputs = vectors.at(type + ".inputs");
  for (Index i = 0; i < inputs.size(); ++i)
    EXPECT_EQ(encode(inputs.at(i)), vectors.at(type + ".codes").at(i)) << inputs.at(i);
}

TEST(SmallFloats, AgreeWithMlDtypesOnEveryCodeAndEveryTie) {
  for (const DType dtype : {DType::kF8E4M3, DType::kF8E4M3Fnuz, DType::kF8E5M2, DType::kF8E8M0}) {
    const auto decode = [&](std::uint32_t code) {
      const auto byte = static_cast<std::byte>(code);
      return load_element(dtype, &byte);
    };
    const auto encode = [&](double value) {
      std::byte byte{};
      store_element(dtype, value, &byte);
      return static_cast<std::uint32_t>(byte);
    };
    expect_as_ml_dtypes(std::string(name_of(dtype)), 256, decode, encode);
  }
  expect_as_ml_dtypes(
      "float4_e2m1fn", 16, [](std::uint32_t code) { return kE2m1fn.decode(code); },
      [](double value) { return kE2m1fn.encode(value); });
}

const Minifloat& any_format() {
  return **rc::gen::element(&kFloat32, &kFloat16, &kBfloat16, &kE5m2, &kE4m3fn, &kE4m3fnuz,
                            &kE2m1fn);
}

/// That of a number from zero to below the format's largest, often near one of the two.
std::uint32_t any_code_below_the_largest(const Minifloat& format) {
  const Index last = format.encode(format.max()) - 1;
  const Index offset = choose_between(0, one_time_in(2) ? last : std::min<Index>(last, 20));
  return one_time_in(2) ? offset : last - offset;
}

RC_GTEST_PROP(SmallFloats, EncodeWhatTheyDecodeWithEitherSign, ()) {
  const Minifloat& format = any_format();
  const std::uint32_t code = any_code_below_the_largest(format) + 1;
  const std::uint32_t sign = 1U << (format.exponent_bits + format.mantissa_bits);
  RC_ASSERT(format.encode(format.decode(code)) == code);
  RC_ASSERT(format.encode(-format.decode(code)) == (code | sign));
  RC_ASSERT(format.decode(code | sign) == -format.decode(code));
}

RC_GTEST_PROP(SmallFloats, RiseWithTheirCodesAndRoundToTheNearestWithTiesToEven, ()) {
  const Minifloat& format = any_format();
  const std::uint32_t code = any_code_below_the_largest(format);
  const double low = format.decode(code);
  const double high = format.decode(code + 1);
  const double tie = (low + high) / 2;
  const double nudge = std::ldexp(high - low, -static_cast<int>(choose_between(1, 25)));
  RC_ASSERT(low < high);
  RC_ASSERT(format.round(tie - nudge) == low);
  RC_ASSERT(format.round(tie + nudge) == high);
  RC_ASSERT(format.encode(tie) == code + code % 2);
}

}  // namespace
}  // namespace qc
