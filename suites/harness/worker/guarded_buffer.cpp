#include "suites/harness/worker/guarded_buffer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

#include "suites/harness/check/failure.hpp"
#include "suites/harness/worker/arena.hpp"

namespace qc {
namespace {

/// As hipMalloc aligns.
constexpr Index kAlignment = 256;
/// A kernel that overruns by a tile of rows still lands in the guard, up to the larger limit.
constexpr Index kGuardRows = 16;
constexpr Index kLeastGuardBytes = 1024;
constexpr Index kMostGuardBytes = 1 << 20;

/// A tensor that ends at a page still begins where the widest vector load needs it to.
constexpr Index kVectorAlignment = 64;

Index aligned(Index bytes, Index alignment = kAlignment) {
  return ceil_div(bytes, alignment) * alignment;
}

/// For floats, a NaN, so that a stray read spoils the result. It is a signalling one where there
/// are such: arithmetic quiets it, which tells "added to" from "never written".
std::uint64_t poison_of(DType dtype) {
  switch (dtype) {
    case DType::kF64: return 0xFFF5A5A5A5A5A5A5;
    case DType::kF32: return 0xFFA5A5A5;
    case DType::kF16: return 0xFDA5;
    case DType::kBF16: return 0xFFA5;
    case DType::kF8E4M3Fnuz: return 0x80;
    default: return is_float(dtype) ? 0xFF : 0xA5A5A5A5A5A5A5A5;
  }
}

/// The first byte of `wanted` that `found` does not have in the same place.
std::optional<Index> first_difference(const std::byte* found, std::span<const std::byte> wanted) {
  if (wanted.empty() || std::memcmp(found, wanted.data(), wanted.size()) == 0) return std::nullopt;
  return std::mismatch(wanted.begin(), wanted.end(), found).first - wanted.begin();
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::string name, StridedLayout layout, std::optional<Tensor> contents,
                             Index offset, Surround surround)
    : name_(std::move(name)), layout_(std::move(layout)), contents_(std::move(contents)) {
  const Index row_bytes = layout_.shape.empty() ? 0 : layout_.shape.back() * size_of(layout_.dtype);
  guard_bytes_ = aligned(std::clamp(kGuardRows * row_bytes, kLeastGuardBytes, kMostGuardBytes));
  const Index span = layout_.span_bytes();
  const Index page = ::sysconf(_SC_PAGESIZE);
  switch (surround) {
    case Surround::kGuards: storage_ = {offset, aligned(span) + 2 * guard_bytes_}; break;
    case Surround::kPageAfter:
      storage_.count = guard_bytes_ + aligned(span, kVectorAlignment);
      fence_ = aligned(offset + storage_.count, page);
      storage_.first = *fence_ - storage_.count;
      break;
    case Surround::kPageBefore:
      fence_ = aligned(offset, page);
      storage_ = {*fence_ + page, aligned(span) + std::exchange(guard_bytes_, 0)};
      break;
    case Surround::kNothing:
      guard_bytes_ = 0;
      storage_ = {offset, std::max(span, size_of(layout_.dtype))};
  }
  end_ = aligned(std::max(storage_.end(), fence_ ? *fence_ + page : 0));
  part_bytes_ = storage_.count;
  if (layout_.shape.empty() || layout_.shape[0] < 2) return;
  const Index stride = layout_.strides[0] * size_of(layout_.dtype);
  const Index row_with_guards = storage_.count - (layout_.shape[0] - 1) * stride;
  if (stride <= row_with_guards) return;
  parts_ = layout_.shape[0];
  part_bytes_ = row_with_guards;
  part_stride_ = stride;
}

Json GuardedBuffer::describe() const {
  return Json{
      {"dtype", name_of(layout_.dtype)},
      {"shape", layout_.shape},
      {"strides", layout_.strides},
      {"offset", storage_.first + guard_bytes_},
      {"storage_offset", storage_.first},
      {"storage_bytes", storage_.count},
      {"output", is_output()},
      {"fence", fence_ ? Json(*fence_) : Json()},
  };
}

void GuardedBuffer::write(std::span<std::byte> arena) const {
  const auto storage = arena.subspan(storage_.first, storage_.count);
  if (is_contiguous_input()) {
    fill_with_poison(storage.first(guard_bytes_));
    fill_with_poison(storage.subspan(guard_bytes_ + layout_.span_bytes()));
    auto target = storage.begin() + guard_bytes_;
    for (const auto piece : contents_->pieces()) target = std::ranges::copy(piece, target).out;
    return;
  }
  // What an earlier call left between the rows must not decide how a stray read turns out.
  if (parts_ > 1) discard_pages(storage);
  for (Index part = 0; part < parts_; ++part)
    fill_with_poison(storage.subspan(part * part_stride_, part_bytes_));
  if (contents_) layout_.scatter(*contents_, storage.subspan(guard_bytes_));
  if (cleared_) {
    layout_.scatter(
        {layout_.dtype, layout_.shape, std::vector<std::byte>(element_count(layout_.shape))},
        storage.subspan(guard_bytes_));
  }
}

void GuardedBuffer::check_untouched(std::span<const std::byte> arena,
                                    const std::string& operation) const {
  const auto storage = arena.subspan(storage_.first, storage_.count);
  if (is_contiguous_input()) return check_contiguous_input(storage, operation);
  const Tensor elements = layout_.gather(storage.subspan(guard_bytes_));
  if (const std::optional<Index> stray = first_stray_byte(storage, elements))
    throw_stray_write(*stray - guard_bytes_, operation);
  if (!contents_) return;
  if (const std::optional<Index> byte = first_difference(elements.data(), contents_->bytes())) {
    const Index width = size_of(layout_.dtype);
    const Index start = *byte / width * width;
    throw_changed(start / width, contents_->data() + start, elements.data() + start, operation);
  }
}

Tensor GuardedBuffer::read(std::span<const std::byte> arena, const std::string& operation) const {
  Tensor elements = layout_.gather(arena.subspan(storage_.first + guard_bytes_));
  const Index width = size_of(layout_.dtype);
  // Any byte can be a right answer in a one-byte integer.
  if (cleared_ || (width == 1 && !is_float(layout_.dtype))) return elements;

  const std::uint64_t poison = poison_of(layout_.dtype);
  const Index count = elements.size();
  Index unwritten = 0;
  Index first = 0;
  for (Index position = count; position-- > 0;) {
    if (std::memcmp(elements.data() + position * width, &poison, width) != 0) continue;
    ++unwritten;
    first = position;
  }
  if (unwritten == 0) return elements;
  throw Failure(FailureKind::kUnwrittenOutput, operation,
                fmt::format("left {} of {} elements of {} unwritten, the first at {}", unwritten,
                            count, name_, coordinates_of(first, layout_.shape)));
}

bool GuardedBuffer::is_contiguous_input() const {
  return contents_ && layout_.strides == row_major_strides(layout_.shape);
}

void GuardedBuffer::check_contiguous_input(std::span<const std::byte> storage,
                                           const std::string& operation) const {
  const std::byte* elements = storage.data() + guard_bytes_;
  const Index span = layout_.span_bytes();
  for (const Range guard :
       {Range{-guard_bytes_, guard_bytes_}, Range{span, storage_.count - guard_bytes_ - span}}) {
    std::vector<std::byte> poison(guard.count);
    fill_with_poison(poison);
    if (const std::optional<Index> byte = first_difference(elements + guard.first, poison))
      throw_stray_write(guard.first + *byte, operation);
  }
  const Index width = size_of(layout_.dtype);
  for (Index first = 0; const auto piece : contents_->pieces()) {
    if (const std::optional<Index> byte = first_difference(elements + first, piece)) {
      const Index start = *byte / width * width;
      throw_changed((first + start) / width, &piece[start], elements + first + start, operation);
    }
    first += std::ssize(piece);
  }
}

void GuardedBuffer::throw_stray_write(Index byte, const std::string& operation) const {
  const Index width = size_of(layout_.dtype);
  const Index past_end = byte - layout_.span_bytes();
  const std::string where =
      byte < 0        ? fmt::format("{} elements before its start", ceil_div(-byte, width))
      : past_end >= 0 ? fmt::format("{} elements past its end", past_end / width + 1)
                      : fmt::format("between its rows, at offset {}", byte / width);
  throw Failure(
      FailureKind::kOutOfBoundsWrite, operation,
      fmt::format("wrote outside {} ({} {}, strides {}): first {}", name_, name_of(layout_.dtype),
                  to_string(layout_.shape), to_string(layout_.strides), where));
}

void GuardedBuffer::throw_changed(Index position, const std::byte* was, const std::byte* is,
                                  const std::string& operation) const {
  throw Failure(FailureKind::kInputChanged, operation,
                fmt::format("changed its input {}: {} was {}, and is {}", name_,
                            coordinates_of(position, layout_.shape),
                            load_element(layout_.dtype, was), load_element(layout_.dtype, is)));
}

void GuardedBuffer::fill_with_poison(std::span<std::byte> memory) const {
  if (memory.empty()) return;
  // Bytes that are read may hold scales. All ones is a NaN as float16, E4M3 and E8M0 alike, so a
  // stray read shows even if it is multiplied by zero.
  const std::uint64_t poison =
      contents_ && layout_.dtype == DType::kU8 ? 0xFF : poison_of(layout_.dtype);
  std::size_t filled = size_of(layout_.dtype);
  std::memcpy(memory.data(), &poison, filled);
  for (; filled < memory.size(); filled *= 2) {
    std::memcpy(&memory[filled], memory.data(), std::min(filled, memory.size() - filled));
  }
}

std::optional<Index> GuardedBuffer::first_stray_byte(std::span<const std::byte> storage,
                                                     const Tensor& elements) const {
  std::vector<std::byte> expected(parts_ * part_bytes_);
  fill_with_poison(expected);
  StridedLayout side_by_side = layout_;
  if (parts_ > 1) side_by_side.strides[0] = part_bytes_ / size_of(layout_.dtype);
  side_by_side.scatter(elements, std::span(expected).subspan(guard_bytes_));

  for (Index part = 0; part < parts_; ++part) {
    const auto wanted = std::span(expected).subspan(part * part_bytes_, part_bytes_);
    if (const std::optional<Index> byte = first_difference(&storage[part * part_stride_], wanted))
      return part * part_stride_ + *byte;
  }
  return std::nullopt;
}

bool holds_poison(const Tensor& tensor) {
  // Every such type has these: the six bits after the one that makes a NaN quiet.
  const auto payload = [](DType dtype, std::uint64_t bits) {
    return bits >> (minifloat_of(dtype).mantissa_bits - 7) & 0x3F;
  };
  const DType dtype = tensor.dtype();
  if (dtype != DType::kF32 && dtype != DType::kF16 && dtype != DType::kBF16) return false;
  for (Index position = 0; position < tensor.size(); ++position) {
    if (!std::isnan(tensor.at(position))) continue;
    std::uint64_t bits = 0;
    std::memcpy(&bits, tensor.data() + position * size_of(dtype), size_of(dtype));
    for (const DType source : {DType::kF32, DType::kF16, DType::kBF16}) {
      if (payload(dtype, bits) == payload(source, poison_of(source))) return true;
    }
  }
  return false;
}

}  // namespace qc
