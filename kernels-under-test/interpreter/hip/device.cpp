// HIP's functions for the device and its properties.

#include <cstdio>
#include <vector>

#include <dlfcn.h>

#include "interpreter/hip/runtime.hpp"

namespace interpreter::hip {

QC_HIP_API Error hipMemGetInfo(std::size_t* unused, std::size_t* total);

namespace {

constexpr int kVersion = 70'100'000, kAbsent = -1;

/// The layout of hipDeviceProp_t, of which there is one before HIP 6 and one since.
struct Layout {
  std::size_t size, architecture_name;
};
constexpr Layout kLayouts[] = {{792, 396}, {1472, 1160}};

struct Property {
  /// Its hipDeviceAttribute_t, and its offset in each layout.
  int attribute, offsets[2];
  int bytes;
  u64 value;
};

std::vector<Property> properties_of(const Architecture& gpu) {
  std::size_t memory = 0;
  hipMemGetInfo(nullptr, &memory);
  const auto number = [](int value) { return static_cast<u64>(value); };
  constexpr u64 kMost = 0x7fffffff, kKilohertz = 2'100'000;
  return {
      {3, {388, 400}, 4, 1},                              // canMapHostMemory
      {5, {308, 348}, 4, kKilohertz},                     // clockRate
      {8, {360, 576}, 4, 1},                              // concurrentKernels
      {10, {656, 688}, 4, 1},                             // cooperativeLaunch
      {19, {340, 616}, 4, 4 << 20},                       // l2CacheSize
      {23, {328, 360}, 4, number(gpu.generation)},        // major
      {24, {772, 652}, 4, 1},                             // managedMemory
      {25, {kAbsent, 712}, 4, 2},                         // maxBlocksPerMultiProcessor
      {26, {284, 324}, 4, 1024},                          // maxThreadsDim
      {27, {288, 328}, 4, 1024},                          //
      {28, {292, 332}, 4, 1024},                          //
      {29, {296, 336}, 4, kMost},                         // maxGridSize
      {30, {300, 340}, 4, 65536},                         //
      {31, {304, 344}, 4, 65536},                         //
      {56, {280, 320}, 4, 1024},                          // maxThreadsPerBlock
      {57, {344, 624}, 4, 2048},                          // maxThreadsPerMultiProcessor
      {58, {712, 312}, 8, kMost},                         // memPitch
      {59, {316, 612}, 4, gpu.is_cdna() ? 8192U : 256U},  // memoryBusWidth
      {60, {312, 608}, 4, 1'300'000},                     // memoryClockRate
      {61, {332, 364}, 4, number(gpu.minor_version)},     // minor
      {63, {336, 388}, 4, number(gpu.multiprocessors)},   // multiProcessorCount
      {71, {272, 304}, 4, 65536},                         // regsPerBlock
      {72, {kAbsent, 648}, 4, 65536},                     // regsPerMultiprocessor
      {74, {264, 296}, 8, gpu.lds_bytes},                 // sharedMemPerBlock
      {75, {kAbsent, 696}, 8, gpu.lds_bytes},             // sharedMemPerBlockOptin
      {76, {kAbsent, 640}, 8, gpu.lds_bytes},             // sharedMemPerMultiprocessor
      {81, {720, 368}, 8, 256},                           // textureAlignment
      {83, {320, 352}, 8, kMost},                         // totalConstMem
      {84, {256, 288}, 8, memory},                        // totalGlobalMem
      {85, {kAbsent, 604}, 4, 1},                         // unifiedAddressing
      {87, {276, 308}, 4, number(gpu.lanes)},             // warpSize
      {90, {kAbsent, 728}, 4, 1},                         // hostRegisterSupported
      {10000, {352, 1424}, 4, 1'000'000},                 // clockInstructionRate
      {10002, {376, 1416}, 8, gpu.lds_bytes},             // maxSharedMemoryPerMultiProcessor
      {10015, {kAbsent, kAbsent}, 4, number(gpu.multiprocessors)},  // physical multiprocessors
      {10017, {kAbsent, kAbsent}, 4, 100'000},                      // the wall clock's rate
      {10018, {kAbsent, kAbsent}, 4, gpu.is_cdna() ? 8U : 1U},      // compute dies
  };
}

/// Runs the body of a call that names a device.
Error on_device(int device, const std::function<void(const Architecture&)>& body) {
  return call([&](Runtime& runtime) {
    require(device == 0, kInvalidDevice);
    body(runtime.architecture());
  });
}

void write_name(char* to, std::size_t size, const Architecture& gpu) {
  std::snprintf(to, size, "emulated %s", gpu.name);
}

Error give_properties(char* to, int device, int version) {
  return on_device(device, [&](const Architecture& gpu) {
    require(to != nullptr);
    constexpr std::size_t kNameBytes = 256;
    std::memset(to, 0, kLayouts[version].size);
    write_name(to, kNameBytes, gpu);
    std::snprintf(to + kLayouts[version].architecture_name, kNameBytes, "%s%s", gpu.name,
                  gpu.is_cdna() ? ":sramecc+:xnack-" : "");
    for (const Property& property : properties_of(gpu)) {
      if (property.offsets[version] != kAbsent)
        std::memcpy(to + property.offsets[version], &property.value, property.bytes);
    }
  });
}

}  // namespace

QC_HIP_API Error hipGetDeviceProperties(char* properties, int device) {
  return give_properties(properties, device, 0);
}

QC_HIP_API Error hipGetDevicePropertiesR0600(char* properties, int device) {
  return give_properties(properties, device, 1);
}

/// The attributes that the table lacks are features, which this device does not have.
QC_HIP_API Error hipDeviceGetAttribute(int* value, int attribute, int device) {
  return on_device(device, [&](const Architecture& gpu) {
    give(value, 0);
    for (const Property& property : properties_of(gpu))
      if (property.attribute == attribute) *value = std::min<u64>(property.value, INT32_MAX);
  });
}

QC_HIP_API Error hipDeviceGetName(char* name, int size, int device) {
  return on_device(device, [&](const Architecture& gpu) {
    require(name != nullptr && size > 0);
    write_name(name, size, gpu);
  });
}

QC_HIP_API Error hipDeviceTotalMem(std::size_t* bytes, int device) {
  return device == 0 ? hipMemGetInfo(nullptr, bytes) : kInvalidDevice;
}

QC_HIP_API Error hipGetDeviceCount(int* count) {
  return on_device(0, [&](const Architecture&) { give(count, 1); });
}

QC_HIP_API Error hipDeviceGet(int* device, int number) {
  return on_device(number, [&](const Architecture&) { give(device, 0); });
}

QC_HIP_API Error hipGetDevice(int* device) {
  return hipDeviceGet(device, 0);
}

QC_HIP_API Error hipSetDevice(int device) {
  return on_device(device, [](const Architecture&) {});
}

QC_HIP_API Error hipDeviceCanAccessPeer(int* can) {
  return call([&](Runtime&) { give(can, 0); });
}

QC_HIP_API Error hipDeviceGetPCIBusId(char* text, int size, int device) {
  return on_device(device, [&](const Architecture&) {
    require(text != nullptr && size > 0);
    std::snprintf(text, size, "0000:00:00.0");
  });
}

QC_HIP_API Error hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest})
    if (priority != nullptr) *priority = 0;
  return kSuccess;
}

QC_HIP_API Error hipRuntimeGetVersion(int* version) {
  return call([&](Runtime&) { give(version, kVersion); });
}

QC_HIP_API Error hipGetProcAddress(const char* name, void** function, int version, u64 /*flags*/,
                                   int* status) {
  return call([&](Runtime&) {
    require(name != nullptr);
    std::string symbol = name;
    if (symbol == "hipGetDeviceProperties" && version >= 600) symbol += "R0600";
    give(function, dlsym(dlopen("libquantcheck-hip.so", RTLD_LAZY | RTLD_NOLOAD), symbol.c_str()));
    if (status != nullptr) *status = *function == nullptr ? 1 : 0;
    if (*function == nullptr) unsupported("the runtime call " + symbol);
  });
}

}  // namespace interpreter::hip
