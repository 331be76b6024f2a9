#include "runtime/device_buffer.hpp"

#include <algorithm>
#include <array>
#include <utility>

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

}  // namespace

DeviceBuffer::DeviceBuffer(std::size_t bytes) : size_(bytes) {
  void* block = nullptr;
  check(hipMalloc(&block, bytes + 2 * kGuardBytes), "allocating device memory");
  data_.reset(static_cast<std::byte*>(block) + kGuardBytes, [bytes](std::byte* data) {
    const bool intact = guard_intact(data - kGuardBytes) && guard_intact(data + bytes);
    // A kernel that is handed freed memory must not find the old contents there.
    const bool poisoned = hipMemset(data, kPoison, bytes) == hipSuccess;
    if (hipFree(data - kGuardBytes) != hipSuccess || !intact || !poisoned) guard_fault = true;
  });
  check(hipMemset(data(), kPoison, bytes), "poisoning device memory");
  for (std::byte* guard : {data() - kGuardBytes, data() + bytes}) {
    check(hipMemcpy(guard, kGuard.data(), kGuardBytes, hipMemcpyHostToDevice), "writing a guard");
  }
}

DeviceBuffer::DeviceBuffer(const void* host, std::size_t bytes) : DeviceBuffer(bytes) {
  check(hipMemcpy(data(), host, bytes, hipMemcpyHostToDevice), "copying to the device");
}

void DeviceBuffer::download(void* host) const {
  check(hipMemcpy(host, data(), size_, hipMemcpyDeviceToHost), "copying from the device");
}

bool take_guard_fault() {
  return std::exchange(guard_fault, false);
}

}  // namespace runtime
