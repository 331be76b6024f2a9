#include "builtin/linear/block_kernels.hpp"

namespace builtin::kquant {
namespace {

constexpr int kThreads = 64;

/// One thread for each block.
__global__ void quantize_kernel(Rows input, Activations out) {
  const int blocks_in_row = out.size_k / out.block;
  const std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int token = index / blocks_in_row;
  const int block = index % blocks_in_row;
  if (token >= out.size_m) return;
  const int row = input.of(token);
  const int first = block * out.block;
  const auto load = [&](int col) {
    return col < input.matrix.cols ? input.matrix.load(row, col) : 0;
  };

  float peak = 0;
  for (int i = 0; i < out.block; ++i) peak = fmaxf(peak, fabsf(load(first + i)));
  const float inverse = peak == 0 ? 0 : 127 / peak;
  out.scale(token, block) =
      rounded(out.block == Q80::kValues ? QC_FLOAT16 : QC_FLOAT32, peak / 127);

  for (int slice = first / kSlice; slice < (first + out.block) / kSlice; ++slice) {
    int sum = 0;
    for (int i = 0; i < kSlice; ++i) {
      const int code = static_cast<int>(rintf(inverse * load(slice * kSlice + i)));
      out.slice(token, slice)[i] = static_cast<std::int8_t>(code);
      sum += code;
    }
    out.sum(token, slice) = sum;
  }
}

}  // namespace

void quantize(const Rows& input, const Activations& activations) {
  const std::int64_t blocks =
      std::int64_t{activations.size_m} * (activations.size_k / activations.block);
  runtime::launch(quantize_kernel, blocks_for<std::int64_t>(blocks, kThreads), kThreads, input,
                  activations);
}

}  // namespace builtin::kquant
