// Global memory and LDS, and the checks on every access to them.
#pragma once

#include <map>
#include <optional>
#include <unordered_set>
#include <vector>

#include "interpreter/machine/doubts.hpp"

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
  /// The host sees `hidden` memory only by copying it.
  void add(const void* begin, u64 size, bool hidden = false);
  /// Removes the latest range that was added at `begin`, and says whether there was one.
  bool remove(const void* begin);

  /// The allocation that starts nearest below `address`, or at it. It is empty if there is none.
  Range nearest(u64 address);
  /// The allocation that holds the access. Without one, the kernel faults.
  Range check(Access access, u64 address, u64 bytes);

  bool is_hidden(u64 address) const;

  /// To be called before a kernel's access while there are doubts. A doubtful byte that is read
  /// takes its value for that kind of garbage. With no kind, this throws UnwrittenRead.
  void settle(Access access, u64 address, u64 bytes, std::optional<int> garbage);

  /// To be called before memory changes.
  void will_change(u8* place, int bytes) {
    ++changes_;
    if (journal_) record(place, bytes);
  }
  bool keeps_journal() const { return journal_.has_value(); }
  /// Grows whenever memory may have changed.
  u64 changes() const { return changes_; }

  using Byte = std::pair<u8*, u8>;
  struct Journal {
    /// The bytes that came to differ, in the order of their addresses.
    std::vector<Byte> changes;
    /// The doubtful bytes that were read or written, and the cause of the first that was read.
    std::unordered_set<u64> settled;
    Doubts::Cause doubt;
  };
  void start_journal() { journal_.emplace(); }
  /// Puts memory back as it was at start_journal.
  Journal undo();

  Doubts doubts;

 private:
  void record(u8* place, int bytes);

  std::multimap<u64, u64> sizes_, hidden_sizes_;
  /// `sizes_` with overlapping ranges joined. It is empty when it is out of date.
  std::vector<Range> joined_;
  u64 changes_ = 0;
  /// Until undo, its `changes` have each byte's earlier values.
  std::optional<Journal> journal_;
};

/// Thrown by a read of unwritten LDS or of doubtful memory, before the instruction has any effect,
/// unless the workgroup has been given its garbage.
struct UnwrittenRead {};

/// A workgroup's shared memory, which knows the bytes that were written.
class Lds {
 public:
  /// What unwritten bytes hold: that kind of kGarbage, but zeros for instructions other than
  /// `only_at`, if it is set.
  struct Garbage {
    int kind = 0;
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
  /// The kind that doubtful global memory is to show.
  std::optional<int> garbage_elsewhere() const {
    return garbage_ ? std::optional(garbage_->only_at ? 0 : garbage_->kind) : std::nullopt;
  }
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
