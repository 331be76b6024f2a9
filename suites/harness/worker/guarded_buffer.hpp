#pragma once

#include <optional>
#include <span>
#include <string>

#include "references/base/json.hpp"
#include "suites/harness/contract/call.hpp"

namespace qc {

/// One tensor of a call, in hostile memory. Everything that is not an input's element is poison:
/// guard bands, the gaps between rows, and an output before it is written. Where rows lie
/// further apart than their guards reach, each has its own, and the rest is neither touched nor
/// read.
class GuardedBuffer {
 public:
  /// An output has no `contents`. `offset` is from where on in the arena the buffer may lie.
  GuardedBuffer(std::string name, StridedLayout layout, std::optional<Tensor> contents,
                Index offset, Surround surround = Surround::kGuards);

  const std::string& name() const { return name_; }
  bool is_output() const { return !contents_; }
  /// The arena's next free offset.
  Index end() const { return end_; }

  /// Has an FP8 output start as zeros, so that it counts as written.
  void clear_if_fp8() { cleared_ = is_output() && is_fp8(layout_.dtype); }
  Json describe() const;
  void write(std::span<std::byte> arena) const;
  /// Throws Failure if anything but an output's elements has changed.
  void check_untouched(std::span<const std::byte> arena, const std::string& operation) const;
  /// An output's elements. Throws Failure if some were never written.
  Tensor read(std::span<const std::byte> arena, const std::string& operation) const;

 private:
  /// Such an input may be a whole layer's weights, so it is never copied, nor written twice.
  bool is_contiguous_input() const;
  void check_contiguous_input(std::span<const std::byte> storage,
                              const std::string& operation) const;
  /// `byte` counts from the first element.
  [[noreturn]] void throw_stray_write(Index byte, const std::string& operation) const;
  [[noreturn]] void throw_changed(Index position, const std::byte* was, const std::byte* is,
                                  const std::string& operation) const;
  void fill_with_poison(std::span<std::byte> memory) const;
  /// The first byte of the storage that is neither poison nor one of these elements.
  std::optional<Index> first_stray_byte(std::span<const std::byte> storage,
                                        const Tensor& elements) const;

  std::string name_;
  StridedLayout layout_;
  std::optional<Tensor> contents_;
  bool cleared_ = false;
  /// The bytes of the storage before the first element.
  Index guard_bytes_;
  Range storage_;
  /// The page that the worker is to unmap, if any.
  std::optional<Index> fence_;
  Index end_;
  /// The parts of the storage that are in use: all of it, or a row with its guards each.
  Index parts_ = 1;
  Index part_bytes_;
  Index part_stride_ = 0;
};

/// Whether an element is a NaN that came from poison, through any arithmetic and conversions that
/// keep a NaN's payload.
bool holds_poison(const Tensor& tensor);

}  // namespace qc
