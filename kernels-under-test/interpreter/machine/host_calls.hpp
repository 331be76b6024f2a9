// The host's side of printf in a kernel, and so of the message of an assert that fails.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "interpreter/machine/memory.hpp"

namespace interpreter {

/// The buffer of ROCm's device library: a wave takes a packet from one stack, fills it, puts it on
/// another, and sleeps until the host has answered.
class HostCalls {
 public:
  explicit HostCalls(GlobalMemory& global);
  HostCalls(const HostCalls&) = delete;
  HostCalls& operator=(const HostCalls&) = delete;
  ~HostCalls();

  Range range() const;

  /// Answers the packets that are ready. Text is written out only if `print`.
  void answer(bool print);

  const std::string& last_printed() const { return last_printed_; }

 private:
  struct Buffer;

  void write(u64& place, u64 value);
  u64 take_part(const u64* payload, bool print);

  GlobalMemory& global_;
  std::unique_ptr<Buffer> buffer_;
  /// Those that have begun and not ended, by their numbers.
  std::map<u64, std::string> messages_;
  u64 last_number_ = 0;
  std::string last_printed_;
};

}  // namespace interpreter
