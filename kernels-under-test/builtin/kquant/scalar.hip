#include "builtin/kquant/kernels.hpp"

namespace builtin::kquant {
namespace {

constexpr int kThreads = 64;

template <class B>
__device__ float dot(const Activations& x, int token, const Weights& weights, int row) {
  constexpr int kSlices = B::kValues / kSlice;
  float total = 0;
  for (int index = 0; index < weights.cols / B::kValues; ++index) {
    const B block = weights.block<B>(row, index);
    int products = 0;
    int minimums = 0;
    for (int slice = 0; slice < kSlices; ++slice) {
      const std::int8_t* codes = x.slice(token, index * kSlices + slice);
      int sum = 0;
      for (int i = 0; i < kSlice; ++i) sum += codes[i] * block.code(slice * kSlice + i);
      products += block.slice_scale(slice) * sum;
      minimums += block.slice_min(slice) * x.sum(token, index * kSlices + slice);
    }
    total += x.scale(token, index) * (block.scale() * products - block.min_scale() * minimums);
  }
  return total;
}

/// One thread for each cell: first those beside the corner, then those below it.
template <class B>
__global__ void scalar_kernel(Activations x, Weights weights, Rows output, Tiled corner) {
  const std::int64_t cell = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int spare_rows = weights.rows - corner.rows;
  const std::int64_t below = cell - std::int64_t{corner.tokens} * spare_rows;
  const int token = below < 0 ? cell / spare_rows : corner.tokens + below / weights.rows;
  const int row = below < 0 ? corner.rows + cell % spare_rows : below % weights.rows;
  if (token < x.tokens) output.matrix.store(output.of(token), row, dot<B>(x, token, weights, row));
}

}  // namespace

void multiply_scalar(const Activations& activations, const Weights& weights, const Rows& output,
                     Tiled corner) {
  const std::int64_t cells =
      std::int64_t{activations.tokens} * weights.rows - std::int64_t{corner.tokens} * corner.rows;
  const auto launch = [&](auto kernel) {
    runtime::launch(kernel, blocks_for<std::int64_t>(cells, kThreads), kThreads, activations,
                    weights, output, corner);
  };
  switch (weights.type) {
    case Type::kQ4K: return launch(scalar_kernel<Q4K>);
    case Type::kQ6K: return launch(scalar_kernel<Q6K>);
    case Type::kQ5K: return launch(scalar_kernel<Q5K>);
    case Type::kQ40: return launch(scalar_kernel<Q40>);
    case Type::kQ80: return launch(scalar_kernel<Q80>);
    case Type::kMxfp4: return launch(scalar_kernel<Mxfp4>);
  }
}

}  // namespace builtin::kquant
