// The GGUF formats against ggml's own, and the kquant bound against what it must accept and reject.

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "generators/cases/linear/corpus.hpp"
#include "generators/files/gguf_writer.hpp"
#include "references/base/files.hpp"
#include "references/formats/layouts/ggml_codebooks.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/selftest/unit/support.hpp"

namespace qc {
namespace {

using enum BlockActivations;

GgufFile vectors() {
  return GgufFile(source_path("golden/vectors/gguf/blocks.gguf"));
}

Grid<double> values_in(const GgufTensor& tensor) {
  return tensor.rows({0, tensor.shape.front()})->dequantize();
}

KquantReference reference_with(DType dtype, std::string_view numerics,
                               const std::vector<BlockActivations>& formats) {
  return {dtype, numerics_named(numerics), [=](const BlockType&) { return formats; }};
}

TEST(Gguf, ReadsTheMetadataAndTypesOfTheGgufPackage) {
  const GgufFile file = vectors();
  EXPECT_EQ(file.model_integer("negative"), -2);
  EXPECT_EQ(file.integer("numbers"), std::nullopt);
  for (const BlockType& type : block_types()) {
    // The package's size for Q8_1 is out of date; ggml's own blocks pin it below.
    EXPECT_EQ(
        file.text(fmt::format("type.{}", type.id)),
        fmt::format("{} {} {}", type.number, type.values, type.id == "q8_1" ? 40 : type.bytes));
  }
}

TEST(Gguf, DecodesAsGgmlDoes) {
  const GgufFile file = vectors();
  for (const std::string& id : generated_block_types()) {
    Grid<double> decoded = values_in(file.tensor(id));
    for (double& value : decoded.cells()) value = round_to(DType::kF32, value);
    EXPECT_TRUE(decoded == values_in(file.tensor(id + ".values"))) << id;
  }
}

TEST(Gguf, EveryRowOfEachCodebookIsThatOfTheGgufPackage) {
  const GgufFile file = vectors();
  for (const auto& [id, codebook] :
       {std::pair("iq1_s", &ggml::iq1_codebook()), std::pair("iq2_xxs", &ggml::iq2_xxs_codebook()),
        std::pair("iq2_xs", &ggml::iq2_xs_codebook()), std::pair("iq2_s", &ggml::iq2_s_codebook()),
        std::pair("iq3_xxs", &ggml::iq3_xxs_codebook()),
        std::pair("iq3_s", &ggml::iq3_s_codebook())}) {
    const Tensor& pinned = file.tensor(fmt::format("{}.codebook", id)).stored;
    EXPECT_TRUE(std::ranges::equal(pinned.bytes(), codebook->cells(), {}, {}, [](int level) {
      return static_cast<std::byte>(level);
    })) << id;
  }
}

TEST(Gguf, EveryTypeOfWeightsIsGeneratedAtASizeThatKeepsProductsNearOne) {
  for (const BlockType& type : block_types()) {
    if (!type.quantized() || type.id == "q8_1" || type.id == "q8_k") continue;
    const Grid<double> weights = make_blocks(type, 16, 1024, Random(1))->dequantize();
    double squares = 0;
    for (const double weight : weights.cells()) squares += weight * weight;
    EXPECT_NEAR(std::sqrt(squares / 16), 1, 0.25) << type.id;
  }
}

TEST(Gguf, EncodedBlocksComeBackThroughAFileAsTheirFacts) {
  const TemporaryDirectory folder;
  for (const std::string& id : generated_block_types()) {
    const SharedBlocks made = make_blocks(block_type(id), 3, 512, Random(1));
    write_gguf(folder.path() / "file", {{"key", Index{7}}},
               {{"first", &made->type(), {3, 512}, made->stored()},
                {"second", &made->type(), {3, 1, 512}, made->stored()}});
    const GgufFile file(folder.path() / "file");
    EXPECT_EQ(file.tensor("second").shape, Shape({3, 1, 512}));
    std::vector<double> values[2] = {std::vector<double>(512), std::vector<double>(512)};
    const Index groups = 512 / made->type().offset_group;
    std::vector<double> offsets[2] = {std::vector<double>(groups), std::vector<double>(groups)};
    made->read_row(2, values[0], offsets[0]);
    file.tensor("second").rows({1, 2})->read_row(1, values[1], offsets[1]);
    EXPECT_EQ(values[0], values[1]) << id;
    EXPECT_EQ(offsets[0], offsets[1]) << id;
  }
}

TEST(Gguf, NoDamageToAHeaderGetsPastAnInputError) {
  const TemporaryDirectory folder;
  const std::filesystem::path path = folder.path() / "file";
  const SharedBlocks made = make_blocks(block_type("q4_0"), 2, 32, Random(1));
  write_gguf(path, {{"general.alignment", Index{32}}, {"text", std::string("value")}},
             {{"a", &made->type(), {2, 32}, made->stored()},
              {"b", &made->type(), {2, 32}, made->stored()}});
  const std::string whole(map_file(path).text());
  const auto outcome = [&](const std::string& bytes) {
    write_file(path, bytes);
    return input_error_of([&] {
      const GgufFile file(path);
      for (const GgufTensor& tensor : file.tensors()) {
        if (tensor.decodable() && tensor.stored.size() > 0)
          tensor.rows({0, tensor.stored.shape().front()})->dequantize();
      }
    });
  };
  // The last 28 bytes are padding.
  for (std::size_t size = 0; size < whole.size() - 28; ++size)
    EXPECT_TRUE(outcome(whole.substr(0, size)).starts_with(path.string())) << size;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const char byte : {'\0', '\x09', '\x7F', '\xFF'})
      EXPECT_NO_THROW(outcome(std::string(whole).replace(at, 1, 1, byte))) << at;
  }
}

