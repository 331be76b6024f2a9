// Runs a grid of GPU threads on one CPU thread, each as a fiber.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "runtime/fault.hpp"
#include "runtime/matrix_family.hpp"

namespace runtime::host {

struct Dim3 {
  constexpr Dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
  unsigned count() const { return x * y * z; }

  unsigned x;
  unsigned y;
  unsigned z;
};

/// Where the running fiber stands.
struct Position {
  Dim3 thread;
  Dim3 block;
  Dim3 block_size;
  Dim3 grid_size;
  int lane = 0;
  int wave_size = 32;
  matrix::Family matrix_family = matrix::Family::kNone;
};
extern Position position;

/// Blocks run one after another, and a wave runs as far as it can before the next one starts: the
/// order under which a missing barrier does most harm.
void run_grid(Dim3 grid, Dim3 block, const std::function<void()>& kernel);

/// Waits for every thread of the block that has not returned.
void barrier();

/// Says that the stores so far may be ordered before later ones, by way of an atomic.
void fence();

inline constexpr std::size_t kExchangeBytes = 128;
inline constexpr std::size_t kWidestWave = 64;

struct Exchange {
  alignas(16) std::array<std::array<std::byte, kExchangeBytes>, kWidestWave> offers;
  /// A bit for each lane that made an offer.
  std::uint64_t lanes;
};

/// Waits for every lane of the wave that has not returned, and gives what all of them offered.
/// That stays valid until this lane's next exchange.
const Exchange& exchange_in_wave(const void* offer, std::size_t bytes);

}  // namespace runtime::host

namespace runtime {
/// Fails the launch. The kernel runs on to the end of its block.
void raise_fault(Fault fault);
}  // namespace runtime
