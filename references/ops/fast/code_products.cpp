// The vectors run across the panel's rows, so that each lane has one scale and one zero point for a
// whole group. A lane holds the codes of two neighbouring columns, which meet two digits at once.

#include "references/ops/fast/code_products.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "references/ops/fast/code_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace qc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::int32_t> kPairs;
constexpr hn::ScalableTag<double> kDoubles;
using Pairs = hn::Vec<decltype(kPairs)>;
constexpr Index kLanes = hn::MaxLanes(kPairs);
/// The vectors of outputs that are summed at once.
constexpr Index kVectors = 2;
/// The rows of digits that meet them. Their sums fill three quarters of 16 registers.
constexpr int kDigitRows = 6;
constexpr Index kOutputs = kVectors * kLanes;
static_assert(kPanelRows % kOutputs == 0);
static_assert(255 * (kStretchCols << 15) < Index{1} << 31, "a stretch's sum must fit in a lane");

/// For each pair of columns of a stretch, the codes of kOutputs rows.
using CodeTile = std::int32_t[kStretchCols / 2][kOutputs];

/// Sums of the products of 16-bit pairs.
class PairSums {
 public:
  HWY_INLINE void add(Pairs left, Pairs right) {
#if HWY_TARGET == HWY_SCALAR
    first_[0] += static_cast<std::int16_t>(left.raw) * static_cast<std::int16_t>(right.raw) +
                 (left.raw >> 16) * (right.raw >> 16);
#elif HWY_TARGET == HWY_AVX3_DL
    // Highway 1.0.3 takes two instructions for this, and does not enable its intrinsic.
    asm("vpdpwssd %2, %1, %0" : "+v"(first_) : "v"(left.raw), "v"(right.raw));
#else
    constexpr hn::ScalableTag<std::int16_t> kHalves;
    auto second = as<Pairs>(second_);
    first_ = as<Lanes>(hn::ReorderWidenMulAccumulate(kPairs, hn::BitCast(kHalves, left),
                                                     hn::BitCast(kHalves, right), as<Pairs>(first_),
                                                     second));
    second_ = as<Lanes>(second);
#endif
  }
  HWY_INLINE Pairs total() const {
    return hn::RearrangeToOddPlusEven(as<Pairs>(first_), as<Pairs>(second_));
  }

 private:
  /// Held as Highway's type, each sum would be copied by GCC in every turn of the loop.
  using Lanes [[gnu::vector_size(sizeof(Pairs))]] = std::int32_t;
  template <class To, class From>
  static HWY_INLINE To as(From vector) {
    return __builtin_bit_cast(To, vector);
  }

  Lanes first_{};
  Lanes second_{};
};

/// Each round moves one bit of a word's place from its lane to its vector.
template <Index kCount, Index kRounds = kCount, class Tag>
HWY_INLINE void transpose(Tag tag, hn::Vec<Tag>* words) {
  if constexpr (kRounds > 1) {
    hn::Vec<Tag> moved[kCount];
#pragma GCC unroll 16
    for (Index i = 0; i < kCount / 2; ++i) {
      moved[i] = ConcatEven(tag, words[2 * i + 1], words[2 * i]);
      moved[kCount / 2 + i] = ConcatOdd(tag, words[2 * i + 1], words[2 * i]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kCount; ++i) words[i] = moved[i];
    transpose<kCount, kRounds / 2>(tag, words);
  }
}

/// Rows past the last of the block are copies of it.
template <int kBits>
HWY_INLINE void unpack(const CodedBlock& block, Index first_row, CodeTile& tile) {
  constexpr int kCode = (1 << kBits) - 1;
  constexpr int kPairsInWord = 16 / kBits;
  const Index words = block.cols.count / 2 / kPairsInWord;
  HWY_ALIGN std::int32_t packed[kOutputs][kStretchCols / 2 / kPairsInWord];
  for (Index output = 0; output < kOutputs; ++output) {
    const CodedRow& row = block.rows[std::min(first_row + output, std::ssize(block.rows) - 1)];
    const std::byte* codes = row.levels + block.cols.first * kBits / 8;
    // The usual size is a constant, which takes no call.
    if (block.cols.count == kStretchCols) {
      for (Index i = 0; i < std::ssize(packed[0]); i += kLanes) {
        Pairs some;
        std::memcpy(&some.raw, codes + 4 * i, sizeof some);
        hn::Store(some, kPairs, &packed[output][i]);
      }
    } else {
      std::memcpy(packed[output], codes, words * sizeof(std::int32_t));
    }
  }
  for (Index output = 0; output < kOutputs; output += kLanes) {
    for (Index first = 0; first < words; first += kLanes) {
      Pairs square[kLanes];
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes; ++i) square[i] = hn::Load(kPairs, &packed[output + i][first]);
      transpose<kLanes>(kPairs, square);
      std::int32_t* target = &tile[first * kPairsInWord][output];
#pragma GCC unroll 16
      for (Pairs word : square) {
#pragma GCC unroll 4
        for (int pair = 0; pair < kPairsInWord; ++pair, target += kOutputs) {
          const Pairs high = hn::And(hn::ShiftLeft<16 - kBits>(word), hn::Set(kPairs, kCode << 16));
          hn::Store(hn::OrAnd(high, word, hn::Set(kPairs, kCode)), kPairs, target);
          word = hn::ShiftRight<2 * kBits>(word);
        }
      }
    }
  }
}

