// The block-scaled GEMMs: alone, and on what each producer gives, untouched.

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "generators/cases/linear/gemm_data.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/quantize/spaces.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/common/producer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/common/shuffle_mistakes.hpp"
#include "suites/common/weight_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/linear/properties.hpp"

namespace qc {
namespace {

using enum MistakeKind;
using GemmReference = std::function<Estimates(const Estimates& input, const WeightMatrix& weights)>;

void consider_scale_forms(Diagnoser& diagnoser, const Tensor& codes, const StridedTensor& scales,
                          const Estimates& input,
                          const std::function<Estimates(const Estimates&)>& outcome) {
  if (std::ssize(scales.memory) < element_count(scales.layout.shape) * size_of(DType::kF32)) return;
  for (const auto& [read, held] : {std::pair(MatrixForm::kRowMajor, MatrixForm::kColumnMajor),
                                   std::pair(MatrixForm::kColumnMajor, MatrixForm::kRowMajor)}) {
    // If they are not right in the other order either, the order is not the cause.
    const Grid<double> meant = BlockScaled{codes, read_as(scales, held)}.dequantize();
    if (!Comparison(meant, input).passed()) continue;
    const BlockScaled misread{codes, read_as(scales, read)};
    diagnoser.consider(
        {kScaleLayout, fmt::format("the input's scales have {} bytes, and were read as {}",
                                   kMatrixFormNames(held), kMatrixFormNames(read))},
        [&] { return outcome(exactly(misread.dequantize())); });
  }
}

/// The scales in whichever order gives `input`, if one does.
std::optional<Tensor> meant_scales(const Tensor& codes, const StridedTensor& scales,
                                   const Estimates& input) {
  std::vector<Tensor> readings{scales.values()};
  if (std::ssize(scales.memory) >= readings.front().size() * size_of(DType::kF32))
    readings.push_back(read_as(scales, MatrixForm::kColumnMajor));
  for (const Tensor& reading : readings) {
    const Grid<double> values = BlockScaled{codes, reading}.dequantize();
    if (Comparison(values, input).passed()) return reading;
  }
  return std::nullopt;
}

/// `input` is what `codes` and `scales` should stand for. The arguments must outlive the result.
Hypotheses gemm_hypotheses(const Tensor& codes, const StridedTensor& scales, const Estimates& input,
                           const BlockScaled& weights, GemmReference reference) {
  return [&, reference = std::move(reference)](Diagnoser& diagnoser) {
    const auto right_weights = weights.values();
    consider_scale_forms(diagnoser, codes, scales, input,
                         [&](const Estimates& x) { return reference(x, *right_weights); });
    const std::optional<Tensor> input_scales = meant_scales(codes, scales, input);
    if (!input_scales) return;

    const SharedWeights right_input = BlockScaled{codes, *input_scales}.values();
    const auto consider = [&](const Cause& cause, const std::string& prefix, const SharedWeights& x,
                              const SharedWeights& matrix) {
      diagnoser.consider({cause.kind, prefix + cause.words},
                         [&] { return reference(exactly(x->dequantize()), *matrix); });
    };
    for (const WeightMistake& mistake : weight_mistakes()) {
      if (!mistake.applies(*right_weights)) continue;
      consider(mistake.cause, "", right_input, mistake.applied_to(right_weights));
      consider(mistake.cause, "in the input, ", mistake.applied_to(right_input), right_weights);
      consider(mistake.cause, "in the input and the weights, ", mistake.applied_to(right_input),
               mistake.applied_to(right_weights));
    }
    for (const ShuffleMistake& mistake : shuffle_mistakes()) {
      const auto misread = std::make_shared<QuantizedMatrix>(*right_weights);
      mistake.misread(*misread);
      consider(mistake.cause, "", right_input, misread);
    }
  };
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

  Estimates expected(const Estimates& input) const { return reference(input, *weights_.values()); }

  void check(const Tensor& codes, const StridedTensor& scales, const Estimates& input) const {
    trial_.expect_within(run(codes, scales), expected(input), {"output", "row", "output"},
                         gemm_hypotheses(codes, scales, input, weights_,
                                         std::bind_front(&Consumer::reference, this)));
    note_if_forms_coincide(trial_, scales.layout.shape[0], scales.layout.shape[1]);
  }

 private:
  Estimates reference(const Estimates& input, const WeightMatrix& weights) const {
    return block_scaled_product(input, weights, dtype_, trial_.declaration());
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
  // The codes, their shuffled copy or their levels, the call, and the implementation's own.
  constexpr Index kCopies = 4;
  trial.make_room({.memory = kCopies * params.size("outputs") * width_of(params, kGemmBlock)});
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

Property gemm_property(std::string_view operation, const std::string& summary) {
  const auto cases = [=](const Scope& scope) {
    return std::make_unique<UnionSpace>(
        gemm_cases(fp8_support(scope.declaration, operation), scope.tier));
  };
  return {.id = std::string(operation),
          .summary = summary,
          .cases = 24,
          .space = cases,
          .check = check_gemm};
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
  return {.id = id, .summary = summary, .cases = 24, .space = cases, .check = check_pipeline};
}

Resizing gemm_resizing(const RealSizes& model, const Scope& scope) {
  const auto changes = [](const LinearSize& linear, Index tokens) {
    return Params{{"rows", tokens},
                  {"groups", ceil_div(linear.inputs, kGemmBlock)},
                  {"tail", linear.inputs % kGemmBlock},
                  {"outputs", linear.outputs}};
  };
  return {linear_targets(model, real_token_counts(std::min(scope.tier, Tier::kStandard)), changes),
          {{"rows", Index{2}}, {"groups", Index{2}}, {"outputs", kGemmBlock}}};
}

std::optional<std::string> unsupported_gemm(const Params& params, const Declaration& declaration) {
  const std::string& operation = params.text("gemm");
  const Fp8Support support = fp8_support(declaration, operation);
  const Index tail = params.integer("tail");
  const Index outputs = params.size("outputs");
  if (tail == 0 && outputs % kGemmBlock == 0) return std::nullopt;
  if (!support.has("short-groups")) return "short-groups";
  const bool shuffles = tail % kShuffledByteMultiple == 0 && outputs % kShuffledRowMultiple == 0;
  if (operation == kShuffledGemm && !shuffles) return "sizes that cannot be shuffled";
  if (tail % support.size_multiple == 0 && outputs % support.size_multiple == 0)
    return std::nullopt;
  return fmt::format("sizes that are not multiples of {}", support.size_multiple);
}

}  // namespace

std::vector<Property> fp8_gemm_properties() {
  const Property plain =
      gemm_property(kPlainGemm, "the block-scaled GEMM, with each form of scales that it takes");
  const Property shuffled =
      gemm_property(kShuffledGemm, "the same, with (16, 16)-shuffled weights");
  return {
      plain,
      shuffled,
      real_size_property({"fp8.real_gemm", plain,
                          "the block-scaled GEMM at each size of a real model's linear modules",
                          gemm_resizing, unsupported_gemm}),
      real_size_property({"fp8.real_gemm_shuffled", shuffled, "the same, with shuffled weights",
                          gemm_resizing, unsupported_gemm}),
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
