// The block-scaled GEMMs: alone, and on what each producer gives, untouched.

#include "references/ops/gemm.hpp"

#include <functional>

#include <fmt/core.h>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/quantize/spaces.hpp"
#include "suites/common/producer.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/common/fp8_mistakes.hpp"

namespace qc {
namespace {

Estimates product(const Estimates& input, const WeightMatrix& weights, DType dtype,
                  const Declaration& declaration) {
  const Numerics numerics = declaration.numerics("fp8");
  return gemm(as_scaled_input(input, dtype, numerics), WeightBlock(weights), dtype, numerics);
}

/// A case's GEMM, with its weights.
class Consumer {
 public:
  Consumer(const Params& params, Trial& trial, Index width)
      : trial_(trial),
        operation_(params.text("gemm")),
        dtype_(params.dtype()),
        form_(scale_form_of(params)),
        weights_(make_gemm_weights(fp8_type_named(params.text("fp8_type")), params.size("outputs"),
                                   width, Random(params.seed()).fork("weights"))) {
    if (operation_ != kPlainGemm && operation_ != kShuffledGemm)
      throw InputError(fmt::format("there is no GEMM '{}'", operation_));
    if (operation_ == kShuffledGemm &&
        (params.size("outputs") % kShuffledRowMultiple != 0 || width % kShuffledByteMultiple != 0))
      throw InputError("no such weights can be shuffled: " + to_string(params));
    trial.declaration().require({operation_});
  }

  /// The scales go in with the bytes and strides that they have.
  Grid<double> run(const Tensor& codes, const StridedTensor& scales) const {
    const Tensor& weight = weights_.codes;
    Call call(operation_);
    call.set("scale_form", kMatrixFormNames(form_))
        .input("input", codes)
        .input("input_scales", scales.values(), scales.layout.strides)
        .input("weight", operation_ == kShuffledGemm ? shuffled_weights(weight) : weight,
               row_major_strides(weight.shape()))
        .input("weight_scales", weights_.scales)
        .output("output", dtype_, {codes.shape()[0], weight.shape()[0]});
    return trial_.invoke(call).outputs.at("output").to_grid();
  }

  Estimates expected(const Estimates& input) const {
    return block_scaled_product(input, weights_, dtype_, trial_.declaration());
  }

  void check(const Tensor& codes, const StridedTensor& scales, const Estimates& input) const {
    trial_.expect_within(
        run(codes, scales), expected(input), {"output", "row", "output"},
        gemm_suspects(codes, scales, input, weights_, std::bind_front(&Consumer::reference, this)));
    note_if_forms_coincide(trial_, scales.layout.shape[0], scales.layout.shape[1]);
  }

 private:
  Estimates reference(const Estimates& input, const WeightMatrix& weights) const {
    return product(input, weights, dtype_, trial_.declaration());
  }

  Trial& trial_;
  std::string operation_;
  DType dtype_;
  MatrixForm form_;
  BlockScaled weights_;
};

BlockScaled input_of(const Params& params) {
  return make_gemm_input(fp8_type_named(params.text("fp8_type")), params.size("rows"),
                         width_of(params, kGemmBlock), params.flag("one_hot"),
                         Random(params.seed()).fork("input"));
}

void check_gemm(const Params& params, Trial& trial) {
  const BlockScaled input = input_of(params);
  Consumer(params, trial, input.codes.shape()[1])
      .check(input.codes, in_form(input.scales, scale_form_of(params)),
             exactly(input.dequantize()));
}

void check_pipeline(const Params& params, Trial& trial) {
  const Producer producer(params, trial);
  if (producer.quant_case().group_size != kGemmBlock)
    throw InputError(fmt::format("the GEMM takes groups of {}", kGemmBlock));
  const Consumer consumer(params, trial, producer.quant_case().width);
  const Producer::Output output = producer.run(scale_form_of(params));
  consumer.check(output.quantized, output.scales,
                 producer.quantizer().round_trip(producer.unquantized()));
}

std::string describe_pipeline(const Params& params) {
  return fmt::format("{} into {} of {} outputs; {}", params.text("operation"), params.text("gemm"),
                     params.size("outputs"), describe_quant_case(params));
}

Property gemm_property(std::string_view operation, const std::string& summary) {
  const auto cases = [=](const Scope& scope) {
    return std::make_unique<UnionSpace>(
        gemm_cases(fp8_support(scope.declaration, operation), scope.tier));
  };
  return {std::string(operation), summary, 24, cases, check_gemm};
}

Property pipeline_property(const std::string& id, std::string_view operation,
                           const std::string& summary) {
  const auto cases = [=](const Scope& scope) {
    const Fp8Support consumer = fp8_support(scope.declaration, operation);
    auto space = std::make_unique<UnionSpace>(
        pipeline_cases(offered_producers(scope.declaration), consumer, scope.tier));
    if (space->empty()) throw Skip(fmt::format("no operation gives what {} takes", operation));
    return space;
  };
  return {id, summary, 24, cases, check_pipeline, describe_pipeline};
}

}  // namespace

Estimates block_scaled_product(const Estimates& input, const BlockScaled& weights, DType dtype,
                               const Declaration& declaration) {
  return product(input, *float_weights(Tensor::from_grid(DType::kF64, weights.dequantize())), dtype,
                 declaration);
}

std::vector<Property> fp8_gemm_properties() {
  return {
      gemm_property(kPlainGemm, "the block-scaled GEMM, with each form of scales that it takes"),
      gemm_property(kShuffledGemm, "the same, with (16, 16)-shuffled weights"),
      fp8_grouped_gemm_property(),
      pipeline_property("fp8.into_gemm", kPlainGemm,
                        "each producer's output, untouched, gives the right product"),
      pipeline_property("fp8.into_gemm_shuffled", kShuffledGemm,
                        "the same, through the GEMM with shuffled weights"),
  };
}

std::vector<PlainOutput> plain_gemm_outputs(const Params& params, Trial& trial) {
  const BlockScaled input = input_of(params);
  const Consumer consumer(params, trial, input.codes.shape()[1]);
  return {{consumer.run(input.codes, in_form(input.scales, scale_form_of(params))),
           consumer.expected(exactly(input.dequantize()))}};
}

}  // namespace qc
