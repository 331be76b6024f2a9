#include "interpreter/machine/memory.hpp"

#include <algorithm>

namespace interpreter {
namespace {

/// An address further than this from an allocation was probably not meant for it.
constexpr u64 kNear = 1 << 20;
constexpr u32 kWidestAccess = 16;

std::string count_of_bytes(u64 bytes) {
  return std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
}

}  // namespace

std::string describe(Access access, u64 address, u64 bytes) {
  const char* what = access == Access::kRead    ? "a read of "
                     : access == Access::kWrite ? "a write of "
                                                : "an atomic update of ";
  return what + count_of_bytes(bytes) + " at " + hex(address);
}

void GlobalMemory::add(const void* begin, u64 size) {
  sizes_.emplace(address_of(begin), size);
  joined_.clear();
}

bool GlobalMemory::remove(const void* begin) {
  const auto [first, end] = sizes_.equal_range(address_of(begin));
  if (first == end) return false;
  sizes_.erase(std::prev(end));
  joined_.clear();
  return true;
}

Range GlobalMemory::nearest(u64 address) {
  if (joined_.empty()) {
    joined_.emplace_back();
    for (const auto& [begin, size] : sizes_) {
      Range& last = joined_.back();
      if (begin < last.begin + last.size) {
        last.size = std::max(last.size, begin + size - last.begin);
      } else {
        joined_.push_back({begin, size});
      }
    }
  }
  return *std::prev(std::ranges::upper_bound(joined_, address, {}, &Range::begin));
}

Range GlobalMemory::check(Access access, u64 address, u64 bytes) {
  const Range below = nearest(address);
  if (below.holds(address, bytes)) return below;
  if (address - kOtherServices < kNear)
    unsupported("a kernel's use of the runtime's services, as by malloc or a grid's barrier");

  std::string message = describe(access, address, bytes) + " is outside every allocation";
  const auto above = sizes_.upper_bound(address);
  const u64 past = below.size > 0 ? address + bytes - (below.begin + below.size) : kNear;
  const u64 before = above != sizes_.end() ? above->first - address : kNear;
  if (past < kNear && past <= before) {
    message += ": it ends " + count_of_bytes(past) + " past one of " + count_of_bytes(below.size);
  } else if (before < kNear) {
    message +=
        ": it starts " + count_of_bytes(before) + " before one of " + count_of_bytes(above->second);
  }
  fault(message);
}

void GlobalMemory::record(u8* place, int bytes) {
  for (int i = 0; i < bytes; ++i) journal_->emplace_back(place + i, place[i]);
}

GlobalMemory::Bytes GlobalMemory::undo() {
  Bytes changed;
  std::ranges::stable_sort(*journal_, {}, &Bytes::value_type::first);
  const u8* last = nullptr;
  for (const auto& [place, original] : *journal_) {
    if (place != last && *place != original) {
      changed.emplace_back(place, *place);
      *place = original;
    }
    last = place;
  }
  journal_.reset();
  return changed;
}

void Lds::reset(u32 bytes) {
  size_ = bytes;
  // A read beyond the end takes place in these last bytes.
  data_.resize(bytes + kWidestAccess);
  written_.assign(data_.size(), 0);
  garbage_.reset();
  unwritten_reads_.clear();
}

u8 Lds::garbage_for(const Read& read) {
  if (!garbage_) throw UnwrittenRead();
  if (std::ranges::count(unwritten_reads_, read.instruction, &Read::instruction) == 0)
    unwritten_reads_.push_back(read);
  return garbage_->only_at.value_or(read.instruction) == read.instruction ? garbage_->byte : 0;
}

u8* Lds::locate(Access access, u32 address, u32 bytes, u64 instruction) {
  if (access != Access::kRead && !Range{0, size_}.holds(address, bytes))
    fault(describe(access, address, bytes) + " is outside the workgroup's " +
          count_of_bytes(size_) + " of LDS");
  const u32 start = std::min(address, size_);
  for (u32 at = start; at < start + bytes; ++at) {
    if (access != Access::kWrite && written_[at] == 0)
      data_[at] = garbage_for({instruction, address, bytes});
    if (access == Access::kWrite) written_[at] = 0xff;
  }
  if (access == Access::kAtomic) std::memset(&written_[start], 0xff, bytes);
  return &data_[start];
}

}  // namespace interpreter
