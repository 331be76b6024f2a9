// The GPUs that the interpreter can be.
#pragma once

#include <array>
#include <string_view>

#include "interpreter/base.hpp"

namespace interpreter {

struct Architecture {
  const char* name;
  /// The generic target whose code also runs on it.
  const char* family;
  /// EF_AMDGPU_MACH of those two, in an ELF header.
  u32 machine, family_machine;
  int generation, minor_version;
  int lanes;
  u32 lds_bytes;
  /// As HIP counts them on a Radeon RX 7900 XTX, an RX 9070 XT, an MI300X and an MI355X.
  int multiprocessors;
  /// Whether its 8-bit floats are the FNUZ ones, and not OCP's.
  bool fnuz;

  bool is_cdna() const { return generation == 9; }
};

// clang-format off
inline constexpr std::array<Architecture, 4> kArchitectures{{
    // name     family            machines    version lanes LDS  processors  FNUZ
    {"gfx1100", "gfx11-generic",  0x41, 0x54, 11, 0,  32,   64 << 10,   48, false},
    {"gfx1201", "gfx12-generic",  0x4e, 0x59, 12, 0,  32,   64 << 10,   32, false},
    {"gfx942",  "gfx9-4-generic", 0x4c, 0x5f,  9, 4,  64,   64 << 10,  304, true},
    {"gfx950",  "gfx9-4-generic", 0x4f, 0x5f,  9, 5,  64,  160 << 10,  256, false},
}};
// clang-format on

}  // namespace interpreter