TEST(KquantBound, HoldsGgmlsQuantizedActivationsTightlyAndTellsFormatsApart) {
  const GgufFile file = vectors();
  const Estimates x = exactly(values_in(file.tensor("activations")));
  for (const BlockActivations format : {kQ80, kQ81, kQ8K}) {
    const std::string id = kBlockActivationNames(format);
    const Grid<double> ggml =
        decode_blocks(block_type(id), file.tensor("activations." + id).stored)->dequantize();
    const Estimates own = quantize_activations(x, {format}, kBlockGroup).values;
    EXPECT_TRUE(Comparison(ggml, own).passed()) << id;
    EXPECT_LT(Comparison(ggml, own).median_slack(), format == kQ81 ? 1e-3 : 1e-6) << id;
    EXPECT_FALSE(
        Comparison(ggml,
                   quantize_activations(x, {format == kQ8K ? kQ80 : kQ8K}, kBlockGroup).values)
            .passed());
    EXPECT_TRUE(
        Comparison(ggml, quantize_activations(x, {kFloat, kQ80, kQ81, kQ8K}, kBlockGroup).values)
            .passed());
  }
}

TEST(KquantBound, HoldsTheSumsInGgmlsQ81Blocks) {
  const GgufFile file = vectors();
  const Tensor& stored = file.tensor("activations.q8_1").stored;
  const BlockType& type = block_type("q8_1");
  const Grid<double> ggml = decode_blocks(type, stored)->dequantize();
  const Estimates x = exactly(values_in(file.tensor("activations")));
  const Estimates allowed = quantize_activations(x, {kQ81Codes}, kBlockGroup).sum_errors;
  double most_used = 0;
  for (Index block = 0; const Estimate& error : allowed.cells()) {
    double apart = load_element(DType::kF16, stored.data() + block * type.bytes + 2);
    for (const double value : ggml.cells().subspan(kBlockGroup * block++, kBlockGroup))
      apart -= value;
    EXPECT_LE(std::abs(apart), error.worst);
    if (apart != 0) most_used = std::max(most_used, std::abs(apart) / error.worst);
  }
  EXPECT_GT(most_used, 0.5);
}

