// A kernel with the fault that `--set fault=NAME` names. ci/sanitize shows with it that it can
// fail.

#include <limits>
#include <string_view>
#include <vector>

#include <quantcheck/plugin.h>

#include "runtime/device.hpp"
#include "runtime/hip.hpp"

namespace {

constexpr int kThreads = 2;
bool overflows_buffer = false;

__global__ void count_up(int* values, int first) {
  // The fault comes after the threads have changed places.
  __syncthreads();
  const int thread = threadIdx.x;
  values[thread] = first + thread;
}

qc_status reduce(qc_call* /*call*/) {
  std::vector<int> values(overflows_buffer ? kThreads - 1 : kThreads);
  runtime::launch(count_up, 1, kThreads, values.data(),
                  overflows_buffer ? 0 : std::numeric_limits<int>::max());
  return QC_OK;
}

}  // namespace

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  runtime::open_device("");
  overflows_buffer =
      registry->option(registry, "fault", "") == std::string_view("heap-buffer-overflow");
  registry->offer(registry, "moe.reduce", reduce);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
