// What differs between back ends, beyond HIP itself.
#pragma once

#include <cstdint>
#include <string>

namespace runtime {

struct DeviceInfo {
  /// Such as "gfx1100".
  std::string architecture;
  /// For reports. It says so if the device is emulated.
  std::string description;
  int wave_size;
};

/// Chooses the device. On `host`, any architecture can be posed as; empty means gfx1100.
void open_device(const std::string& architecture);
const DeviceInfo& device();

/// On `host`, picks the order of blocks, waves and lanes. Seeds 2n and 2n + 1 give opposite orders.
void set_schedule(std::uint64_t seed);

}  // namespace runtime