TEST(KquantBound, StaysBelowTheValuesThroughExpertsWithMinimums) {
  const BlockType& type = block_type("q4_1");
  const BlockExperts weights{{make_blocks(type, 512, 256, Random(1))},
                             {make_blocks(type, 512, 256, Random(2))},
                             {make_blocks(type, 256, 512, Random(3))}};
  const Tensor input = make_input(InputKind::kOnGrid, DType::kF32, 2, 256, Random(4));
  const Estimates expected = reference_with(DType::kF32, "float32", {kFloat, kQ80, kQ81})
                                 .experts(exactly(input.to_grid()), weights, {{2, 1}, {2, 1, 1}});
  const Grid<double> values = values_of(expected);
  EXPECT_LT(Comparison(values, expected).median_slack(), 0.5);
}

/// One output, from a token and a row of weights with its offsets.
using Dot = std::function<double(std::span<const double> x, std::span<const double> weights,
                                 std::span<const double> offsets)>;

Grid<double> product_by(const Dot& dot, const Grid<double>& x, const BlockMatrix& weights) {
  std::vector<double> values(weights.cols());
  std::vector<double> offsets(weights.cols() / weights.type().offset_group);
  Grid<double> output(x.rows(), weights.rows());
  for (Index col = 0; col < output.cols(); ++col) {
    weights.read_row(col, values, offsets);
    for (Index row = 0; row < x.rows(); ++row) output(row, col) = dot(x.row(row), values, offsets);
  }
  return output;
}

bool passes_under(BlockActivations format, const Grid<double>& output, const MatmulCase& matmul) {
  const Estimates expected = reference_with(DType::kF32, "float32", {format})
                                 .matmul(exactly(matmul.input().to_grid()), *matmul.weights());
  return Comparison(output, expected).passed();
}

/// The step of the `length` inputs among which `col` lies.
double step_at(std::span<const double> x, Index col, Index length) {
  double peak = 0;
  for (const double input : x.subspan(col - col % length, length))
    peak = std::max(peak, std::abs(input));
  return peak / 127;
}

double code_of(double input, double step) {
  return step == 0 ? 0 : std::round(input / step);
}

/// As ggml's GPU kernels for prefill: offsets multiply the sum of the inputs, not of the codes.
Dot with_input_sums(Index scaled_together) {
  return [=](auto x, auto weights, auto offsets) {
    const Index length = std::ssize(x) / std::ssize(offsets);
    double total = 0;
    for (Index col = 0; const double offset : offsets) {
      const double step = step_at(x, col, scaled_together);
      double sum = 0;
      for (const Index end = col + length; col < end; ++col) {
        total += kFloat16.round(step) * code_of(x[col], step) * (weights[col] + offset);
        sum += x[col];
      }
      total -= kFloat16.round(offset) * kFloat16.round(sum);
    }
    return total;
  };
}

TEST(KquantBound, AllowsSumsOfInputsOnlyUnderQ81) {
  for (const auto& [id, scaled_together] : {std::pair("q4_k", 32), std::pair("q2_k", 64),
                                            std::pair("q5_0", 32), std::pair("iq1_s", 32)}) {
    for (const InputKind kind :
         {InputKind::kDense, InputKind::kUniform, InputKind::kOnGrid, InputKind::kUneven}) {
      const MatmulCase matmul{&block_type(id), DType::kF32, 24, 48, 512, kind, 1};
      const Grid<double> output =
          product_by(with_input_sums(scaled_together), matmul.input().to_grid(), *matmul.weights());
      EXPECT_TRUE(passes_under(kQ81, output, matmul)) << id << " " << kInputKindNames(kind);
      // On the grid, the two sums are the same.
      if (kind == InputKind::kOnGrid) continue;
      EXPECT_FALSE(passes_under(kQ80, output, matmul)) << id << " " << kInputKindNames(kind);
      EXPECT_FALSE(passes_under(kQ81Codes, output, matmul)) << id << " " << kInputKindNames(kind);
    }
  }
}

