#include "runtime/host/race_check.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

namespace runtime::host::race_check {
namespace {

/// A launch is watched at the first addresses that it stores to, which depend on the seed alone.
constexpr std::size_t kWatchedAddresses = std::size_t{1} << 14;
constexpr int kTableBits = 16;
constexpr std::size_t kComparedBytes = 16;

using Time = std::uint64_t;

struct Store {
  std::uintptr_t address;
  Time time;
  std::uint16_t wave;
  std::uint16_t lane;
  std::uint32_t bytes;
};

/// Many threads may set one flag to one value, so a store is a race only if it changes the bytes.
struct Overwrite {
  const void* address;
  std::size_t bytes;
  std::array<std::byte, kComparedBytes> before;
};

/// When each event last happened.
struct Clock {
  Time now = 0;
  Time forgotten = 0;
  Time block = 0;
  Time barrier = 0;
  Time wave_step = 0;
} clock;

struct Running {
  std::uint16_t wave = 0;
  std::uint16_t lane = 0;
  /// Zero outside a kernel.
  std::uintptr_t stack_top = 0;
} running;

/// Open addressing. An entry from before `clock.forgotten` is free.
std::array<Store, std::size_t{1} << kTableBits> last_stores;
std::size_t watched = 0;
std::vector<Overwrite> overwrites;
std::span<const std::byte> shared;

std::uintptr_t number(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

/// Sizes by start. Never destroyed, since a static buffer may be freed later than this would be.
std::map<std::uintptr_t, std::size_t>& allocations() {
  static auto& sizes = *new std::map<std::uintptr_t, std::size_t>;
  return sizes;
}

bool is_shared(std::uintptr_t address) {
  return address - number(shared.data()) < shared.size();
}

bool is_allocated(std::uintptr_t address) {
  auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return false;
  const auto& [start, bytes] = *--after;
  return address - start < bytes;
}

Store& entry_for(std::uintptr_t address) {
  // Neighbouring words stay neighbours, for the cache's sake.
  std::size_t index = (address / 64 * 0x9E3779B97F4A7C15U >> (64 - kTableBits)) + address / 4 % 16;
  for (;; ++index) {
    Store& entry = last_stores[index % last_stores.size()];
    if (entry.time < clock.forgotten || entry.address == address) return entry;
  }
}

bool happened_before(const Store& earlier) {
  if (earlier.time < clock.block) return is_shared(earlier.address);
  if (earlier.time < clock.barrier) return true;
  return earlier.wave == running.wave &&
         (earlier.lane == running.lane || earlier.time < clock.wave_step);
}

}  // namespace

void forget_stores() {
  clock.forgotten = ++clock.now;
  watched = 0;
}

void begin_block(std::span<const std::byte> shared_memory) {
  shared = shared_memory;
  clock.block = ++clock.now;
}

void pass_barrier() {
  clock.barrier = ++clock.now;
}

void begin_wave_step() {
  clock.wave_step = ++clock.now;
}

void enter_thread(unsigned wave, unsigned lane, const void* stack_top) {
  running = {static_cast<std::uint16_t>(wave), static_cast<std::uint16_t>(lane), number(stack_top)};
}

bool leave_thread() {
  running.stack_top = 0;
  const bool raced = std::ranges::any_of(overwrites, [](const Overwrite& overwrite) {
    return std::memcmp(overwrite.address, overwrite.before.data(), overwrite.bytes) != 0;
  });
  overwrites.clear();
  return raced;
}

void add_allocation(const void* start, std::size_t bytes) {
  allocations()[number(start)] = bytes;
}

std::size_t remove_allocation(const void* start) {
  const auto removed = allocations().extract(number(start));
  return removed.empty() ? 0 : removed.mapped();
}

void note_store(const void* address, std::size_t bytes) {
  const std::uintptr_t at = number(address);
  if (running.stack_top == 0) return;
  if (at >= number(__builtin_frame_address(0)) && at < running.stack_top) return;

  Store& entry = entry_for(at);
  bytes = std::min(bytes, kComparedBytes);
  if (entry.time < clock.forgotten) {
    if (watched == kWatchedAddresses) return;
    ++watched;
  } else if (!happened_before(entry) && (is_shared(at) || is_allocated(at))) {
    Overwrite& overwrite = overwrites.emplace_back();
    overwrite = {address, std::min<std::size_t>(bytes, entry.bytes)};
    std::memcpy(overwrite.before.data(), address, overwrite.bytes);
  }
  entry = {at, clock.now, running.wave, running.lane, static_cast<std::uint32_t>(bytes)};
}

}  // namespace runtime::host::race_check
