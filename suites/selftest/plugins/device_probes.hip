// Single instructions and hooks of a back end, which test_device_code.py calls through ctypes.

#define QUANTCHECK_HOOKS

#include <cstddef>
#include <map>
#include <string>

#include <quantcheck/mutation.hpp>

#include "runtime/device.hpp"
#include "runtime/device_buffer.hpp"
#include "runtime/matrix.hpp"

namespace {

using namespace runtime::matrix;

/// What a lane reads and writes: eight registers each of A, B and C.
struct Lane {
  int a[8];
  int b[8];
  int c[8];
};

template <class A, class B, class C, Modifier Mode = Modifier::kNone>
__global__ void multiply(Lane* lanes) {
  Lane& lane = lanes[threadIdx.x];
  Operand<A> a;
  Operand<B> b;
  Accumulator<C> c;
  __builtin_memcpy(a.elements, lane.a, sizeof a);
  __builtin_memcpy(b.elements, lane.b, sizeof b);
  __builtin_memcpy(c.elements, lane.c, sizeof c);
  c = multiply_add<Mode>(a, b, c);
  __builtin_memcpy(lane.c, c.elements, sizeof c);
}

/// Where the layout tells kernels to put things: a byte for each k, then each row, then each slot.
template <class T, class C, Modifier Mode = Modifier::kNone>
__global__ void describe_layout(Lane* lanes) {
  Lane& lane = lanes[threadIdx.x];
  for (int e = 0; e < layout().operand_elements(); ++e)
    reinterpret_cast<char*>(lane.a)[e] = layout().k<T>(threadIdx.x, e);
  for (int e = 0; e < layout().result_elements(); ++e) {
    reinterpret_cast<char*>(lane.b)[e] = layout().row(threadIdx.x, e);
    reinterpret_cast<char*>(lane.c)[e] = layout().slot<C>(e, Mode);
  }
  lane.c[7] = Layout::line(threadIdx.x);
}

__global__ void shuffle(Lane* lanes) {
  const int lane = threadIdx.x;
  int* results = lanes[lane].c;
  results[0] = __shfl(lane, 3, 8);
  results[1] = __shfl_xor(lane, 5);
  results[2] = __shfl_down(lane, 3, 16);
  results[3] = __shfl_up(lane, 3, 16);
  results[4] = __ballot(lane % 8 == 1) & 0xFFFF;
  results[5] = __any(lane == 7) + 2 * __any(lane < 0);
  results[6] = __all(lane >= 0) + 2 * __all(lane != 7);
}

__global__ void update_atomically(Lane* lanes) {
  const int lane = threadIdx.x;
  atomicAdd(&lanes->c[0], lane);
  atomicMax(&lanes->c[1], lane);
  atomicMin(&lanes->c[2], -lane);
  atomicOr(&lanes->c[3], 1 << lane % 4);
  atomicCAS(&lanes->c[4], 0, 7);
  atomicExch(&lanes->c[5], 9);
}

/// Several threads store to one address, in each way that is no race.
__global__ void share_addresses(Lane* lanes) {
  lanes->c[0] = 1;
  if (threadIdx.x == 0) lanes->c[1] = 1;
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) lanes->c[1] = 2;
  if (threadIdx.x < 2) reinterpret_cast<char*>(&lanes->c[2])[threadIdx.x] = 1 + threadIdx.x;

  __threadfence();
  if (threadIdx.x == 0) lanes->a[0] = 1;
  __threadfence();
  if (atomicAdd(&lanes->a[1], 1) == static_cast<int>(blockDim.x) - 1) lanes->a[0] = 2;
}

__global__ void read_hooks(Lane* lanes) {
  lanes[threadIdx.x].c[0] = QC_MUTANT("first");
  lanes[threadIdx.x].c[1] = QC_MUTANT("first-and-more");
  lanes[threadIdx.x].c[2] = QC_MUTANT("second");
}

using Signed = std::int8_t;
using Unsigned = std::uint8_t;
constexpr Modifier kUpper = Modifier::kUpperHalves;

const std::map<std::string, void (*)(Lane*)> kProbes{
    {"i32 i8 i8", multiply<Signed, Signed, int>},
    {"i32 u8 i8", multiply<Unsigned, Signed, int>},
    {"i32 i8 u8", multiply<Signed, Unsigned, int>},
    {"i32 i8 i8 clamp", multiply<Signed, Signed, int, Modifier::kClamp>},
    {"f32 f16 f16", multiply<Float16, Float16, float>},
    {"f32 bf16 bf16", multiply<BFloat16, BFloat16, float>},
    {"f16 f16 f16", multiply<Float16, Float16, Float16>},
    {"bf16 bf16 bf16", multiply<BFloat16, BFloat16, BFloat16>},
    {"f16 f16 f16 upper", multiply<Float16, Float16, Float16, kUpper>},
    {"bf16 bf16 bf16 upper", multiply<BFloat16, BFloat16, BFloat16, kUpper>},
    {"layout 32 8", describe_layout<Signed, int>},
    {"layout 32 16", describe_layout<Float16, float>},
    {"layout 16 16", describe_layout<Float16, Float16>},
    {"layout 16 16 upper", describe_layout<Float16, Float16, kUpper>},
    {"shuffles", shuffle},
    {"atomics", update_atomically},
    {"shared addresses", share_addresses},
    {"hooks", read_hooks},
};

}  // namespace

/// Runs one block on `lanes`, which has a Lane for each thread. Gives the error, or null.
extern "C" __attribute__((visibility("default"))) const char* probe(const char* architecture,
                                                                    const char* name, int threads,
                                                                    void* lanes) {
  try {
    runtime::open_device(architecture);
    if (!quantcheck::send_mutants_to_device()) return "the selected bugs did not reach the device";
    const runtime::DeviceBuffer buffer(lanes, threads * sizeof(Lane));
    runtime::launch(kProbes.at(name), 1, threads, reinterpret_cast<Lane*>(buffer.data()));
    buffer.download(lanes);
    return nullptr;
  } catch (const std::exception& error) {
    static std::string message;
    message = error.what();
    return message.c_str();
  }
}
