// What differs between back ends, beyond HIP itself.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace runtime {

struct DeviceInfo {
  /// Such as "gfx1100".
  std::string architecture;
  /// For reports. It says so if the device is emulated.
  std::string description;
  int wave_size;
  /// "host", "cuda" or "rocm".
  std::string backend;
};

/// This machine has no GPU, or none that the plug-in was built for.
class NoUsableGpu : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The GPU has stopped answering, through no fault of a kernel.
class GpuLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr const char* kDefaultArchitecture = "gfx1100";

/// Chooses the device. `host` and `cuda` emulate any architecture, though `cuda` always has waves
/// of 32. On `rocm` it must be the GPU's own. Empty means the default.
void open_device(const std::string& architecture);
const DeviceInfo& device();

/// On `host`, picks the order of blocks, waves and lanes. Seeds 2n and 2n + 1 give opposite orders.
void set_schedule(std::uint64_t seed);

}  // namespace runtime
