#include "builtin/quantize/scale_forms.hpp"

#include <quantcheck/mutation.hpp>

namespace builtin {
namespace {

using std::int64_t;

int64_t round_up(int64_t size, int64_t multiple) {
  return blocks_for(size, multiple) * multiple;
}

Scales by_strides(const DeviceTensor& tensor, int64_t group_size) {
  return {tensor, scale_view(tensor, 1, group_size)};
}

/// DeepGEMM's form. Each column of words starts on a 16-byte boundary.
Scales packed_exponents(int64_t rows, int64_t groups, int64_t group_size) {
  const Shape strides{1, round_up(rows, 4)};
  if (QC_MUTANT("native-path-returns-unpacked-scales"))
    return by_strides({QC_FLOAT32, {rows, groups}, strides}, group_size);
  const Shape shape{rows, blocks_for<int64_t>(groups, kExponentsInWord)};
  if (QC_MUTANT("contiguous-destroys-mn-major-scales"))
    return by_strides({QC_INT32, shape}, group_size);
  return by_strides({QC_INT32, shape, strides}, group_size);
}

/// A GEMM reads whole tiles, so the padding is cleared.
Scales shuffled_exponents(int64_t rows, int64_t groups) {
  Shape shape = padded_for_shuffle(rows, groups);
  if (QC_MUTANT("swizzled-scale-buffer-too-small")) shape[0] = rows;
  Scales scales = by_strides(QC_MUTANT("scale-padding-rows-uninitialised")
                                 ? DeviceTensor(QC_UINT8, shape)
                                 : DeviceTensor(HostTensor(QC_UINT8, shape)),
                             kMxGroup);
  scales.view.shuffled = true;
  return scales;
}

}  // namespace

Scales allocate_scales(std::string_view form, const DeviceTensor& codes, int64_t group_size) {
  const int64_t rows = codes.size(0);
  const int64_t groups = blocks_for(ScaledView(codes, {}).width, group_size);
  if (form == "packed-exponents") return packed_exponents(rows, groups, group_size);
  if (form == "shuffled") return shuffled_exponents(rows, groups);
  if (form == "column-major") {
    const int64_t column = QC_MUTANT("fp8-scale-columns-padded") ? round_up(rows, 4) : rows;
    return by_strides({QC_FLOAT32, {rows, groups}, {1, column}}, group_size);
  }
  const DeviceTensor tensor(codes.dtype() == kE2m1Pairs ? QC_UINT8 : QC_FLOAT32, {rows, groups});
  if (form == "transposed-bytes") return {tensor, transposed_view(tensor, group_size)};
  return by_strides(tensor, group_size);
}

ScaleView transposed_view(const DeviceTensor& scales, int64_t group_size) {
  return {scales.data<void>(), QC_FLOAT32, 1, group_size, 1, scales.size(0)};
}

Shape padded_for_shuffle(int64_t rows, int64_t groups) {
  return {round_up(rows, 256), round_up(groups, 8)};
}

}  // namespace builtin
