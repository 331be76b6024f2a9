// Global memory and LDS, and the checks on every access to them.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "interpreter/base.hpp"

namespace interpreter {

enum class Access { kRead, kWrite, kAtomic };

/// Such as "a read of 4 bytes at 0x100".
std::string describe(Access access, u64 address, u64 bytes);

/// Stands for what the runtime offers kernels and the interpreter lacks, such as a heap.
constexpr u64 kOtherServices = u64{3} << 60;

struct Range {
  u64 begin = 0, size = 0;

  bool holds(u64 address, u64 bytes) const {
    return bytes <= size && address - begin <= size - bytes;
  }
};

/// The host memory that kernels may use.
class GlobalMemory {
 public:
  void add(const void* begin, u64 size);
  /// Removes the latest range that was added at `begin`, and says whether there was one.
  bool remove(const void* begin);

  /// The allocation that starts nearest below `address`, or at it. It is empty if there is none.
  Range nearest(u64 address);
  /// The allocation that holds the access. Without one, the kernel faults.
  Range check(Access access, u64 address, u64 bytes);

  /// To be called before memory changes.
  void will_change(u8* place, int bytes) {
    ++changes_;
    if (journal_) record(place, bytes);
  }
  bool keeps_journal() const { return journal_.has_value(); }
  /// Grows whenever memory may have changed.
  u64 changes() const { return changes_; }

  /// Bytes with their addresses, in the order of those.
  using Bytes = std::vector<std::pair<u8*, u8>>;
  void start_journal() { journal_.emplace(); }
  /// Puts memory back as it was at start_journal, and returns the bytes that had come to differ.
  Bytes undo();

 private:
  void record(u8* place, int bytes);

  std::multimap<u64, u64> sizes_;
  /// `sizes_` with overlapping ranges joined. It is empty when it is out of date.
  std::vector<Range> joined_;
  u64 changes_ = 0;
  std::optional<Bytes> journal_;
};

/// Thrown by a read of LDS that was never written, before the instruction has any effect, unless
/// the LDS has been told what such a read gives.
struct UnwrittenRead {};

/// A workgroup's shared memory, which knows the bytes that were written.
class Lds {
 public:
  /// What unwritten bytes hold: `byte`, but zero for instructions other than `only_at`, if set.
  struct Garbage {
    u8 byte = 0;
    std::optional<u64> only_at;
  };
  struct Read {
    u64 instruction;
    u32 address, bytes;
  };

  void reset(u32 bytes);
  u32 size() const { return size_; }
  u8* data() { return data_.data(); }
  const u8* data() const { return data_.data(); }
  /// For each byte of data, 0xff if it has been written and else 0.
  u8* written() { return written_.data(); }

  /// Checks one lane's access, and returns where it takes place.
  u8* locate(Access access, u32 address, u32 bytes, u64 instruction);

  void set_garbage(Garbage garbage) { garbage_ = garbage; }
  /// The first read of unwritten bytes by each instruction that made one.
  const std::vector<Read>& unwritten_reads() const { return unwritten_reads_; }

 private:
  u8 garbage_for(const Read& read);

  u32 size_ = 0;
  std::vector<u8> data_, written_;
  std::optional<Garbage> garbage_;
  std::vector<Read> unwritten_reads_;
};

}  // namespace interpreter
