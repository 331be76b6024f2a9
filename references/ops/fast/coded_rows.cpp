#include "references/ops/fast/coded_rows.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "references/ops/fast/coded_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace qc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::ScalableTag<std::uint64_t> kWords;
constexpr Index kLanes = hn::MaxLanes(kDoubles);

/// Unsigned integers of kBits bits.
template <int kBits>
struct IntegerLevels {
  /// The levels in a word of 64 bits.
  static constexpr Index kStep = 64 / kBits;

  static double at(const std::byte* levels, Index col) {
    return std::to_integer<int>(levels[col * kBits / 8]) >> (col * kBits % 8) & ((1 << kBits) - 1);
  }

  /// A code in the last bits of 2^52 adds itself to that number, so it needs no conversion.
  static HWY_INLINE void write(const std::byte* levels, Index steps, double scale, double zero,
                               double* weights) {
    const auto exponent = hn::BitCast(kWords, hn::Set(kDoubles, 0x1p52));
    const auto mask = hn::Set(kWords, (1U << kBits) - 1);
    const auto shifts = hn::ShiftLeft<kBits == 4 ? 2 : 3>(hn::Iota(kWords, 0));
    const auto offset = hn::Set(kDoubles, 0x1p52 + zero);
    const auto factor = hn::Set(kDoubles, scale);
#pragma GCC unroll 2
    for (Index step = 0; step < steps; ++step, levels += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, levels, sizeof word);
#pragma GCC unroll 16
      for (Index first = 0; first < kStep; first += kLanes, weights += kLanes) {
        const auto codes =
            hn::Shr(hn::Set(kWords, word), hn::Add(shifts, hn::Set(kWords, first * kBits)));
        const auto raised = hn::BitCast(kDoubles, hn::OrAnd(exponent, codes, mask));
        hn::StoreU(hn::Mul(hn::Sub(raised, offset), factor), kDoubles, weights);
      }
    }
  }
  static const std::byte* from(const std::byte* levels, Index col) {
    return levels + col * kBits / 8;
  }
};

struct FloatLevels {
  static constexpr Index kStep = kLanes;

  static double at(const std::byte* levels, Index col) {
    return reinterpret_cast<const float*>(levels)[col];
  }

  static HWY_INLINE void write(const std::byte* levels, Index steps, double scale, double zero,
                               double* weights) {
    constexpr hn::Rebind<float, decltype(kDoubles)> kFloats;
    const auto offset = hn::Set(kDoubles, zero);
    const auto factor = hn::Set(kDoubles, scale);
    for (Index col = 0; col < steps * kStep; col += kStep) {
      const auto level =
          hn::PromoteTo(kDoubles, hn::LoadU(kFloats, reinterpret_cast<const float*>(levels) + col));
      hn::StoreU(hn::Mul(hn::Sub(level, offset), factor), kDoubles, weights + col);
    }
  }
  static const std::byte* from(const std::byte* levels, Index col) {
    return levels + col * sizeof(float);
  }
};

template <class Levels>
HWY_INLINE void dequantize_as(const CodedBlock& block, StridedRows<double> weights) {
  const auto [rows, group_size, cols, ahead] = block;
  for (const CodedRow& row : rows) {
    const std::byte* const end = Levels::from(row.levels, cols.end());
    for (const std::byte* line = Levels::from(row.levels, cols.first); line < end;
         line += kLineBytes)
      __builtin_prefetch(line + ahead, 0, 2);
  }
  for (Index group = cols.first / group_size; group * group_size < cols.end(); ++group) {
    const Index first = std::max(cols.first, group * group_size);
    const Index end = std::min(cols.end(), (group + 1) * group_size);
    // Whole steps lie between a head and a tail, which are usually empty.
    const Index head_end = std::min(end, ceil_div(first, Levels::kStep) * Levels::kStep);
    const Index steps = (end - head_end) / Levels::kStep;
    const Index tail = head_end + steps * Levels::kStep;
    for (Index index = 0; const CodedRow& row : rows) {
      const double scale = row.scales[group];
      const double zero = row.zero_points[group];
      double* target = weights.row(index++);
      for (Index col = first; col < head_end; ++col)
        target[col - cols.first] = scale * (Levels::at(row.levels, col) - zero);
      Levels::write(Levels::from(row.levels, head_end), steps, scale, zero,
                    target + (head_end - cols.first));
      for (Index col = tail; col < end; ++col)
        target[col - cols.first] = scale * (Levels::at(row.levels, col) - zero);
    }
  }
}

void dequantize_rows(const CodedBlock& block, const StridedRows<double>& weights) {
  using enum CodedRow::Levels;
  const auto [rows, group_size, cols, ahead] = block;
  if (std::ranges::count(rows, rows.front().type, &CodedRow::type) != std::ssize(rows)) {
    for (Index row = 0; row < std::ssize(rows); ++row)
      dequantize_rows({rows.subspan(row, 1), group_size, cols, ahead},
                      weights.part({row, 1}, {0, cols.count}));
    return;
  }
  switch (rows.front().type) {
    case kNibbles: return dequantize_as<IntegerLevels<4>>(block, weights);
    case kBytes: return dequantize_as<IntegerLevels<8>>(block, weights);
    case kFloats: return dequantize_as<FloatLevels>(block, weights);
  }
}

}  // namespace
}  // namespace qc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qc {

HWY_EXPORT(dequantize_rows);

void dequantize(const CodedBlock& block, const StridedRows<double>& weights) {
  HWY_DYNAMIC_DISPATCH(dequantize_rows)(block, weights);
}

}  // namespace qc
#endif
