// HIP's functions for modules and launches, and those that Clang's host code calls.

#include <fstream>
#include <sstream>
#include <vector>

#include "interpreter/hip/runtime.hpp"
#include "interpreter/object/bytes.hpp"

namespace interpreter::hip {
namespace {

constexpr u32 kMostThreads = 1024;

/// What stands between <<< and >>>.
struct Configuration {
  Dim3 grid, block;
  std::size_t lds_bytes;
  void* stream;
};

thread_local std::vector<Configuration> configurations;

/// hipFuncAttributes
struct FunctionAttributes {
  int binary_version, cache_mode;
  std::size_t constant_bytes, scratch_bytes;
  int most_dynamic_lds_bytes, most_threads, registers, carveout, ptx_version;
  std::size_t lds_bytes;
};

FunctionAttributes attributes_of(const Program& program) {
  const Descriptor& descriptor = program.kernel().descriptor;
  const Architecture& architecture = *program.target().architecture;
  const int version = 10 * architecture.generation + architecture.minor_version;
  return {.binary_version = version,
          .scratch_bytes = descriptor.scratch_bytes,
          .most_dynamic_lds_bytes = static_cast<int>(architecture.lds_bytes - descriptor.lds_bytes),
          .most_threads = static_cast<int>(program.kernel().metadata.most_threads),
          .registers = program.target().vector_registers,
          .ptx_version = version,
          .lds_bytes = descriptor.lds_bytes};
}

/// `extra` is a list of keys and values, which gives a buffer of arguments and its size.
std::span<const u8> arguments_in(void** extra) {
  constexpr u64 kBuffer = 1, kSize = 2, kEnd = 3;
  const u8* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && address_of(*extra) != kEnd; extra += 2) {
    require(address_of(*extra) == kBuffer || address_of(*extra) == kSize);
    if (address_of(*extra) == kBuffer) buffer = static_cast<const u8*>(extra[1]);
    if (address_of(*extra) == kSize) size = load<std::size_t>(extra[1]);
  }
  require(buffer != nullptr || size == 0);
  return {buffer, size};
}

void launch(Runtime& runtime, Program& program, const Configuration& configuration,
            void** parameters, void** extra = nullptr) {
  runtime.require_no_stop();
  const Launch request{.grid = std::bit_cast<Size3>(configuration.grid),
                       .block = std::bit_cast<Size3>(configuration.block),
                       .dynamic_lds_bytes = static_cast<u32>(configuration.lds_bytes),
                       .parameters = parameters,
                       .arguments = arguments_in(extra),
                       .instruction_limit = runtime.instruction_limit};
  u64 threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const u64 extent = u64{request.grid[axis]} * request.block[axis];
    threads *= request.block[axis];
    require(extent > 0 && extent >> 32 == 0 && threads <= kMostThreads, kInvalidConfiguration);
  }
  const Kernel& kernel = program.kernel();
  require(threads <= kernel.metadata.most_threads, kLaunchFailure);
  const u32 lds_bytes = runtime.architecture().lds_bytes;
  require(configuration.lds_bytes <= lds_bytes &&
          configuration.lds_bytes + kernel.descriptor.lds_bytes <= lds_bytes);
  require(parameters == nullptr || extra == nullptr);
  run(program, request, runtime.memory);
}

}  // namespace

/// `wrapper` has a magic number and a version, and then the bundle's address.
QC_HIP_API FatBinary* __hipRegisterFatBinary(const void* const* wrapper) {
  FatBinary* binary = nullptr;
  call([&](Runtime& runtime) { binary = &runtime.binaries.emplace_back(FatBinary{wrapper[1]}); });
  return binary;
}

QC_HIP_API void __hipUnregisterFatBinary(FatBinary* binary) {
  call([&](Runtime& runtime) {
    if (binary->module != nullptr) runtime.unload(binary->module);
    std::erase_if(runtime.registered,
                  [&](const auto& entry) { return entry.second.binary == binary; });
    runtime.binaries.remove_if([&](const FatBinary& each) { return &each == binary; });
  });
}

QC_HIP_API void __hipRegisterFunction(FatBinary* binary, const void* stub, char*,
                                      const char* name) {
  call([&](Runtime& runtime) { runtime.registered.try_emplace(stub, Registered{binary, name}); });
}

QC_HIP_API void __hipRegisterVar(FatBinary* binary, const void* symbol, char*, const char* name) {
  __hipRegisterFunction(binary, symbol, nullptr, name);
}

QC_HIP_API Error __hipPushCallConfiguration(Dim3 grid, Dim3 block, std::size_t lds_bytes,
                                            void* stream) {
  configurations.push_back({grid, block, lds_bytes, stream});
  return kSuccess;
}

QC_HIP_API Error __hipPopCallConfiguration(Dim3* grid, Dim3* block, std::size_t* lds_bytes,
                                           void** stream) {
  if (configurations.empty()) return kInvalidConfiguration;
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid, *block = last.block, *lds_bytes = last.lds_bytes, *stream = last.stream;
  return kSuccess;
}

QC_HIP_API Error hipLaunchKernel(const void* stub, Dim3 grid, Dim3 block, void** parameters,
                                 std::size_t lds_bytes) {
  return call([&](Runtime& runtime) {
    launch(runtime, runtime.program_of(stub), {grid, block, lds_bytes}, parameters);
  });
}

