// Preloaded over the HIP runtime, this is a card of architecture MOCK_CARD on which every
// allocation fails with the status MOCK_STATUS.

#include <cstdio>
#include <cstdlib>

#include <hip/hip_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming): these are HIP's names.

hipError_t hipGetDeviceCount(int* count) {
  *count = std::getenv("MOCK_CARD") == nullptr ? 0 : 1;
  return *count == 0 ? hipErrorNoDevice : hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  std::snprintf(properties->name, sizeof properties->name, "a mock");
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
                std::getenv("MOCK_CARD"));
  properties->warpSize = 32;
  return hipSuccess;
}

hipError_t hipSetDevice(int /*device*/) {
  return hipSuccess;
}

hipError_t hipMalloc(void** /*pointer*/, size_t /*bytes*/) {
  return static_cast<hipError_t>(std::strtol(std::getenv("MOCK_STATUS"), nullptr, 10));
}

// NOLINTEND(readability-identifier-naming)
