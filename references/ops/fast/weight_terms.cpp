#include "references/ops/fast/weight_terms.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "references/ops/fast/weight_terms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace qc::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
constexpr hn::ScalableTag<Real> kTag;
template <class Real>
using Vector = hn::Vec<hn::ScalableTag<Real>>;

template <class Real>
HWY_INLINE Vector<Real> all(double value) {
  return hn::Set(kTag<Real>, static_cast<Real>(value));
}

template <class Real>
HWY_INLINE Vector<Real> load_as(const double* weights) {
  const auto low = hn::Load(kTag<double>, weights);
  if constexpr (std::is_same_v<Real, double>) {
    return low;
  } else if constexpr (constexpr hn::Rebind<Real, hn::ScalableTag<double>> kHalf;
                       hn::MaxLanes(kTag<Real>) == 1) {
    return hn::DemoteTo(kHalf, low);
  } else {
    const auto high = hn::Load(kTag<double>, weights + hn::Lanes(kHalf));
    return Combine(kTag<Real>, hn::DemoteTo(kHalf, high), hn::DemoteTo(kHalf, low));
  }
}

/// What a Rounding does to weights.
template <class Real>
class Rounded {
 public:
  explicit Rounded(const Rounding& rounding)
      : lowest_(all<Real>(power_of_two(rounding.min_exponent))),
        most_(all<Real>(power_of_two(-rounding.precision))),
        uniform_(all<Real>(power_of_two(-rounding.precision) * std::numbers::inv_sqrt3)),
        coarse_(all<Real>(coarse_multiple(rounding))) {}

  /// As Rounding::error_at.
  HWY_INLINE Vector<Real> worst(Vector<Real> weight) const {
    return hn::Mul(binade(weight), most_);
  }

  /// Equal weights round alike, so a row with few values does not average out to the variance of a
  /// uniform error. A weight therefore counts with its own error where that is greater.
  template <bool kTruncates>
  HWY_INLINE Vector<Real> variance(Vector<Real> weight) const {
    const auto power = binade(weight);
    const auto exact = kTruncates ? hn::Abs(weight) : weight;
    auto own = hn::Sub(exact, hn::NegMulAdd(power, coarse_, hn::MulAdd(power, coarse_, exact)));
    if constexpr (kTruncates)
      own = hn::Add(own, hn::IfThenElseZero(hn::Lt(own, all<Real>(0)), hn::Mul(power, most_)));
    const auto deviation = hn::Max(hn::Abs(own), hn::Mul(power, uniform_));
    return hn::Mul(deviation, deviation);
  }

 private:
  /// Near this multiple of its binade, numbers are a step apart, so adding it rounds a weight.
  /// It is 0 for float32, which is what a weight is rounded from.
  static double coarse_multiple(const Rounding& rounding) {
    if (rounding.precision + 1 >= std::numeric_limits<float>::digits) return 0;
    const int digits = std::numeric_limits<Real>::digits - (rounding.truncates ? 1 : 0);
    return 1.5 * power_of_two(digits - rounding.precision);
  }

  HWY_INLINE Vector<Real> binade(Vector<Real> weight) const {
    const auto exponent = hn::And(weight, all<Real>(std::numeric_limits<double>::infinity()));
    return hn::IfThenZeroElse(hn::Eq(weight, all<Real>(0)), hn::Max(exponent, lowest_));
  }

  Vector<Real> lowest_;
  Vector<Real> most_;
  Vector<Real> uniform_;
  Vector<Real> coarse_;
};

/// The term is fixed when compiling, which keeps branches out of the loops.
template <ErrorTerm kKind, bool kRounds, bool kTruncates, class Real>
class TermOf {
 public:
  explicit TermOf(const WeightTerm& term)
      : rounded_(kRounds ? *term.rounding : Rounding(DType::kF32)), share_(all<Real>(term.share)) {}

