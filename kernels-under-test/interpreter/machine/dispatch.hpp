// What the runtime and the hardware prepare for a kernel: its arguments, and its first registers.
#pragma once

#include <vector>

#include "interpreter/machine/host_calls.hpp"
#include "interpreter/machine/launch.hpp"

namespace interpreter {

class Dispatch {
 public:
  Dispatch(Program& kernel, const Launch& request, GlobalMemory& memory);
  Dispatch(const Dispatch&) = delete;
  Dispatch& operator=(const Dispatch&) = delete;
  ~Dispatch();

  int waves_in_a_workgroup() const { return static_cast<int>(thread_ids_.size()); }
  u32 lds_bytes() const;
  /// Makes `wave` the one of that number in a workgroup, at the kernel's first instruction.
  void start(Wave& wave, const Size3& workgroup, int number) const;

  Program& program;
  const Launch& launch;
  GlobalMemory& global;
  /// Null if the kernel makes none.
  std::unique_ptr<HostCalls> host_calls;
  /// Why the bytes that this launch leaves doubtful are so.
  mutable Doubts::Cause doubt;

 private:
  /// HSA's kernel dispatch packet.
  struct alignas(64) Packet {
    u16 header, dimensions, block[3], reserved;
    u32 threads[3], scratch_bytes, lds_bytes;
    u64 kernel, arguments;
  };

  u8* arguments() { return reinterpret_cast<u8*>(argument_rows_.data()); }
  u64 hidden_argument(std::string_view kind);
  void lay_out_arguments();
  void choose_user_registers();
  void number_threads();

  const Descriptor& descriptor_;
  Packet packet_{};
  /// Rows, for their alignment.
  std::vector<Row> argument_rows_;
  std::vector<u32> user_registers_;
  /// For each wave of a workgroup, its v0.
  std::vector<Row> thread_ids_;
};

}  // namespace interpreter
