// Finds two threads that store different values at one address, with nothing to order them.
//
// Fibers are never preempted, so `*sum += x` cannot lose an update here as it does on a GPU. The
// stores themselves give it away. Loads are not watched: the schedule exposes a load that races.
#pragma once

#include <cstddef>
#include <span>

namespace runtime::host::race_check {

// The scheduler's events. Each orders some of the stores before it against those after it.

/// A launch begins, or a thread passes a fence: all are ordered.
void forget_stores();
void begin_block(std::span<const std::byte> shared_memory);
void pass_barrier();
/// A wave starts or passes an exchange, which its lanes do together.
void begin_wave_step();

/// Brackets a stretch of one thread. Its own variables lie below `stack_top`.
void enter_thread(unsigned wave, unsigned lane, const void* stack_top);
/// Whether that thread raced with another.
bool leave_thread();

/// Only device memory and shared memory can race.
void add_allocation(const void* start, std::size_t bytes);
/// Gives its size, or 0 if there is none.
std::size_t remove_allocation(const void* start);

/// Called before each plain store of a kernel.
void note_store(const void* address, std::size_t bytes);

}  // namespace runtime::host::race_check