  /// For `count` weights, in whole vectors.
  HWY_INLINE void write(const double* weights, Index count, Real* terms) const {
#pragma GCC unroll 2
    for (Index col = 0; col < count; col += hn::Lanes(kTag<Real>)) {
      const auto weight = load_as<Real>(weights + col);
      auto result = kKind == ErrorTerm::kWorst ? hn::Abs(weight) : hn::Mul(weight, weight);
      if constexpr (!kRounds) {
        result = hn::Mul(result, share_);
      } else if constexpr (kKind == ErrorTerm::kWorst) {
        result = hn::MulAdd(result, share_, rounded_.worst(weight));
      } else {
        result = hn::MulAdd(result, share_, rounded_.template variance<kTruncates>(weight));
      }
      hn::Store(result, kTag<Real>, terms + col);
    }
  }

 private:
  Rounded<Real> rounded_;
  Vector<Real> share_;
};

/// A code in each lane of 32 bits, from codes of kBits bits.
template <int kBits, class Tag>
HWY_INLINE hn::Vec<Tag> codes_at(Tag tag, const std::uint8_t* levels) {
  if constexpr (kBits == 8) {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), levels));
  } else {
    constexpr hn::Repartition<std::uint64_t, Tag> kPairs;
    constexpr hn::Rebind<std::uint32_t, decltype(kPairs)> kHalf;
    const auto bytes = hn::PromoteTo(kPairs, codes_at<8>(kHalf, levels));
    return hn::And(hn::BitCast(tag, hn::Or(bytes, hn::ShiftLeft<28>(bytes))), hn::Set(tag, 15));
  }
}

/// Writes the entry of `table` for each of `count` codes of kBits bits.
template <int kBits, class Real>
HWY_INLINE void look_up(const Real* table, const std::uint8_t* levels, Index count, Real* terms) {
  constexpr Index kLanes = hn::MaxLanes(kTag<Real>);
  if constexpr (std::is_same_v<Real, float> && 2 * kLanes >= kTableSize) {
    constexpr hn::RebindToUnsigned<hn::ScalableTag<Real>> kCodes;
    const auto low = hn::Load(kTag<Real>, table);
    const auto high = hn::Load(kTag<Real>, table + kTableSize - kLanes);
#pragma GCC unroll 4
    for (Index col = 0; col < count; col += kLanes, levels += kLanes * kBits / 8) {
      const auto codes = codes_at<kBits>(kCodes, levels);
      const auto lanes = IndicesFromVec(kTag<Real>, hn::And(codes, hn::Set(kCodes, kLanes - 1)));
      auto found = TableLookupLanes(low, lanes);
      if constexpr (kLanes < kTableSize) {
        const auto is_high = hn::TestBit(codes, hn::Set(kCodes, kLanes));
        found = hn::IfThenElse(hn::RebindMask(kTag<Real>, is_high), TableLookupLanes(high, lanes),
                               found);
      }
      hn::Store(found, kTag<Real>, terms + col);
    }
  } else {
#pragma GCC unroll 4
    for (Index col = 0; col < count; ++col)
      terms[col] = table[levels[col * kBits / 8] >> (col * kBits % 8) & (kTableSize - 1)];
  }
}

template <int kBits, class Term, class Real>
HWY_INLINE void write_coded(const Term& term, const CodedBlock& block, StridedRows<Real> terms) {
  const auto [rows, group_size, cols, ahead] = block;
  for (Index group = cols.first / group_size; group * group_size < cols.end(); ++group) {
    const Index first = std::max(cols.first, group * group_size);
    const Index count = std::min(cols.end(), (group + 1) * group_size) - first;
    HWY_ALIGN Real tables[kTileRows][kTableSize];
    for (Index row = 0; row < kTileRows; ++row) {
      HWY_ALIGN double weights[kTableSize];
      const auto zero = all<double>(rows[row].zero_points[group]);
      const auto scale = all<double>(rows[row].scales[group]);
#pragma GCC unroll 16
      for (Index code = 0; code < kTableSize; code += hn::Lanes(kTag<double>)) {
        hn::Store(hn::Mul(hn::Sub(hn::Iota(kTag<double>, code), zero), scale), kTag<double>,
                  weights + code);
      }
      term.write(weights, kTableSize, tables[row]);
    }
    for (Index row = 0; row < kTileRows; ++row) {
      const auto* levels = reinterpret_cast<const std::uint8_t*>(rows[row].levels);
      look_up<kBits>(tables[row], levels + first * kBits / 8, count,
                     terms.row(row) + (first - cols.first));
    }
  }
}

