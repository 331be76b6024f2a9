// Quantizers whose scales are bare exponents: four in a word for FP8, and a byte each for MXFP4.

#include <algorithm>

#include <fmt/core.h>

#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/quantize/mx_case.hpp"
#include "generators/cases/quantize/spaces.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/common/producer.hpp"
#include "suites/common/quantizer_mistakes.hpp"
#include "suites/quantize/properties.hpp"
#include "suites/quantize/stored_forms.hpp"

namespace qc {
namespace {

constexpr Index kExponentsInWord = 4;
/// In a column of words: DeepGEMM loads them 16 bytes at a time.
constexpr Index kPackedRowMultiple = 4;

/// The first `groups` bytes of each row.
Grid<double> read_exponents(const Tensor& matrix, Index groups) {
  Grid<double> scales(matrix.shape()[0], groups);
  const Index row_bytes = matrix.shape()[1] * size_of(matrix.dtype());
  for (Index i = 0; double& scale : scales.cells()) {
    scale = load_element(DType::kF8E8M0, matrix.data() + i / groups * row_bytes + i % groups);
    ++i;
  }
  return scales;
}

void expect_quantized(Trial& trial, const Quantizer& quantizer, const Estimates& values,
                      const Grid<double>& codes, const Grid<double>& scales) {
  trial.expect_within(scales, quantizer.scales(values), {"scales", "row", "group"},
                      scale_hypotheses(quantizer, values));
  trial.expect_within(codes, quantizer.codes(values, scales), {"quantized"},
                      code_hypotheses(quantizer, values, scales));
}

void check_packed(const Params& params, Trial& trial) {
  const Producer producer(params, trial);
  const Index rows = producer.quant_case().rows;
  const Index groups = producer.quant_case().groups();
  const Reply reply = producer.invoke(kPackedExponents);
  const StridedTensor& words =
      expect_given(trial, reply, "scales", DType::kI32, {rows, ceil_div(groups, kExponentsInWord)});
  expect_strides(trial, "scales", words.layout,
                 {1, ceil_div(rows, kPackedRowMultiple) * kPackedRowMultiple}, kPackedExponents);
  expect_quantized(trial, producer.quantizer(), producer.unquantized(),
                   reply.outputs.at("quantized").to_grid(), read_exponents(words.values(), groups));
}

void check_mx(const Params& params, Trial& trial) {
  const Fp8Support support = fp8_support(trial.declaration(), kMxQuant);
  const std::string& form = params.text("scale_form");
  if (form != "row-major" && form != "shuffled")
    throw InputError(fmt::format("there is no form '{}'; there are: row-major, shuffled", form));
  const Tensor input = make_mx_input(params);
  const Index rows = params.size("rows");
  const Index groups = params.size("groups");

  Call call{std::string(kMxQuant)};
  call.set("group_size", kMxGroupSize)
      .set("scale_form", form)
      .input("input", input,
             strides_for(kInputStridesNames.parse(params.text("strides")), input.shape()))
      .output("quantized", DType::kU8, {rows, groups * kMxGroupSize / 2});
  const Reply reply = trial.invoke(call);

  const Shape shape = form == "shuffled" ? padded_scales_shape(rows, groups) : Shape{rows, groups};
  Tensor scales = expect_given(trial, reply, "scales", DType::kU8, shape).values();
  if (form == "shuffled") {
    scales = read_tiled_scales(trial, scales, ScaleForm::kShuffled, rows, groups,
                               support.has("zero-padding"));
  }
  expect_quantized(trial, as_declared(Quantizer::of({kMxFp4}), trial.declaration()),
                   exactly(input.to_grid()),
                   read_codes(reply.outputs.at("quantized"), kMxFp4, Packing::kLowFirst),
                   read_exponents(scales, groups));
}

std::unique_ptr<CaseSpace> packed_space(const Scope& scope) {
  auto space = std::make_unique<UnionSpace>(packed_cases(offered_producers(scope.declaration)));
  if (space->empty()) throw Skip("no producer has the feature packed-exponents");
  return space;
}

std::unique_ptr<CaseSpace> mx_space(const Scope& scope) {
  return std::make_unique<UnionSpace>(
      mx_quant_cases(fp8_support(scope.declaration, kMxQuant), scope.tier));
}

}  // namespace

std::vector<Property> fp8_exponent_properties() {
  return {
      {.id = "fp8.packed_scales",
       .summary = "each producer's scales as exponents, four in a word",
       .cases = 12,
       .space = packed_space,
       .check = check_packed},
      {.id = std::string(kMxQuant),
       .summary = "quantization to MXFP4: codes, scales, their shuffle and its padding",
       .cases = 12,
       .space = mx_space,
       .check = check_mx},
  };
}

}  // namespace qc