QC_HIP_API Error hipLaunchCooperativeKernel(const void* stub, Dim3 grid, Dim3 block,
                                            void** parameters, u32 lds_bytes) {
  return hipLaunchKernel(stub, grid, block, parameters, lds_bytes);
}

/// hipLaunchConfig_t starts as a Configuration does.
QC_HIP_API Error hipLaunchKernelExC(const Configuration* how, const void* stub, void** parameters) {
  return hipLaunchKernel(stub, how->grid, how->block, parameters, how->lds_bytes);
}

QC_HIP_API Error hipModuleLaunchKernel(Program* program, u32 grid_x, u32 grid_y, u32 grid_z,
                                       u32 block_x, u32 block_y, u32 block_z, u32 lds_bytes,
                                       void* /*stream*/, void** parameters, void** extra) {
  return call([&](Runtime& runtime) {
    require(program != nullptr, kInvalidHandle);
    launch(runtime, *program, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds_bytes},
           parameters, extra);
  });
}

QC_HIP_API Error hipModuleLaunchCooperativeKernel(Program* program, u32 grid_x, u32 grid_y,
                                                  u32 grid_z, u32 block_x, u32 block_y, u32 block_z,
                                                  u32 lds_bytes, void* stream, void** parameters) {
  return hipModuleLaunchKernel(program, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                               lds_bytes, stream, parameters, nullptr);
}

/// Its grid is in threads.
QC_HIP_API Error hipExtModuleLaunchKernel(Program* program, u32 x, u32 y, u32 z, u32 block_x,
                                          u32 block_y, u32 block_z, std::size_t lds_bytes,
                                          void* /*stream*/, void** parameters, void** extra) {
  return call([&](Runtime& runtime) {
    require(program != nullptr, kInvalidHandle);
    require(block_x > 0 && block_y > 0 && block_z > 0, kInvalidConfiguration);
    if (x % block_x != 0 || y % block_y != 0 || z % block_z != 0)
      unsupported("grids whose last workgroup is partial");
    launch(runtime, *program,
           {{x / block_x, y / block_y, z / block_z}, {block_x, block_y, block_z}, lds_bytes},
           parameters, extra);
  });
}

QC_HIP_API Error hipModuleLoadData(Module** module, const void* image) {
  return call([&](Runtime& runtime) {
    require(module != nullptr && image != nullptr);
    *module = &runtime.load(unbounded(image));
  });
}

QC_HIP_API Error hipModuleLoad(Module** module, const char* path) {
  return call([&](Runtime& runtime) {
    require(module != nullptr && path != nullptr);
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), kFileNotFound);
    std::ostringstream bytes;
    bytes << file.rdbuf();
    *module = &runtime.load(bytes.view());
  });
}

QC_HIP_API Error hipModuleUnload(Module* module) {
  return call([&](Runtime& runtime) { runtime.unload(module); });
}

QC_HIP_API Error hipModuleGetFunction(Program** program, Module* module, const char* name) {
  return call([&](Runtime& runtime) {
    require(module != nullptr && name != nullptr);
    give(program, &runtime.program_in(*module, name));
  });
}

QC_HIP_API Error hipModuleGetGlobal(void** address, std::size_t* bytes, Module* module,
                                    const char* name) {
  return call([&](Runtime&) {
    require(module != nullptr && name != nullptr);
    const Extent* variable = module->object.symbol(name);
    require(variable != nullptr, kNotFound);
    if (address != nullptr) *address = module->object.image() + variable->offset;
    if (bytes != nullptr) *bytes = variable->size;
  });
}

QC_HIP_API Error hipGetFuncBySymbol(Program** program, const void* stub) {
  return call([&](Runtime& runtime) { give(program, &runtime.program_of(stub)); });
}

QC_HIP_API Error hipFuncGetAttributes(FunctionAttributes* attributes, const void* stub) {
  return call([&](Runtime& runtime) { give(attributes, attributes_of(runtime.program_of(stub))); });
}

QC_HIP_API Error hipFuncGetAttribute(int* value, u32 attribute, const Program* program) {
  return call([&](Runtime&) {
    require(program != nullptr, kInvalidHandle);
    const FunctionAttributes all = attributes_of(*program);
    // In the order of hipFunction_attribute.
    const int values[] = {all.most_threads,
                          static_cast<int>(all.lds_bytes),
                          0,
                          static_cast<int>(all.scratch_bytes),
                          all.registers,
                          all.ptx_version,
                          all.binary_version,
                          all.cache_mode,
                          all.most_dynamic_lds_bytes,
                          all.carveout};
    require(attribute < std::size(values));
    give(value, values[attribute]);
  });
}

QC_HIP_API Error hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  return call([&](Runtime&) { give(blocks, 1); });
}

QC_HIP_API Error hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* stub,
                                                   std::size_t /*lds_bytes*/, int limit) {
  return call([&](Runtime& runtime) {
    const int most = attributes_of(runtime.program_of(stub)).most_threads;
    give(grid, runtime.architecture().multiprocessors);
    give(block, limit > 0 ? std::min(limit, most) : most);
  });
}

}  // namespace interpreter::hip