template <ErrorTerm kKind, bool kRounds, bool kTruncates, class Real>
HWY_INLINE void write_as(const WeightTerm& wanted, const TileWeights& weights,
                         StridedRows<Real> terms) {
  const TermOf<kKind, kRounds, kTruncates, Real> term(wanted);
  if (const auto* block = std::get_if<CodedBlock>(&weights)) {
    if (block->rows.front().type == CodedRow::Levels::kNibbles)
      return write_coded<4>(term, *block, terms);
    return write_coded<8>(term, *block, terms);
  }
  const auto values = std::get<StridedRows<double>>(weights);
  for (Index row = 0; row < values.rows; ++row)
    term.write(values.row(row), padded(values.cols), terms.row(row));
}

template <class Real>
HWY_INLINE void write(const WeightTerm& term, const TileWeights& weights,
                      const StridedRows<Real>& terms) {
  using enum ErrorTerm;
  if (term.kind == kWorst) {
    if (!term.rounding) return write_as<kWorst, false, false>(term, weights, terms);
    return write_as<kWorst, true, false>(term, weights, terms);
  }
  if (!term.rounding) return write_as<kVariance, false, false>(term, weights, terms);
  if (term.rounding->truncates) return write_as<kVariance, true, true>(term, weights, terms);
  write_as<kVariance, true, false>(term, weights, terms);
}

template <class Real>
HWY_INLINE void count(StridedRows<Real> terms, std::span<Index> counts) {
  for (Index row = 0; row < terms.rows; ++row) {
    std::size_t found = 0;
    for (Index col = 0; col < terms.cols; col += hn::Lanes(kTag<Real>))
      found +=
          CountTrue(kTag<Real>, hn::Gt(hn::Load(kTag<Real>, terms.row(row) + col), all<Real>(0)));
    counts[row] += static_cast<Index>(found);
  }
}

void count_floats(const StridedRows<float>& terms, std::span<Index> counts) {
  count(terms, counts);
}

void count_doubles(const StridedRows<double>& terms, std::span<Index> counts) {
  count(terms, counts);
}

void write_floats(const WeightTerm& term, const TileWeights& weights,
                  const StridedRows<float>& terms) {
  write(term, weights, terms);
}

void write_doubles(const WeightTerm& term, const TileWeights& weights,
                   const StridedRows<double>& terms) {
  write(term, weights, terms);
}

}  // namespace
}  // namespace qc::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qc {

HWY_EXPORT(write_floats);
HWY_EXPORT(write_doubles);
HWY_EXPORT(count_floats);
HWY_EXPORT(count_doubles);

void count_nonzeros(const StridedRows<float>& terms, std::span<Index> counts) {
  HWY_DYNAMIC_DISPATCH(count_floats)(terms, counts);
}

void count_nonzeros(const StridedRows<double>& terms, std::span<Index> counts) {
  HWY_DYNAMIC_DISPATCH(count_doubles)(terms, counts);
}

void write_terms(const WeightTerm& term, const TileWeights& weights,
                 const StridedRows<float>& terms) {
  HWY_DYNAMIC_DISPATCH(write_floats)(term, weights, terms);
}

void write_terms(const WeightTerm& term, const TileWeights& weights,
                 const StridedRows<double>& terms) {
  HWY_DYNAMIC_DISPATCH(write_doubles)(term, weights, terms);
}

}  // namespace qc
#endif
