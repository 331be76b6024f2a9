#include "suites/common/producer.hpp"

#include <fmt/core.h>

#include "suites/common/fp8_support.hpp"

namespace qc {

Producer::Producer(const Params& params, Trial& trial)
    : trial_(trial),
      case_(QuantCase::from(params)),
      inputs_(make_inputs(case_)),
      quantizer_(as_declared({minifloat_of(case_.fp8_type), case_.scale_rule, case_.group_size},
                             trial.declaration())) {
  trial.declaration().require({kQuantOperationNames(case_.operation)});
  if (case_.operation == QuantOperation::kFlatten) {
    unquantized_ = exactly(inputs_.at("input").reshaped({case_.rows, case_.width}).to_grid());
  } else {
    compute_norms();
  }
}

NormReference Producer::norm_reference() const {
  return {case_.dtype, trial_.declaration().numerics("fp8")};
}

void Producer::compute_norms() {
  const NormReference reference = norm_reference();
  const auto sum_of = [&](const char* name) { return reference.sum({&inputs_.at(name), 1}); };

  std::vector<Tensor> terms{inputs_.at("input")};
  if (case_.residual) terms.push_back(inputs_.at("residual"));
  const Estimates sum = reference.sum(terms);
  const Estimates normed = reference.rms_norm(sum, inputs_.at("weight"), kEpsilon);
  unquantized_ = reference.handed_on(normed);

  if (case_.residual) expected_plain_["sum"] = reference.stored(sum);
  if (case_.normed) expected_plain_["normed"] = reference.stored(normed);
  if (case_.width2 > 0) {
    expected_plain_["normed2"] =
        reference.stored(reference.rms_norm(sum_of("input2"), inputs_.at("weight2"), kEpsilon2));
  }
  if (case_.width3 > 0) expected_plain_["sum3"] = reference.stored(sum_of("input3"));
}

Reply Producer::invoke(const std::string& form) const {
  Call call(kQuantOperationNames(case_.operation));
  call.set("group_size", case_.group_size)
      .set("scale_form", form)
      .set("scale_rule", kScaleRuleNames(case_.scale_rule));
  if (inputs_.contains("weight")) call.set("epsilon", kEpsilon);
  if (inputs_.contains("weight2")) call.set("epsilon2", kEpsilon2);
  for (const auto& [name, tensor] : inputs_)
    call.input(name, tensor, strides_for(case_.strides, tensor.shape()));
  call.output("quantized", case_.fp8_type, {case_.rows, case_.width});
  for (const auto& [name, expected] : expected_plain_)
    call.output(name, case_.dtype, {expected.rows(), expected.cols()});
  return trial_.invoke(call);
}

Producer::Output Producer::run(MatrixForm form) const {
  Reply reply = invoke(kMatrixFormNames(form));
  StridedTensor scales =
      expect_given(trial_, reply, "scales", DType::kF32, {case_.rows, case_.groups()});
  Tensor quantized = reply.outputs.extract("quantized").mapped();
  return {std::move(quantized), std::move(scales), std::move(reply.outputs)};
}

MatrixForm scale_form_of(const Params& params) {
  return kMatrixFormNames.parse(params.text("scale_form"));
}

}  // namespace qc
