#pragma once

#include <map>
#include <string>

#include "generators/cases/quantize/quant_case.hpp"
#include "references/ops/norm.hpp"
#include "suites/harness/check/stride_contract.hpp"

namespace qc {

/// One case of a fused quantization operation: its inputs, and what it should make of them.
class Producer {
 public:
  struct Output {
    Tensor quantized;
    StridedTensor scales;
    /// The outputs that are not quantized.
    TensorMap plain;
  };

  Producer(const Params& params, Trial& trial);

  /// Checks nothing of the scales.
  Reply invoke(const std::string& form) const;
  /// Checks no more than the type and shape of the scales.
  Output run(MatrixForm form) const;

  const QuantCase& quant_case() const { return case_; }
  const TensorMap& inputs() const { return inputs_; }
  NormReference norm_reference() const;
  const Quantizer& quantizer() const { return quantizer_; }
  /// What reaches the quantizer.
  const Estimates& unquantized() const { return unquantized_; }
  const std::map<std::string, Estimates>& expected_plain() const { return expected_plain_; }

 private:
  void compute_norms();

  Trial& trial_;
  QuantCase case_;
  TensorMap inputs_;
  Quantizer quantizer_;
  Estimates unquantized_;
  std::map<std::string, Estimates> expected_plain_;
};

MatrixForm scale_form_of(const Params& params);

}  // namespace qc
