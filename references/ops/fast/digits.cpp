#include "references/ops/fast/digits.hpp"

#include <algorithm>
#include <bit>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

constexpr int kPlaces = 3;
constexpr int kDigitBits = 16;
/// The bits below the binade of the largest input. That leaves the first digit room for a carry.
constexpr int kFractionBits = kPlaces * kDigitBits - 3;
/// Keeps every unit, and its reciprocal, a normal float64.
constexpr int kLeastExponent = -960;
constexpr int kInfiniteExponent = 1024;

/// Of the largest magnitude. A NaN counts as infinite.
int largest_exponent(const double* values, Index count) {
  std::uint64_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (Index i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<std::uint64_t>(values[i]) << 1);
  return static_cast<int>(largest >> 53) - 1023;
}

/// Writes `count` digits for each place, the lowest first, of the nearest multiples of 2^exponent.
void split(const double* values, Index count, int exponent, std::int16_t* digits) {
  // Adding 1.5 · 2^52 leaves an integer in the last bits. The halves make each digit signed.
  constexpr std::uint64_t kHalves = 0x8000'8000;
  const double factor = power_of_two(-exponent);
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint64_t>(values[i] * factor + (0x1.8p52 + kHalves));
#pragma GCC unroll 3
    for (int place = 0; place < kPlaces; ++place)
      digits[place * count + i] = static_cast<std::int16_t>((bits ^ kHalves) >> place * kDigitBits);
  }
}

/// Adds the rows of `values`, and says whether they are finite.
bool add_rows(const double* values, Index row, std::int16_t* digits, DigitRun& run) {
  const Index count = run.cols.count;
  const int largest = largest_exponent(values, count);
  if (largest == kInfiniteExponent) return false;
  const int exponent = std::max(largest, kLeastExponent) - kFractionBits;
  split(values, count, exponent, digits);
  for (int place = 0; place < kPlaces; ++place, digits += count) {
    std::int32_t sum = 0;
    std::int16_t any = 0;
#pragma omp simd reduction(+ : sum) reduction(| : any)
    for (Index i = 0; i < count; ++i) {
      sum += digits[i];
      any |= digits[i];
    }
    if (any != 0) {
      run.rows.push_back(
          {digits, row, power_of_two(exponent + place * kDigitBits), static_cast<double>(sum)});
    }
  }
  return true;
}

}  // namespace

InputDigits::InputDigits(const Batch& x, std::span<const Stretch> stretches, Grouping grouping)
    : grouping_(grouping),
      digits_(std::make_unique_for_overwrite<std::int16_t[]>(kPlaces * x.size() * x.front().cols)) {
  const Index rows = std::ssize(x);
  for (const auto& [cols, slice] : stretches) {
    std::vector<DigitRun>& runs = runs_.emplace_back();
    for (Index first = 0; first < cols.count; first = runs.back().cols.end()) {
      const Index col = grouping.first_col + cols.first + first;
      const Index count = std::min(grouping.size - col % grouping.size, cols.count - first);
      runs.push_back({{first, count}, col / grouping.size});
      runs.back().rows.reserve(kPlaces * rows);
    }
  }
  vectorized([&] {
    for (Index row = 0; row < rows; ++row) {
      for (Index number = 0; const auto& [cols, slice] : stretches) {
        for (DigitRun& run : runs_[number++]) {
          // A run's digits lie together, in the order in which they are multiplied.
          const Index first = cols.first + run.cols.first;
          std::int16_t* digits = &digits_[kPlaces * (first * rows + row * run.cols.count)];
          are_finite_ &= add_rows(x[row].value + first, row, digits, run);
        }
      }
    }
  });
}

}  // namespace qc