/// As ggml's GPU kernels for few tokens: a group's sum is cut to a whole number of the block's
/// scale.
TEST(KquantBound, AllowsADroppedRemainderOnlyUnderQ81) {
  const MatmulCase matmul{&block_type("iq2_xxs"), DType::kF32, 256, 1, 256, InputKind::kOneHot, 1};
  const double scale = load_element(DType::kF16, matmul.weights()->stored().data());
  const auto output_in_units_of = [&](double unit) {
    const Dot dot = [=](auto x, auto weights, auto /*offsets*/) {
      double total = 0;
      for (Index first = 0; first < std::ssize(x); first += kBlockGroup) {
        const double step = step_at(x, first, kBlockGroup);
        double sum = 0;
        for (Index i = first; i < first + kBlockGroup; ++i) sum += code_of(x[i], step) * weights[i];
        total += std::trunc(sum / unit) * unit * step;
      }
      return total;
    };
    return product_by(dot, matmul.input().to_grid(), *matmul.weights());
  };
  EXPECT_TRUE(passes_under(kQ81, output_in_units_of(scale), matmul));
  EXPECT_FALSE(passes_under(kQ80, output_in_units_of(scale), matmul));
  EXPECT_FALSE(passes_under(kQ81, output_in_units_of(64 * scale), matmul));
}

/// As ggml's AVX2 kernel: the codes and their bias are scaled in different lanes of a register.
TEST(KquantBound, AllowsABiasToBeRoundedApartFromItsCodes) {
  const MatmulCase matmul{&block_type("q6_k"), DType::kF32, 256, 16, 256, InputKind::kOneHot, 1};
  const Dot dot = [](auto x, auto weights, auto offsets) {
    double codes = 0;
    double bias = 0;
    for (Index col = 0; col < std::ssize(x); ++col) {
      codes += x[col] * (weights[col] + offsets[col / 16]);
      bias += x[col] * offsets[col / 16];
    }
    return round_to(DType::kF32, codes) - round_to(DType::kF32, bias);
  };
  EXPECT_TRUE(
      passes_under(kQ8K, product_by(dot, matmul.input().to_grid(), *matmul.weights()), matmul));
}

TEST(KquantBound, ProbesShowAWrongBitAnywhereInABlock) {
  for (const std::string& id : generated_block_types()) {
    const BlockType& type = block_type(id);
    const SharedBlocks made = make_blocks(type, 16, 256, Random(1));
    const Tensor input = make_input(InputKind::kOneHot, DType::kF32, 256, 256, Random(1));
    const Grid<double> x = input.to_grid();
    const Estimates expected =
        reference_with(DType::kF32, "float32", {kQ80}).matmul(exactly(x), *made);
    const Tensor stored = made->stored();
    for (Index byte = 0; byte < type.bytes; ++byte) {
      std::vector<std::byte> bytes(stored.bytes().begin(), stored.bytes().end());
      for (Index at = byte; at < std::ssize(bytes); at += type.bytes)
        bytes[at] ^= std::byte{1} << (byte % 7);
      const Grid<double> misread =
          decode_blocks(type, {DType::kU8, stored.shape(), std::move(bytes)})->dequantize();
      bool shown = false;
      for (Index i = 0; i < std::ssize(misread.cells()) && !shown; ++i) {
        const Index col = i % 256;
        const Estimate& cell = expected(col, i / 256);
        shown = std::abs(misread.cells()[i] * x(col, col) - cell.value) > cell.bound();
      }
      EXPECT_TRUE(shown) << id << ", byte " << byte;
    }
  }
}

/// Elements are judged one by one, so an output that fails in a corner fails. The bound is that of
/// an implementation that declares nothing.
/// The seed plays no part in a case of the corpus.
std::string corpus_name(const Params& params) {
  const std::string text = to_string(params);
  return text.substr(0, text.find(" seed="));
}

