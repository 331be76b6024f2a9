#include "runtime/device.hpp"

#include "runtime/hip.hpp"

namespace runtime {
namespace {

DeviceInfo gpu;

/// "gfx942" of "gfx942:sramecc+:xnack-".
std::string processor_of(const std::string& architecture) {
  return architecture.substr(0, architecture.find(':'));
}

bool is_built_for(const std::string& processor) {
  const std::string targets = " " QUANTCHECK_GPU_TARGETS " ";
  return targets.find(" " + processor + " ") != std::string::npos ||
         targets.find(" " + processor + ":") != std::string::npos;
}

}  // namespace

void open_device(const std::string& architecture) {
  int count = 0;
  const hipError_t status = hipGetDeviceCount(&count);
  if (status != hipSuccess || count == 0) {
    throw NoUsableGpu(std::string("no AMD GPU was found: ") +
                      hipGetErrorString(status == hipSuccess ? hipErrorNoDevice : status));
  }
  hipDeviceProp_t properties{};
  check(hipGetDeviceProperties(&properties, 0), "asking for its properties");
  const std::string processor = processor_of(properties.gcnArchName);
  if (!is_built_for(processor)) {
    throw NoUsableGpu("the GPU is not supported: it is a " + processor +
                      ", and GPU_TARGETS was " QUANTCHECK_GPU_TARGETS);
  }
  if (!architecture.empty() && processor_of(architecture) != processor)
    throw NoUsableGpu("the GPU is a " + processor + ", and cannot emulate " + architecture);
  check(hipSetDevice(0), "opening it");
  gpu = {properties.gcnArchName, processor + ", " + properties.name, properties.warpSize, "rocm"};
}

const DeviceInfo& device() {
  return gpu;
}

Fault take_fault() {
  return Fault::kNone;
}

}  // namespace runtime
