// The steps that the fused quantization kernels take before they quantize.
#pragma once

#include <span>

#include "references/base/tensor.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {

class NormReference {
 public:
  /// `dtype` is that of the outputs.
  NormReference(DType dtype, const Numerics& numerics) : dtype_(dtype), numerics_(numerics) {}

  /// The sum, in any order, of [rows, cols] tensors and of every split of [splits, rows, cols]
  /// ones.
  Estimates sum(std::span<const Tensor> terms) const;
  /// x / sqrt(mean(x²) + epsilon) * weight, along each row.
  Estimates rms_norm(const Estimates& x, const Tensor& weight, double epsilon) const;

  /// A result as an output holds it.
  Estimates stored(Estimates values) const;
  /// A result as the next step may get it.
  Estimates handed_on(Estimates values) const;

 private:
  DType dtype_;
  Numerics numerics_;
};

}  // namespace qc