TEST(Corpus, ZerosAndNegationFailEveryCase) {
  Index failed_both = 0;
  for (const Params& params : corpus_cases()) {
    MatmulCase corner = corpus_case(params);
    corner.tokens = 2;
    corner.outputs = 16;
    const Estimates expected = reference_with(corner.dtype, "default", {kFloat, kQ80, kQ81, kQ8K})
                                   .matmul(exactly(corner.input().to_grid()), *corner.weights());
    const Grid<double> zeros(corner.tokens, corner.outputs);
    Grid<double> negated = values_of(expected);
    for (double& value : negated.cells()) value = -value;
    // A large output's bound is a sixth wider than its corner's.
    failed_both += Comparison(zeros, expected).worst_ratio() > 2 &&
                   Comparison(negated, expected).worst_ratio() > 2;
  }
  EXPECT_EQ(failed_both, 240);
}

TEST(Corpus, TheFullTierWalksEveryCase) {
  const auto space = corpus_space(Tier::kFull, [](const Params&) { return true; });
  std::set<std::string> seen;
  for (Index index = 0; index < 64 * kQuickCorpusCases; ++index)
    seen.insert(corpus_name(generate_case(*space, 1, index)));
  EXPECT_EQ(seen.size(), 240);
}

TEST(Corpus, ACaseDoesNotDependOnThoseBeforeIt) {
  const auto space = corpus_space(Tier::kFull, [](const Params&) { return true; });
  const std::string first = to_string(generate_case(*space, 1, 7));
  generate_case(*space, 1, 3);
  EXPECT_EQ(to_string(generate_case(*space, 1, 7)), first);
}

/// Each case in words, with the FNV-1a digest of its activations.
using Manifest = std::map<std::string, std::string>;

Manifest manifest_of(const std::vector<Params>& cases) {
  // Cases that differ only in their weights share their activations.
  static std::map<std::tuple<DType, Index, Index>, std::string> digests;
  Manifest manifest;
  for (const Params& params : cases) {
    const MatmulCase matmul = corpus_case(params);
    std::string& text = digests[{matmul.dtype, matmul.tokens, matmul.inputs}];
    if (text.empty()) {
      const Tensor input = matmul.input();
      std::uint64_t digest = 0xCBF29CE484222325;
      for (const std::byte byte : input.bytes())
        digest = (digest ^ static_cast<std::uint8_t>(byte)) * 0x100000001B3;
      text = fmt::format("{:016x}", digest);
    }
    manifest[corpus_name(params)] = text;
  }
  return manifest;
}

std::vector<std::string> integrity_faults(const Manifest& actual) {
  Settings pinned = settings_of(JsonView::read(source_path("golden/vectors/gguf/corpus.json")));
  std::vector<std::string> faults;
  for (const auto& [name, digest] : actual) {
    const auto entry = pinned.extract(name);
    if (entry.empty()) faults.push_back(fmt::format(R"(not pinned: "{}": "{}")", name, digest));
    if (entry && entry.mapped() != digest) faults.push_back("changed activations: " + name);
  }
  for (const auto& [name, digest] : pinned) faults.push_back("missing: " + name);
  return faults;
}

TEST(Corpus, IsIntactAndWouldNotBeIfTamperedWith) {
  const std::vector<Params> cases = corpus_cases();
  ASSERT_EQ(cases.size(), 240);
  for (const std::string& fault : integrity_faults(manifest_of(cases))) ADD_FAILURE() << fault;

  const std::string first = corpus_name(cases.front());
  EXPECT_EQ(integrity_faults(manifest_of({cases.begin() + 1, cases.end()})),
            std::vector{"missing: " + first});
  for (const auto& [name, type] : {std::pair("type", "q5_k"), std::pair("dtype", "float16")}) {
    std::vector<Params> retyped = cases;
    retyped.front().set(name, std::string(type));
    EXPECT_EQ(std::ranges::count(integrity_faults(manifest_of(retyped)), "missing: " + first), 1);
  }
  Manifest changed = manifest_of(cases);
  changed[first] = changed[corpus_name(cases.back())];
  EXPECT_EQ(integrity_faults(changed), std::vector{"changed activations: " + first});
}

}  // namespace
}  // namespace qc