/// Fetches the next panel's codes two lines at a time, so that no multiplication waits for them.
class Lookahead {
 public:
  Lookahead(const CodedBlock& block, Index bits)
      : row_(block.rows.data()),
        end_(row_ + (block.ahead == 0 ? 0 : block.rows.size())),
        first_(block.ahead + block.cols.first * bits / 8),
        bytes_(block.cols.count * bits / 8) {}

  HWY_INLINE void fetch() {
    if (row_ == end_) return;
    __builtin_prefetch(row_->levels + first_ + done_, 0, 2);
    __builtin_prefetch(row_->levels + first_ + done_ + kLineBytes, 0, 2);
    done_ += 2 * kLineBytes;
    if (done_ < bytes_) return;
    done_ = 0;
    ++row_;
  }

 private:
  const CodedRow* row_;
  const CodedRow* end_;
  Index first_;
  Index bytes_;
  Index done_ = 0;
};

/// The scales and zero points of kOutputs rows in one group, and the sums of those rows.
struct Outputs {
  const double* scales;
  const double* zero_points;
  StridedRows<double> sums;
};

/// Σ digit · scale · (code − zero point), from Σ digit · code. Only the last step rounds.
HWY_INLINE void add_scaled(const DigitRow& row, const PairSums* products, const Outputs& outputs) {
  constexpr hn::Rebind<std::int32_t, decltype(kDoubles)> kWhole;
  HWY_ALIGN std::int32_t totals[kOutputs];
#pragma GCC unroll 4
  for (Index i = 0; i < kVectors; ++i) hn::Store(products[i].total(), kPairs, totals + i * kLanes);
  const auto unit = hn::Set(kDoubles, row.unit);
  const auto sum_of_digits = hn::Set(kDoubles, row.sum_of_digits);
  double* sums = outputs.sums.row(row.row);
#pragma GCC unroll 8
  for (Index i = 0; i < kOutputs; i += hn::Lanes(kDoubles)) {
    const auto total = hn::NegMulAdd(sum_of_digits, hn::Load(kDoubles, outputs.zero_points + i),
                                     hn::PromoteTo(kDoubles, hn::Load(kWhole, totals + i)));
    hn::Store(hn::MulAdd(hn::Mul(total, unit), hn::Load(kDoubles, outputs.scales + i),
                         hn::Load(kDoubles, sums + i)),
              kDoubles, sums + i);
  }
}

template <int kRows>
HWY_INLINE void add_rows(const DigitRow* rows, Range cols, const CodeTile& tile,
                         const Outputs& outputs, Lookahead& lookahead) {
  PairSums products[kRows][kVectors] = {};
  const std::int32_t* codes = tile[cols.first / 2];
  for (Index step = 0; step < cols.count; step += kCodeStep) {
    lookahead.fetch();
#pragma GCC unroll 1
    for (Index col = step; col < step + kCodeStep; col += 2, codes += kOutputs) {
      const Pairs some[kVectors] = {hn::Load(kPairs, codes), hn::Load(kPairs, codes + kLanes)};
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        std::int32_t two = 0;
        std::memcpy(&two, rows[row].digits + col, sizeof two);
#pragma GCC unroll 2
        for (Index i = 0; i < kVectors; ++i) products[row][i].add(some[i], hn::Set(kPairs, two));
      }
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) add_scaled(rows[row], products[row], outputs);
}

/// In blocks of up to kRows. None is left with so few that their sums would wait for each other.
template <int kRows>
HWY_INLINE void add_run(std::span<const DigitRow> rows, Range cols, const CodeTile& tile,
                        const Outputs& outputs, Lookahead& lookahead) {
  constexpr std::size_t kLeastLeft = kRows > 4 ? 4 : 0;
  for (; rows.size() == kRows || rows.size() >= kRows + kLeastLeft; rows = rows.subspan(kRows))
    add_rows<kRows>(rows.data(), cols, tile, outputs, lookahead);
  if constexpr (kRows > 1) add_run<kRows - 1>(rows, cols, tile, outputs, lookahead);
}

void add_products(const InputDigits& x, std::span<const Stretch> stretches, const Panel& panel,
                  const PanelSums& sums) {
  const CodedBlock whole = panel.coded({0, stretches.back().cols.end()});
  const bool nibbles = whole.rows.front().type == CodedRow::Levels::kNibbles;
  Lookahead lookahead(whole, nibbles ? 4 : 8);
  HWY_ALIGN CodeTile tile;
  for (Index number = 0; const auto& [cols, slice] : stretches) {
    for (Index first = 0; first < std::ssize(whole.rows); first += kOutputs) {
      if (nibbles) {
        unpack<4>(panel.coded(cols), first, tile);
      } else {
        unpack<8>(panel.coded(cols), first, tile);
      }
      for (const DigitRun& run : x.runs_in(number)) {
        add_run<kDigitRows>(run.rows, run.cols, tile,
                            {panel.scales(run.group) + first, panel.zero_points(run.group) + first,
                             sums.of(slice, {first, kOutputs})},
                            lookahead);
      }
    }
    ++number;
  }
}

}  // namespace
}  // namespace qc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qc {

HWY_EXPORT(add_products);

void add_code_products(const InputDigits& x, std::span<const Stretch> stretches, const Panel& panel,
                       const PanelSums& sums) {
  HWY_DYNAMIC_DISPATCH(add_products)(x, stretches, panel, sums);
}

}  // namespace qc
#endif
