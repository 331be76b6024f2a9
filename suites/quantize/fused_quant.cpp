// The fused quantization operations. Scales are held to the reference, and codes to those scales.

#include <algorithm>

#include "generators/cases/quantize/spaces.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/common/producer.hpp"
#include "suites/common/quantizer_mistakes.hpp"
#include "suites/quantize/properties.hpp"

namespace qc {
namespace {

/// Asking for another form may move the scales, and must change nothing else.
void expect_same_as_row_major(Trial& trial, const Producer& producer, MatrixForm form,
                              const Producer::Output& output, const Estimates& expected_scales) {
  const Producer::Output plain = producer.run(MatrixForm::kRowMajor);
  const Tensor scales = expect_form(trial, plain.scales, MatrixForm::kRowMajor, expected_scales,
                                    {"scales", "row", "group"});
  const auto words = [&](const StridedTensor& tensor) {
    return Tensor(DType::kF32, {scales.size()}, tensor.memory);
  };
  trial.expect_same("the scales' memory, beside a column-major copy of the row-major scales",
                    words(output.scales), words(in_form(scales, form)));
  trial.expect_same("quantized, beside that with row-major scales", output.quantized,
                    plain.quantized);
}

void check_quant(const Params& params, Trial& trial) {
  const Producer producer(params, trial);
  const MatrixForm form = scale_form_of(params);
  const Producer::Output output = producer.run(form);
  for (const auto& [name, expected] : producer.expected_plain())
    trial.expect_within(output.plain.at(name).to_grid(), expected, {name},
                        plain_output_hypotheses(producer, name));

  const Quantizer& quantizer = producer.quantizer();
  const Estimates expected_scales = quantizer.scales(producer.unquantized());
  const Grid<double> scales =
      expect_form(trial, output.scales, form, expected_scales, {"scales", "row", "group"},
                  scale_hypotheses(quantizer, producer.unquantized(), &producer))
          .to_grid();
  trial.expect_within(output.quantized.to_grid(), quantizer.codes(producer.unquantized(), scales),
                      {"quantized"},
                      code_hypotheses(quantizer, producer.unquantized(), scales, &producer));

  const Fp8Support support = fp8_support(trial.declaration(), params.text("operation"));
  if (form != MatrixForm::kRowMajor && std::ranges::count(support.scale_forms, "row-major") != 0)
    expect_same_as_row_major(trial, producer, form, output, expected_scales);
}

Property quant_property(QuantOperation operation, const std::string& summary) {
  const std::string id = kQuantOperationNames(operation);
  const auto cases = [id](const Scope& scope) {
    return std::make_unique<UnionSpace>(
        quant_cases(fp8_support(scope.declaration, id), scope.tier));
  };
  return {.id = id, .summary = summary, .cases = 48, .space = cases, .check = check_quant};
}

}  // namespace

std::vector<Property> fp8_quant_properties() {
  using enum QuantOperation;
  return {
      quant_property(kRms, "RMSNorm and group quantization: every output, and the scales' form"),
      quant_property(kReduceRms, "the same, after a sum over splits of K"),
      quant_property(kFlatten, "group quantization of flattened heads, and the scales' form"),
  };
}

std::vector<PlainOutput> plain_quant_outputs(const Params& params, Trial& trial) {
  const Producer producer(params, trial);
  const MatrixForm form = scale_form_of(params);
  const Producer::Output output = producer.run(form);
  const bool by_strides = form != MatrixForm::kTransposedBytes;
  const Grid<double> scales =
      (by_strides ? output.scales.values() : read_as(output.scales, form)).to_grid();
  Grid<double> values = output.quantized.to_grid();
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index col = 0; col < values.cols(); ++col)
      values(row, col) *= scales(row, col / producer.quant_case().group_size);
  }
  std::vector<PlainOutput> outputs{
      {values, producer.quantizer().round_trip(producer.unquantized())}};
  for (const auto& [name, expected] : producer.expected_plain())
    outputs.push_back({output.plain.at(name).to_grid(), expected});
  return outputs;
}

}  // namespace qc
