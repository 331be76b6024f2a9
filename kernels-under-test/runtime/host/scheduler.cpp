#include "runtime/host/scheduler.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <link.h>

#include "runtime/device.hpp"
#include "runtime/host/race_check.hpp"

namespace runtime {
namespace host {

Position position;

namespace {

namespace context = boost::context;

constexpr std::size_t kStackBytes = std::size_t{64} << 10;

/// Mapping a guarded stack takes 300 times as long as starting a fiber on one, so they are reused.
class StackPool {
 public:
  /// `top` is told where the stack begins.
  explicit StackPool(const void*& top) : top_(&top) {}

  context::stack_context allocate() {
    if (spare().empty())
      spare().push_back(context::protected_fixedsize_stack(kStackBytes).allocate());
    const context::stack_context stack = spare().back();
    spare().pop_back();
    *top_ = stack.sp;
    return stack;
  }
  static void deallocate(context::stack_context& stack) { spare().push_back(stack); }

 private:
  static std::vector<context::stack_context>& spare() {
    static std::vector<context::stack_context> stacks;
    return stacks;
  }

  const void** top_;
};

enum class State { kReady, kAtExchange, kAtBarrier, kReturned };

struct Thread {
  /// The thread's own context while it waits, and the scheduler's while it runs.
  context::fiber other_side;
  const void* stack_top = nullptr;
  Dim3 index;
  State state = State::kReturned;
};

std::uint64_t schedule_seed = 0;
Thread* running = nullptr;
Fault first_fault = Fault::kNone;
/// Lanes write the next exchange while slower ones still read the last, so there are two.
std::array<Exchange, 2> exchanges;
std::size_t open_exchange = 0;

void wait_as(State state) {
  Thread& self = *running;
  self.state = state;
  self.other_side = std::move(self.other_side).resume();
}

std::vector<unsigned> scheduled_order(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  // std::shuffle differs between libraries, and a saved case must replay anywhere.
  std::minstd_rand random(schedule_seed / 2 % std::minstd_rand::modulus);
  for (unsigned i = count; i > 1; --i) std::swap(order[i - 1], order[random() % i]);
  if (schedule_seed % 2 == 1) std::ranges::reverse(order);
  return order;
}

Dim3 unflatten(unsigned index, Dim3 size) {
  return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

/// `__shared__` variables are the only thread-local ones in a plug-in, so they are its TLS segment.
std::span<std::byte> shared_memory() {
  static thread_local volatile std::byte anchor;
  std::span<std::byte> segment(const_cast<std::byte*>(&anchor), 1);
  anchor = {};
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* result) {
        auto& found = *static_cast<std::span<std::byte>*>(result);
        auto* start = static_cast<std::byte*>(module->dlpi_tls_data);
        for (const auto& header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (header.p_type != PT_TLS || start == nullptr) continue;
          if (found.data() < start || found.data() >= start + header.p_memsz) continue;
          found = {start, header.p_memsz};
          return 1;
        }
        return 0;
      },
      &segment);
  return segment;
}

class Block {
 public:
  Block(Dim3 size, const std::function<void()>& kernel)
      : kernel_(kernel),
        threads_(size.count()),
        waves_(scheduled_order((size.count() + position.wave_size - 1) / position.wave_size)),
        lanes_(scheduled_order(position.wave_size)) {
    for (unsigned i = 0; i < size.count(); ++i) threads_[i].index = unflatten(i, size);
  }

  void run() {
    for (Thread& thread : threads_) start(thread);
    do {
      race_check::pass_barrier();
      for (const unsigned wave : waves_) run_wave(wave);
    } while (wake(threads_, State::kAtBarrier));
  }

 private:
  static bool wake(std::span<Thread> threads, State waiting) {
    bool any = false;
    for (Thread& thread : threads) {
      if (thread.state != waiting) continue;
      thread.state = State::kReady;
      any = true;
    }
    return any;
  }

  void start(Thread& thread) {
    thread.state = State::kReady;
    thread.other_side = {std::allocator_arg, StackPool(thread.stack_top),
                         [this, &thread](context::fiber&& scheduler) {
                           thread.other_side = std::move(scheduler);
                           kernel_();
                           thread.state = State::kReturned;
                           return std::move(thread.other_side);
                         }};
  }

  void run_wave(unsigned wave) {
    const std::size_t first = wave * lanes_.size();
    const auto members =
        std::span(threads_).subspan(first, std::min(lanes_.size(), threads_.size() - first));
    do {
      exchanges[open_exchange].lanes = 0;
      race_check::begin_wave_step();
      for (const unsigned lane : lanes_) {
        if (lane >= members.size() || members[lane].state != State::kReady) continue;
        running = &members[lane];
        position.thread = running->index;
        position.lane = static_cast<int>(lane);
        race_check::enter_thread(wave, lane, running->stack_top);
        context::fiber fiber = std::move(running->other_side);
        running->other_side = std::move(fiber).resume();
        if (race_check::leave_thread()) raise_fault(Fault::kRace);
      }
      open_exchange ^= 1;
    } while (wake(members, State::kAtExchange));
  }

  const std::function<void()>& kernel_;
  std::vector<Thread> threads_;
  std::vector<unsigned> waves_;
  std::vector<unsigned> lanes_;
};

}  // namespace

void run_grid(Dim3 grid, Dim3 block, const std::function<void()>& kernel) {
  position.grid_size = grid;
  position.block_size = block;
  position.wave_size = device().wave_size;
  position.matrix_family = matrix::family_of(device().architecture);
  const std::span<std::byte> shared = shared_memory();
  Block threads(block, kernel);
  race_check::forget_stores();
  for (const unsigned index : scheduled_order(grid.count())) {
    position.block = unflatten(index, grid);
    std::memset(shared.data(), 0xFF, shared.size());
    race_check::begin_block(shared);
    threads.run();
    if (first_fault != Fault::kNone) break;
  }
}

void barrier() {
  wait_as(State::kAtBarrier);
}

void fence() {
  race_check::forget_stores();
}

const Exchange& exchange_in_wave(const void* offer, std::size_t bytes) {
  Exchange& exchange = exchanges[open_exchange];
  std::memcpy(exchange.offers[position.lane].data(), offer, bytes);
  exchange.lanes |= std::uint64_t{1} << position.lane;
  wait_as(State::kAtExchange);
  return exchange;
}

}  // namespace host

void raise_fault(Fault fault) {
  if (host::first_fault == Fault::kNone) host::first_fault = fault;
}

Fault take_fault() {
  return std::exchange(host::first_fault, Fault::kNone);
}

void set_schedule(std::uint64_t seed) {
  host::schedule_seed = seed;
}

}  // namespace runtime
