#include "runtime/device_buffer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/hip.hpp"

namespace runtime {
namespace {

constexpr std::size_t kGuardBytes = 1024;
/// All ones is a NaN in every float type of 16 bits or more, so a stray read spoils the result.
constexpr unsigned char kPoison = 0xFF;
/// Another NaN, so that a poisoned value copied into a guard shows.
constexpr auto kGuard = [] {
  std::array<unsigned char, kGuardBytes> guard{};
  for (std::size_t i = 0; i < guard.size(); ++i) guard[i] = i % 2 == 0 ? 0xA5 : kPoison;
  return guard;
}();

bool guard_fault = false;

bool guard_intact(const std::byte* guard) {
  std::array<unsigned char, kGuardBytes> found{};
  return hipMemcpy(found.data(), guard, kGuardBytes, hipMemcpyDeviceToHost) == hipSuccess &&
         found == kGuard;
}

/// Gives `action` the offset and size of each part, until it fails.
template <class Action>
hipError_t for_each_part(Parts parts, std::size_t bytes, Action action) {
  hipError_t status = hipSuccess;
  for (std::size_t part = 0; part < parts.count && status == hipSuccess; ++part)
    status = action(part * parts.stride, parts.bytes_each(bytes));
  return status;
}

hipError_t poison(std::byte* data, std::size_t bytes, Parts parts) {
  return for_each_part(parts, bytes, [&](std::size_t offset, std::size_t size) {
    return hipMemset(data + offset, kPoison, size);
  });
}

hipError_t copy(void* target, const void* source, std::size_t bytes, Parts parts,
                hipMemcpyKind kind) {
  return for_each_part(parts, bytes, [&](std::size_t offset, std::size_t size) {
    return hipMemcpy(static_cast<std::byte*>(target) + offset,
                     static_cast<const std::byte*>(source) + offset, size, kind);
  });
}

}  // namespace

void DeviceBuffer::allocate(std::size_t bytes, Parts parts) {
  size_ = bytes;
  parts_ = parts;
  void* block = nullptr;
  check(hipMalloc(&block, bytes + 2 * kGuardBytes), "allocating device memory");
  data_.reset(static_cast<std::byte*>(block) + kGuardBytes, [bytes, parts](std::byte* data) {
    const bool intact = guard_intact(data - kGuardBytes) && guard_intact(data + bytes);
    // A kernel that is handed freed memory must not find the old contents there.
    const bool poisoned = poison(data, bytes, parts) == hipSuccess;
    if (hipFree(data - kGuardBytes) != hipSuccess || !intact || !poisoned) guard_fault = true;
  });
  for (std::byte* guard : {data() - kGuardBytes, data() + bytes}) {
    check(hipMemcpy(guard, kGuard.data(), kGuardBytes, hipMemcpyHostToDevice), "writing a guard");
  }
}

DeviceBuffer::DeviceBuffer(std::size_t bytes, Parts parts) {
  allocate(bytes, parts);
  check(poison(data(), bytes, parts), "poisoning device memory");
}

DeviceBuffer::DeviceBuffer(const void* host, std::size_t bytes, Parts parts) {
  allocate(bytes, parts);
  check(copy(data(), host, bytes, parts, hipMemcpyHostToDevice), "copying to the device");
}

DeviceBuffer DeviceBuffer::moved_from(std::span<std::byte> host) {
  constexpr std::size_t kStepBytes = 16 << 20;
  DeviceBuffer buffer;
  buffer.allocate(host.size(), {});
  for (std::size_t done = 0; done < host.size(); done += kStepBytes) {
    const std::span<std::byte> step = host.subspan(done, std::min(kStepBytes, host.size() - done));
    check(hipMemcpy(buffer.data() + done, step.data(), step.size(), hipMemcpyHostToDevice),
          "copying to the device");
    discard_pages(step);
  }
  return buffer;
}

void DeviceBuffer::download(void* host) const {
  check(copy(host, data(), size_, parts_, hipMemcpyDeviceToHost), "copying from the device");
}

void discard_pages(std::span<std::byte> host) {
  constexpr std::size_t kLeastBytes = 256 << 10;
  if (host.size() < kLeastBytes) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = host.data();
  std::size_t bytes = host.size();
  if (std::align(page, page, first, bytes) != nullptr)
    madvise(first, bytes / page * page, MADV_DONTNEED);
}

bool take_guard_fault() {
  return std::exchange(guard_fault, false);
}

}  // namespace runtime
