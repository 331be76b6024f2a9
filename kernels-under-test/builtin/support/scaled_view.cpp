#include "builtin/support/scaled_view.hpp"

namespace builtin::fp8 {

FloatView::FloatView(const DeviceTensor& tensor) : elements{tensor.data<void>(), tensor.dtype()} {
  if (tensor.empty()) return;
  Shape shape = tensor.shape();
  Shape strides =
      QC_MUTANT("cpu-quant-ignores-strides") ? contiguous_strides(shape) : tensor.strides();
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  strides.insert(strides.begin(), 3 - strides.size(), 0);
  outer_size = shape[0];
  middle_size = shape[1];
  inner_size = shape[2];
  outer_stride = strides[0];
  middle_stride = strides[1];
  inner_stride = strides[2];
}

ScaledView::ScaledView(const DeviceTensor& tensor, const ScaleView& its_scales, bool is_shuffled)
    : codes(tensor.matrix()),
      scales(its_scales),
      width(codes.cols * (codes.dtype == kE2m1Pairs ? 2 : 1)),
      shuffled(is_shuffled) {}

ScaleView scale_view(const DeviceTensor& scales, std::int64_t block_rows, std::int64_t group_size) {
  const Shape& strides = scales.strides();
  return {scales.data<void>(), scales.dtype(),      block_rows,
          group_size,          strides.rbegin()[1], strides.back()};
}

}  // namespace builtin::fp8
