#include <stdexcept>
#include <string>

#include <quantcheck/mutation.hpp>

#include "builtin/linear/block_kernels.hpp"

namespace builtin::kquant {
namespace {

constexpr int kWaves = 2;

template <class B>
__device__ float block_dot(const Activations& x, int token, const B& block, int index) {
  constexpr int kSlices = B::kValues / kSlice;
  int products = 0;
  int minimums = 0;
  for (int slice = 0; slice < kSlices; ++slice) {
    const std::int8_t* codes = x.slice(token, index * kSlices + slice);
    int sum = 0;
    for (int i = 0; i < kSlice; ++i) sum += codes[i] * block.code(slice * kSlice + i);
    products += block.slice_scale(slice) * sum;
    minimums += block.slice_min(slice) * x.sum(token, index * kSlices + slice);
  }
  return x.scale(token, index) * (block.scale() * products - block.min_scale() * minimums);
}

template <class B, int Step>
__device__ float dot(const Activations& x, int token, const Weights& weights, int row) {
  float total = 0;
  for (int first = 0; first < weights.size_k / B::kValues; first += Step) {
    for (int index = first; index < first + Step; ++index)
      total += block_dot(x, token, weights.block<B>(row, index), index);
    if (QC_MUTANT("kquant-returns-after-first-block") && B::kValues == Q4K::kValues) return total;
  }
  return total;
}

/// One thread for each cell: first those beside the corner, then those below it.
template <class B, int Step>
__global__ void scalar_kernel(Activations x, Weights weights, Rows output, Tiled corner) {
  const std::int64_t cell = std::int64_t{blockIdx.x} * kWaves * warpSize + threadIdx.x;
  const int spare_rows = weights.size_n - corner.size_n;
  const std::int64_t below = cell - std::int64_t{corner.size_m} * spare_rows;
  const int token = below < 0 ? cell / spare_rows : corner.size_m + below / weights.size_n;
  const int row = below < 0 ? corner.size_n + cell % spare_rows : below % weights.size_n;
  if (token < x.size_m)
    output.matrix.store(output.of(token), row, dot<B, Step>(x, token, weights, row));
}

using Kernel = void (*)(Activations, Weights, Rows, Tiled);

template <class B>
Kernel kernel_for(int step) {
  if (step == 1) return scalar_kernel<B, 1>;
  if constexpr (B::kValues == Q80::kValues) {
    if (step == kLongStep) return scalar_kernel<B, kLongStep>;
  }
  throw std::invalid_argument("no kernel takes " + std::to_string(step) + " blocks in a step");
}

}  // namespace

void multiply_scalar(const Activations& activations, const Weights& weights, const Rows& output,
                     Tiled corner, ScalarLaunch choice) {
  const std::int64_t cells = std::int64_t{activations.size_m} * weights.size_n -
                             std::int64_t{corner.size_m} * corner.size_n;
  const int threads = kWaves * choice.wave_size;
  const auto launch = [&](Kernel (*with_step)(int)) {
    runtime::launch(with_step(choice.blocks_in_step), blocks_for<std::int64_t>(cells, threads),
                    threads, activations, weights, output, corner);
  };
  switch (weights.type) {
    case Type::kQ4K: return launch(kernel_for<Q4K>);
    case Type::kQ6K: return launch(kernel_for<Q6K>);
    case Type::kQ5K: return launch(kernel_for<Q5K>);
    case Type::kQ3K: return launch(kernel_for<Q3K>);
    case Type::kQ40: return launch(kernel_for<Q40>);
    case Type::kQ80: return launch(kernel_for<Q80>);
    case Type::kMxfp4: return launch(kernel_for<Mxfp4>);
  }
}

}  // namespace builtin::kquant
