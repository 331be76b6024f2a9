#include "suites/tools/audit/values/tally.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>

#include <fmt/format.h>

#include "references/ops/fast/instruction_set.hpp"

namespace qc::audit {
namespace {

/// A number type as unsigned words. Without their signs, words are in the order of their values.
template <class Word>
struct Coding {
  static constexpr Word kTopBit = Word{1} << (8 * sizeof(Word) - 1);

  /// The least magnitude that is not finite. 0: there is none.
  Word special = 0;
  /// That one is infinity. Any above it is NaN.
  bool has_infinity = true;
  Word sign = kTopBit;

  Word magnitude(Word word) const { return word & static_cast<Word>(~sign); }
  bool is_finite(Word magnitude) const { return special == 0 || magnitude < special; }
};

template <class Word>
Word word_at(const std::byte* words, Index position) {
  Word word = 0;
  std::memcpy(&word, words + position * sizeof word, sizeof word);
  return word;
}

template <class Word>
struct Extremes {
  Word least = std::numeric_limits<Word>::max();
  Word greatest = 0;
  Word greatest_with_sign = 0;
};

/// All that a healthy tensor costs. At -O2, only a loop of a constant length is vectorized.
template <class Word>
Extremes<Word> extremes_of(const std::byte* words, Index count, Coding<Word> coding) {
  constexpr Index kRun = 4096 / sizeof(Word);
  Extremes<Word> result;
  vectorized([&result, words, count, coding] {
    Extremes<Word> found;
    const auto take = [&](Word word) {
      found.least = std::min(found.least, coding.magnitude(word));
      found.greatest = std::max(found.greatest, coding.magnitude(word));
      found.greatest_with_sign = std::max(found.greatest_with_sign, word);
    };
    Index done = 0;
    for (; done + kRun <= count; done += kRun) {
#pragma GCC unroll 4
      for (Index i = 0; i < kRun; ++i) take(word_at<Word>(words, done + i));
    }
    for (; done < count; ++done) take(word_at<Word>(words, done));
    result = found;
  });
  return result;
}

void note(Occurrences& found, Index position) {
  if (found.count++ == 0) found.first = position;
}

template <class Word>
bool add_words(Tally& tally, DType dtype, std::span<const std::byte> bytes, Coding<Word> coding) {
  const Index count = std::ssize(bytes) / Index{sizeof(Word)};
  const Extremes<Word> extremes = extremes_of(bytes.data(), count, coding);
  const auto value_of = [&](Word magnitude) {
    if (!coding.is_finite(magnitude)) return std::numeric_limits<double>::infinity();
    return magnitude == 0 ? 0 : load_element(dtype, std::as_bytes(std::span(&magnitude, 1)).data());
  };
  tally.least = std::min(tally.least, value_of(extremes.least));
  tally.greatest = std::max(tally.greatest, value_of(extremes.greatest));
  tally.has_negatives |= coding.sign != 0 && extremes.greatest_with_sign > coding.sign;

  for (Index i = 0; !coding.is_finite(extremes.greatest) && i < count; ++i) {
    const Word word = word_at<Word>(bytes.data(), i);
    const Word magnitude = coding.magnitude(word);
    if (coding.is_finite(magnitude)) continue;
    const bool is_nan = magnitude > coding.special || !coding.has_infinity;
    note(is_nan              ? tally.nans
         : word == magnitude ? tally.infinities
                             : tally.minus_infinities,
         tally.count + i);
  }
  tally.count += count;
  return extremes.greatest == 0;
}

/// Its one NaN has the code that is minus zero in other types.
bool add_fnuz(Tally& tally, std::span<const std::byte> bytes) {
  constexpr int kNan = 0x80;
  const bool has_nans = std::memchr(bytes.data(), kNan, bytes.size()) != nullptr;
  for (Index i = 0; has_nans && i < std::ssize(bytes); ++i) {
    if (bytes[i] == std::byte{kNan}) note(tally.nans, tally.count + i);
  }
  if (has_nans) tally.greatest = std::numeric_limits<double>::infinity();
  return add_words<std::uint8_t>(tally, DType::kF8E4M3Fnuz, bytes, {}) && !has_nans;
}

/// Once two bytes differ, their extremes tell nothing more.
bool add_bytes(Tally& tally, std::span<const std::byte> bytes) {
  if (tally.count == 0 || tally.all_alike())
    return add_words<std::uint8_t>(tally, DType::kU8, bytes, {.sign = 0});
  tally.count += std::ssize(bytes);
  return bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

bool Tally::add(DType dtype, std::span<const std::byte> bytes) {
  using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;
  switch (dtype) {
    case DType::kF64: return add_words<uint64_t>(*this, dtype, bytes, {uint64_t{0x7FF} << 52});
    case DType::kF32: return add_words<uint32_t>(*this, dtype, bytes, {0x7F800000});
    case DType::kF16: return add_words<uint16_t>(*this, dtype, bytes, {0x7C00});
    case DType::kBF16: return add_words<uint16_t>(*this, dtype, bytes, {0x7F80});
    case DType::kF8E5M2: return add_words<uint8_t>(*this, dtype, bytes, {0x7C});
    case DType::kF8E4M3: return add_words<uint8_t>(*this, dtype, bytes, {0x7F, false});
    case DType::kF8E8M0: return add_words<uint8_t>(*this, dtype, bytes, {0xFF, false, 0});
    case DType::kF8E4M3Fnuz: return add_fnuz(*this, bytes);
    default: return add_bytes(*this, bytes);
  }
}

void ZeroRun::add(Index bytes, bool all_zero) {
  current = all_zero ? current + bytes : 0;
  longest = std::max(longest, current);
}

bool TalliedTensor::any(const Test& test) const {
  return std::ranges::any_of(tallies, test);
}

std::string TalliedTensor::in_experts(const Test& test) const {
  constexpr std::size_t kShown = 8;
  if (!stacked) return "";
  std::vector<Index> experts;
  for (Index expert = 0; expert < std::ssize(tallies); ++expert) {
    if (test(tallies[expert])) experts.push_back(expert);
  }
  if (experts.size() == 1) return fmt::format(" in expert {}", experts.front());
  if (experts.size() == tallies.size()) return fmt::format(" in all {} experts", experts.size());
  const std::span shown(experts.data(), std::min(kShown, experts.size() - 1));
  const std::size_t rest = experts.size() - shown.size();
  return fmt::format(" in experts {} and {}", fmt::join(shown, ", "),
                     rest == 1 ? std::to_string(experts.back()) : fmt::format("{} more", rest));
}

double TalliedTensor::greatest() const {
  return std::ranges::max(tallies, {}, &Tally::greatest).greatest;
}

}  // namespace qc::audit
