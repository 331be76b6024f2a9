// Runs a grid of GPU threads on one CPU thread, each as a fiber.
#pragma once

#include <cstddef>
#include <functional>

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
};
extern Position position;

/// Blocks run one after another, and a wave runs as far as it can before the next one starts: the
/// order under which a missing barrier does most harm.
void run_grid(Dim3 grid, Dim3 block, const std::function<void()>& kernel);

/// Waits for every thread of the block that has not returned.
void barrier();

inline constexpr std::size_t kExchangeBytes = 128;

/// Waits for every lane of the wave that has not returned, and gives what all of them offered, at
/// kExchangeBytes a lane. That stays valid until this lane's next exchange.
const std::byte* exchange_in_wave(const void* offer, std::size_t bytes);

}  // namespace runtime::host
