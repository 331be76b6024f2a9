// moe.reduce, in two ways that need barriers, atomics and waves. `--set flaw=NAME` breaks one.

#include <algorithm>
#include <array>
#include <string_view>

#include <quantcheck/plugin.h>

#include "runtime/device.hpp"
#include "runtime/device_buffer.hpp"
#include "runtime/hip.hpp"

namespace {

enum class Flaw { kNone, kNoBarrier, kPlainAtomic, kWave32, kWave64, kPastArray, kWideShift };
constexpr std::array<std::string_view, 7> kFlawNames{
    "none", "no-barrier", "plain-atomic", "wave32", "wave64", "past-array", "wide-shift"};
constexpr int kThreads = 64;

struct Arguments {
  const float* input;
  const float* weights;
  float* output;
  int top_k;
  int hidden;
  Flaw flaw;

  __device__ float term(int token, int choice, int col) const {
    return weights[token * top_k + choice] * input[(token * top_k + choice) * hidden + col];
  }

  __device__ void barrier() const {
    if (flaw != Flaw::kNoBarrier) __syncthreads();
  }

  __device__ void add(float* sum, float value) const {
    if (flaw == Flaw::kPlainAtomic) {
      *sum += value;
    } else {
      atomicAdd(sum, value);
    }
  }
};

/// A block for each choice. Each thread adds to the output what another has staged.
__global__ void sum_across_blocks(Arguments args) {
  __shared__ float staged[kThreads];
  const int other = kThreads - 1 - threadIdx.x;
  const int first = blockIdx.x * kThreads;
  const int col = first + threadIdx.x;
  if (col < args.hidden) staged[threadIdx.x] = args.term(blockIdx.z, blockIdx.y, col);
  if (args.flaw == Flaw::kPastArray) staged[threadIdx.x + 1] = 0;
  if (args.flaw == Flaw::kWideShift) staged[threadIdx.x] *= 1U >> kThreads / 2 * gridDim.y;
  args.barrier();
  if (first + other < args.hidden)
    args.add(&args.output[blockIdx.z * args.hidden + first + other], staged[other]);
}

/// A block for each output. Choices lie at its two ends in turn, so two of them span it.
__global__ void sum_within_block(Arguments args) {
  __shared__ float total;
  const int thread = threadIdx.x;
  const int wave = args.flaw == Flaw::kWave32 ? 32 : args.flaw == Flaw::kWave64 ? 64 : warpSize;
  if (thread == 0) total = 0;
  __syncthreads();

  float sum = 0;
  const int first = thread < kThreads / 2 ? 2 * thread : 2 * (kThreads - thread) - 1;
  for (int choice = first; choice < args.top_k; choice += kThreads)
    sum += args.term(blockIdx.y, choice, blockIdx.x);
  for (int distance = wave / 2; distance > 0; distance /= 2) sum += __shfl_xor(sum, distance);
  if (thread % warpSize == 0) args.add(&total, sum);
  args.barrier();
  if (thread == 0) args.output[blockIdx.y * args.hidden + blockIdx.x] = total;
}

Flaw flaw = Flaw::kNone;
bool across_blocks = false;

runtime::DeviceBuffer upload(const qc_tensor* tensor) {
  return {tensor->data, tensor->shape[0] * tensor->shape[1] * sizeof(float)};
}

float* floats(const runtime::DeviceBuffer& buffer) {
  return reinterpret_cast<float*>(buffer.data());
}

qc_status reduce(qc_call* call) try {
  runtime::set_schedule(call->integer(call, "schedule", 0));
  const qc_tensor* weights = call->tensor(call, "topk_weights");
  const qc_tensor* output = call->tensor(call, "output");
  const std::array buffers{upload(call->tensor(call, "input")), upload(weights), upload(output)};
  runtime::check(hipMemset(buffers[2].data(), 0, buffers[2].size()), "clearing the output");

  const Arguments args{floats(buffers[0]),
                       floats(buffers[1]),
                       floats(buffers[2]),
                       static_cast<int>(weights->shape[1]),
                       static_cast<int>(output->shape[1]),
                       flaw};
  if (across_blocks) {
    const dim3 grid((args.hidden + kThreads - 1) / kThreads, args.top_k, output->shape[0]);
    runtime::launch(sum_across_blocks, grid, kThreads, args);
  } else {
    runtime::launch(sum_within_block, dim3(args.hidden, output->shape[0]), kThreads, args);
  }
  buffers[2].download(output->data);
  return QC_OK;
} catch (const std::exception& error) {
  return call->fail(call, error.what());
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  runtime::open_device(registry->option(registry, "arch", ""));
  across_blocks = registry->option(registry, "sum", "") == std::string_view("across-blocks");
  const auto* named = std::ranges::find(kFlawNames, registry->option(registry, "flaw", "none"));
  if (named == kFlawNames.end()) return registry->fail(registry, "there is no such flaw");
  flaw = static_cast<Flaw>(named - kFlawNames.begin());

  registry->offer(registry, "moe.reduce", reduce);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
