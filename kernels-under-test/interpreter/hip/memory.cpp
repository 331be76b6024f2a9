// HIP's functions for memory. A function leaves out the last parameters that it has no use for,
// such as a stream, or the direction of a copy.

#include <algorithm>
#include <cstdlib>

#include <unistd.h>

#include "interpreter/hip/runtime.hpp"

namespace interpreter::hip {
namespace {

using Size = std::size_t;

constexpr Size kAlignment = 256;
/// Unused space after each allocation, so that a kernel that runs off its end meets no other.
constexpr Size kGap = 4096;
/// New memory is all ones, a NaN in most formats. Larger blocks are left alone, and cost nothing
/// until they are used.
constexpr Size kLargestPoisoned = 64 << 20;

Size installed_bytes() {
  return static_cast<Size>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

Error allocate(void** address, Size bytes, MemoryType type) {
  return call([&](Runtime& runtime) {
    give(address, nullptr);
    if (bytes == 0) return;
    require(bytes <= installed_bytes(), kOutOfMemory);
    *address = std::aligned_alloc(kAlignment, round_up(bytes + kGap, kAlignment));
    require(*address != nullptr, kOutOfMemory);
    if (bytes <= kLargestPoisoned) std::memset(*address, 0xff, bytes);
    runtime.allocations[address_of(*address)] = {bytes, type, /*owned=*/true};
    runtime.memory.add(*address, bytes, /*hidden=*/type == MemoryType::kDevice);
  });
}

void forget(Runtime& runtime, void* address, bool owned, Error otherwise) {
  const auto found = runtime.allocations.find(address_of(address));
  require(found != runtime.allocations.end() && found->second.owned == owned, otherwise);
  runtime.allocations.erase(found);
  runtime.memory.remove(address);
}

/// The allocation that holds the address, with its start. Null for the host's own memory.
const std::pair<const u64, Allocation>* allocation_at(Runtime& runtime, const void* address) {
  const auto after = runtime.allocations.upper_bound(address_of(address));
  if (after == runtime.allocations.begin()) return nullptr;
  const auto& entry = *std::prev(after);
  return address_of(address) - entry.first < entry.second.size ? &entry : nullptr;
}

/// Like HIP, refuses a range that starts in an allocation and leaves it.
void require_whole(Runtime& runtime, const void* address, Size bytes) {
  runtime.require_no_stop();
  const auto* entry = allocation_at(runtime, address);
  require(address != nullptr &&
          (entry == nullptr || !entry->second.owned ||
           Range{entry->first, entry->second.size}.holds(address_of(address), bytes)));
}

/// Bytes that depend on unwritten LDS are a kernel's fault once they reach the host.
void copy(GlobalMemory& memory, u64 to, u64 from, Size bytes) {
  std::memmove(pointer_to(to), pointer_to(from), bytes);
  Doubts copied;
  memory.doubts.for_each(from, bytes, [&](u64 at, const auto& values, const Doubts::Cause& cause) {
    if (!memory.is_hidden(to)) throw Stop(*cause);
    copied.mark(at - from + to, values, cause);
  });
  memory.doubts.clear(to, bytes);
  copied.for_each(to, bytes, [&](const auto&... doubt) { memory.doubts.mark(doubt...); });
}

template <class T>
Error fill_with(void* to, T value, Size count) {
  return call([&](Runtime& runtime) {
    if (count == 0) return;
    require_whole(runtime, to, count * sizeof value);
    std::fill_n(static_cast<T*>(to), count, value);
    runtime.memory.doubts.clear(address_of(to), count * sizeof value);
  });
}

u8* part_of_variable(Runtime& runtime, const void* symbol, Size offset, Size bytes) {
  const std::span<u8> variable = runtime.variable_of(symbol);
  require(Range{0, variable.size()}.holds(offset, bytes));
  return variable.data() + offset;
}

/// hipPointerAttribute_t
struct PointerAttributes {
  MemoryType type;
  int device;
  const void *on_device, *on_host;
  int managed;
  u32 flags;
};

}  // namespace

QC_HIP_API Error hipMalloc(void** address, Size bytes) {
  return allocate(address, bytes, MemoryType::kDevice);
}

QC_HIP_API Error hipHostMalloc(void** address, Size bytes) {
  return allocate(address, bytes, MemoryType::kHost);
}

QC_HIP_API Error hipMallocManaged(void** address, Size bytes) {
  return allocate(address, bytes, MemoryType::kManaged);
}

QC_HIP_API Error hipMallocPitch(void** address, Size* pitch, Size width, Size height) {
  if (pitch == nullptr) return kInvalidValue;
  *pitch = round_up(width, kAlignment);
  return hipMalloc(address, *pitch * height);
}

QC_HIP_API Error hipFree(void* address) {
  return call([&](Runtime& runtime) {
    if (address != nullptr) forget(runtime, address, /*owned=*/true, kInvalidValue);
    std::free(address);
  });
}

QC_HIP_API Error hipHostRegister(void* address, Size bytes) {
  return call([&](Runtime& runtime) {
    const Allocation allocation{bytes, MemoryType::kHost, /*owned=*/false};
    require(address != nullptr &&
            runtime.allocations.emplace(address_of(address), allocation).second);
    runtime.memory.add(address, bytes);
  });
}

QC_HIP_API Error hipHostUnregister(void* address) {
  return call([&](Runtime& runtime) {
    forget(runtime, address, /*owned=*/false, kHostMemoryNotRegistered);
  });
}

QC_HIP_API Error hipHostGetDevicePointer(void** on_device, void* on_host) {
  return call([&](Runtime& runtime) {
    require(allocation_at(runtime, on_host) != nullptr);
    give(on_device, on_host);
  });
}

QC_HIP_API Error hipMemGetInfo(Size* unused, Size* total) {
  return call([&](Runtime& runtime) {
    Size used = 0;
    for (const auto& [address, allocation] : runtime.allocations) used += allocation.size;
    if (unused != nullptr) *unused = installed_bytes() - std::min(used, installed_bytes());
    if (total != nullptr) *total = installed_bytes();
  });
}

QC_HIP_API Error hipMemGetAddressRange(void** start, Size* bytes, const void* address) {
  return call([&](Runtime& runtime) {
    const auto* entry = allocation_at(runtime, address);
    require(entry != nullptr, kNotFound);
    if (start != nullptr) *start = pointer_to(entry->first);
    if (bytes != nullptr) *bytes = entry->second.size;
  });
}

QC_HIP_API Error hipPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  return call([&](Runtime& runtime) {
    const auto* entry = allocation_at(runtime, address);
    const bool known = runtime.memory.nearest(address_of(address)).holds(address_of(address), 1);
    const MemoryType type = entry != nullptr ? entry->second.type
                            : known          ? MemoryType::kDevice
                                             : MemoryType::kUnregistered;
    give(attributes, PointerAttributes{.type = type,
                                       .on_device = known ? address : nullptr,
                                       .on_host = type == MemoryType::kDevice ? nullptr : address,
                                       .managed = type == MemoryType::kManaged});
  });
}

QC_HIP_API Error hipPointerGetAttribute(void* value, int attribute, const void* address) {
  constexpr int kDevicePointer = 3;
  return call([&](Runtime& runtime) {
    if (attribute != kDevicePointer)
      unsupported("attribute " + std::to_string(attribute) + " of hipPointerGetAttribute");
    require(runtime.memory.nearest(address_of(address)).holds(address_of(address), 1));
    give(static_cast<const void**>(value), address);
  });
}

QC_HIP_API Error hipMemcpy2D(void* to, Size to_pitch, const void* from, Size from_pitch, Size width,
                             Size height) {
  return call([&](Runtime& runtime) {
    if (width == 0 || height == 0) return;
    require(width <= to_pitch && width <= from_pitch, kInvalidPitch);
    require_whole(runtime, to, (height - 1) * to_pitch + width);
    require_whole(runtime, from, (height - 1) * from_pitch + width);
    for (Size row = 0; row < height; ++row) {
      copy(runtime.memory, address_of(to) + row * to_pitch, address_of(from) + row * from_pitch,
           width);
    }
  });
}

QC_HIP_API Error hipMemcpy(void* to, const void* from, Size bytes) {
  return hipMemcpy2D(to, bytes, from, bytes, bytes, 1);
}

QC_HIP_API Error hipMemcpyPeer(void* to, int /*device*/, const void* from, int /*device*/,
                               Size bytes) {
  return hipMemcpy(to, from, bytes);
}

QC_HIP_API Error hipMemset(void* to, int value, Size bytes) {
  return fill_with<u8>(to, value, bytes);
}

QC_HIP_API Error hipMemsetD16(void* to, u16 value, Size count) {
  return fill_with(to, value, count);
}

QC_HIP_API Error hipMemsetD32(void* to, u32 value, Size count) {
  return fill_with(to, value, count);
}

QC_HIP_API Error hipMemset2D(void* to, Size pitch, int value, Size width, Size height) {
  Error error = kSuccess;
  for (Size row = 0; row < height && error == kSuccess; ++row)
    error = hipMemset(static_cast<u8*>(to) + row * pitch, value, width);
  return error;
}

QC_HIP_API Error hipMemcpyToSymbol(const void* symbol, const void* from, Size bytes, Size offset) {
  return call([&](Runtime& runtime) {
    std::memmove(part_of_variable(runtime, symbol, offset, bytes), from, bytes);
  });
}

QC_HIP_API Error hipMemcpyFromSymbol(void* to, const void* symbol, Size bytes, Size offset) {
  return call([&](Runtime& runtime) {
    std::memmove(to, part_of_variable(runtime, symbol, offset, bytes), bytes);
  });
}

QC_HIP_API Error hipGetSymbolAddress(void** address, const void* symbol) {
  return call([&](Runtime& runtime) { give(address, runtime.variable_of(symbol).data()); });
}

QC_HIP_API Error hipGetSymbolSize(Size* bytes, const void* symbol) {
  return call([&](Runtime& runtime) { give(bytes, runtime.variable_of(symbol).size()); });
}

}  // namespace interpreter::hip
