// Signed-int8 WMMA, for gfx11 and gfx12 alike. Tokens are A's rows and weight rows are B's columns,
// so all of a lane's results share one weight row, and its scales.

#include <quantcheck/mutation.hpp>

#include "builtin/linear/block_kernels.hpp"
#include "runtime/matrix.hpp"

namespace builtin::kquant {
namespace {

namespace matrix = runtime::matrix;

constexpr int kLanes = 32;
constexpr int kWaves = 4;
constexpr int kResults = kTile * kTile / kLanes;

/// Device code is compiled for every target, and is a stub on those that have no such instruction.
__device__ bool has_wmma(matrix::Family family) {
  if (QC_MUTANT("arch-guard-falls-to-zero-stub")) return family == matrix::Family::kGfx11;
  return family == matrix::Family::kGfx11 || family == matrix::Family::kGfx12;
}

template <class B>
__global__ void wmma_kernel(Activations x, Weights weights, Rows output, Tiled corner) {
  constexpr int kSlices = B::kValues / kSlice;
  const matrix::Layout layout = QC_MUTANT("gfx12-fragments-on-gfx11")
                                    ? matrix::Layout{matrix::Family::kGfx12}
                                    : matrix::layout();
  const int lane = threadIdx.x % kLanes;
  const int tile = blockIdx.x * kWaves + threadIdx.x / kLanes;
  const int first_token = tile / (corner.size_n / kTile) * kTile;
  const int row = tile % (corner.size_n / kTile) * kTile + matrix::Layout::line(lane);
  if (first_token >= corner.size_m) return;

  float totals[kResults] = {};
  for (int index = 0; has_wmma(layout.family) && index < weights.size_k / B::kValues; ++index) {
    const B block = weights.block<B>(row, index);
    int products[kResults] = {};
    int minimums[kResults] = {};
    for (int slice = 0; slice < kSlices; ++slice) {
      const int in_row = index * kSlices + slice;
      const std::int8_t* codes = x.slice(first_token + matrix::Layout::line(lane), in_row);
      matrix::Operand<std::int8_t> a;
      matrix::Operand<std::int8_t> b;
      for (int e = 0; e < layout.operand_elements(); ++e) {
        a.elements[e] = codes[layout.k(lane, e)];
        b.elements[e] = static_cast<std::int8_t>(block.code(slice * kSlice + layout.k(lane, e)));
      }
      const auto sums = matrix::multiply_add(a, b, matrix::Accumulator<int>());
      const int slice_scale = block.slice_scale(slice);
      const int slice_min = block.slice_min(slice);
      for (int e = 0; e < kResults; ++e) {
        products[e] += slice_scale * sums.elements[e];
        minimums[e] += slice_min * x.sum(first_token + layout.row(lane, e), in_row);
      }
    }
    for (int e = 0; e < kResults; ++e) {
      totals[e] += x.scale(first_token + layout.row(lane, e), index) *
                   (block.scale() * products[e] - block.min_scale() * minimums[e]);
    }
  }
  for (int e = 0; e < kResults; ++e)
    output.matrix.store(output.of(first_token + layout.row(lane, e)), row, totals[e]);
}

}  // namespace

void multiply_tiles(const Activations& activations, const Weights& weights, const Rows& output,
                    Tiled corner) {
  const int tiles = corner.size_m / kTile * (corner.size_n / kTile);
  const auto launch = [&](auto kernel) {
    runtime::launch(kernel, blocks_for(tiles, kWaves), kWaves * kLanes, activations, weights,
                    output, corner);
  };
  if (weights.type == Type::kQ4K) {
    QC_UNLESS_BUG("q4k-wmma-launch-removed") launch(wmma_kernel<Q4K>);
  } else {
    QC_UNLESS_BUG("q6k-wmma-launch-removed") launch(wmma_kernel<Q6K>);
  }
}

}  // namespace builtin::kquant
