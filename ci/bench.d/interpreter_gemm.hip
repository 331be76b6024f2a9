// A tiled float16 GEMM on matrix instructions. The program checks its result, and prints the
// GFLOP/s of its best run, in processor time.

#include <cstdio>
#include <ctime>

#include <hip/hip_runtime.h>

constexpr int kM = 256, kN = 512, kK = 1024, kRuns = 10;
/// A workgroup of four waves computes a square tile, and each wave a quarter of that.
constexpr int kTile = 64, kStep = 32;

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

#if defined(__GFX11__)
constexpr int kLanes = 32, kRun = 16;
#define MULTIPLY(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c)
#define ROW(group, i) (2 * (i) + (group))
#elif defined(__GFX12__)
constexpr int kLanes = 32, kRun = 8;
#define MULTIPLY(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)
#define ROW(group, i) (8 * (group) + (i))
#else
constexpr int kLanes = 64, kRun = 4;
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define ROW(group, i) (4 * (group) + (i))
#endif

/// c [M, N] = a [M, K] times the transpose of b [N, K].
__global__ void gemm(const _Float16* a, const _Float16* b, float* c) {
  using Piece = Vector<_Float16, 8>;
  using Fragment = Vector<_Float16, kRun>;
  constexpr int kSums = 256 / kLanes;
  __shared__ alignas(32) _Float16 tiles[2][kTile][kStep];
  const int thread = threadIdx.x, wave = thread / kLanes;
  const int line = thread % 16, group = thread % kLanes / 16;
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  Vector<float, kSums> sums[2][2] = {};
  for (int start = 0; start < kK; start += kStep) {
    for (int at = 8 * thread; at < kTile * kStep; at += 8 * 4 * kLanes) {
      const int row = at / kStep, k = at % kStep;
      *(Piece*)&tiles[0][row][k] = *(const Piece*)&a[(top + row) * kK + start + k];
      *(Piece*)&tiles[1][row][k] = *(const Piece*)&b[(left + row) * kK + start + k];
    }
    __syncthreads();
    for (int part = 0; part < kStep; part += 16) {
      const int k = part + group * kRun % 16;
      for (int i = 0; i < 2; ++i) {
        for (int j = 0; j < 2; ++j) {
          sums[i][j] =
              MULTIPLY(*(Fragment*)&tiles[0][wave / 2 * 32 + 16 * i + line][k],
                       *(Fragment*)&tiles[1][wave % 2 * 32 + 16 * j + line][k], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      for (int n = 0; n < kSums; ++n) {
        const int row = top + wave / 2 * 32 + 16 * i + ROW(group, n);
        c[row * kN + left + wave % 2 * 32 + 16 * j + line] = sums[i][j][n];
      }
    }
  }
}

/// Small integers, so that every sum is exact.
int value_at(int index) {
  return static_cast<int>(index * 2654435761U >> 29) - 4;
}

int main() {
  static _Float16 inputs[(kM + kN) * kK];
  static float c[kM * kN];
  for (int i = 0; i < (kM + kN) * kK; ++i) inputs[i] = value_at(i);
  int lanes = 0;
  if (hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0) != hipSuccess ||
      hipHostRegister(inputs, sizeof inputs, 0) != hipSuccess ||
      hipHostRegister(c, sizeof c, 0) != hipSuccess)
    return 1;

  std::clock_t best = 0;
  for (int run = 0; run < kRuns; ++run) {
    const std::clock_t start = std::clock();
    gemm<<<dim3(kN / kTile, kM / kTile), 4 * lanes>>>(inputs, inputs + kM * kK, c);
    if (hipDeviceSynchronize() != hipSuccess) return 1;
    if (const std::clock_t time = std::clock() - start; run == 0 || time < best) best = time;
  }

  for (int i = 0; i < kM * kN; ++i) {
    int sum = 0;
    for (int k = 0; k < kK; ++k)
      sum += value_at(i / kN * kK + k) * value_at((kM + i % kN) * kK + k);
    if (c[i] != sum) return std::fprintf(stderr, "element %d is %g, not %d\n", i, c[i], sum), 1;
  }
  std::printf("%f\n", 2e-9 * kM * kN * kK * CLOCKS_PER_SEC / best);
}
