#include "interpreter/machine/memory.hpp"

#include <algorithm>
#include <utility>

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

void GlobalMemory::add(const void* begin, u64 size, bool hidden) {
  sizes_.emplace(address_of(begin), size);
  if (hidden) hidden_sizes_.emplace(address_of(begin), size);
  joined_.clear();
}

bool GlobalMemory::remove(const void* begin) {
  const auto [first, end] = sizes_.equal_range(address_of(begin));
  if (first == end) return false;
  if (hidden_sizes_.erase(address_of(begin)) != 0) doubts.clear(first->first, first->second);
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

bool GlobalMemory::is_hidden(u64 address) const {
  const auto after = hidden_sizes_.upper_bound(address);
  return after != hidden_sizes_.begin() &&
         address - std::prev(after)->first < std::prev(after)->second;
}

void GlobalMemory::settle(Access access, u64 address, u64 bytes, std::optional<int> garbage) {
  doubts.for_each(
      address, bytes, [&](u64 at, const Doubts::Values& values, const Doubts::Cause& cause) {
        if ((journal_ && !journal_->settled.insert(at).second) || access == Access::kWrite) return;
        if (!garbage) throw UnwrittenRead();
        if (journal_ && !journal_->doubt) journal_->doubt = cause;
        will_change(pointer_to(at), 1);
        *pointer_to(at) = values[*garbage];
      });
  if (!journal_) doubts.clear(address, bytes);
}

void GlobalMemory::record(u8* place, int bytes) {
  for (int i = 0; i < bytes; ++i) journal_->changes.emplace_back(place + i, place[i]);
}

GlobalMemory::Journal GlobalMemory::undo() {
  Journal journal = *std::exchange(journal_, std::nullopt);
  std::vector<Byte>& changes = journal.changes;
  std::ranges::stable_sort(changes, {}, &Byte::first);
  changes.erase(std::ranges::unique(changes, {}, &Byte::first).begin(), changes.end());
  std::erase_if(changes, [](const Byte& byte) { return *byte.first == byte.second; });
  for (auto& [place, value] : changes) std::swap(*place, value);
  return journal;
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
  return garbage_->only_at.value_or(read.instruction) == read.instruction ? kGarbage[garbage_->kind]
                                                                          : 0;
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
