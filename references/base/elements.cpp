#include "references/base/elements.hpp"

#include <cstdint>
#include <cstring>

namespace qc {
namespace {

/// Reads 16-bit elements that lie `stride` apart.
template <float (*kDecode)(std::uint32_t)>
void read_halves(const std::byte* source, Index stride, std::span<double> values) {
  for (Index position = 0; double& value : values) {
    std::uint16_t code = 0;
    std::memcpy(&code, source + position * sizeof code, sizeof code);
    value = kDecode(code);
    position += stride;
  }
}

}  // namespace

void read_floats(const Tensor& tensor, Index first, Index stride, std::span<double> values) {
  if (tensor.dtype() == DType::kBF16) {
    read_halves<decode_bfloat16>(tensor.data() + 2 * first, stride, values);
  } else if (tensor.dtype() == DType::kF16) {
    read_halves<decode_float16>(tensor.data() + 2 * first, stride, values);
  } else {
    for (Index i = 0; double& value : values) value = tensor.at(first + i++ * stride);
  }
}

}  // namespace qc
