#include "suites/tools/compare/misplacement.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

namespace qc::compare {
namespace {

constexpr Index kMostCols = 512;
/// Standard deviations of the agreement of unrelated signs.
constexpr double kDeviations = 4.5;
/// The codes of a 32-bit word, and of ggml's blocks, whose bytes hold codes that lie far apart.
constexpr std::array<Index, 3> kPeriods{8, 32, 64};

Table signs_of(const Table& values) {
  return (values > 0).cast<float>() - (values < 0).cast<float>();
}

double agreement_of(const Table& signs, const Table& others) {
  return sign_agreement((signs * others).sum(), (signs * others).abs().sum());
}

/// For each place in runs of `period` rows, the place of the original that it holds, or -1.
std::vector<Index> sources_of_rows(const Table& stored, const Table& original, Index period) {
  Table sums = Table::Zero(period, period);
  Table counts = sums;
  for (Index first = 0; first + period <= stored.rows(); first += period) {
    for (Index ours = 0; ours < period; ++ours) {
      for (Index theirs = 0; theirs < period; ++theirs) {
        const auto products = stored.row(first + ours) * original.row(first + theirs);
        sums(ours, theirs) += products.sum();
        counts(ours, theirs) += products.abs().sum();
      }
    }
  }
  std::vector<Index> sources(period);
  for (Index ours = 0; Index& source : sources) {
    const double sum = sums.row(ours).maxCoeff(&source);
    if (sign_agreement(sum, counts(ours, source)) < kSameSigns) source = -1;
    ++ours;
  }
  return sources;
}

/// Whether this share of the places hold another's values, and at least `found` of them are known.
bool is_reordering(const std::vector<Index>& sources, double found) {
  std::set<Index> distinct(sources.begin(), sources.end());
  distinct.erase(-1);
  Index moved = 0;
  for (Index place = 0; const Index source : sources) moved += source != place++ && source >= 0;
  return std::ssize(distinct) >= found * std::ssize(sources) && 4 * moved >= std::ssize(sources);
}

Damage nibble_order(std::string_view how) {
  return {"nibble-order", fmt::format("Its codes are packed in another nibble order: {}.", how)};
}

std::optional<Damage> reordered_codes(const Table& stored, const Table& original, Index period,
                                      std::string_view lines) {
  const std::vector<Index> sources = sources_of_rows(stored, original, period);
  if (!is_reordering(sources, 1)) return std::nullopt;
  return nibble_order(fmt::format("each {} {} hold the original's {}{}", period, lines,
                                  fmt::join(std::span(sources).first(kPeriods.front()), ", "),
                                  period > kPeriods.front() ? " and so on" : ""));
}

/// Codes of five or six bits keep their signs apart from their nibbles. If two of them trade
/// nibbles, one gains what the other loses.
std::optional<Damage> traded_nibbles(const Table& errors) {
  for (const Index distance : {16, 32, 64}) {
    double products = 0;
    double squares = 0;
    for (Index col = 0; col + 2 * distance <= errors.cols(); col += 2 * distance) {
      const Table low = errors.middleCols(col, distance);
      const Table high = errors.middleCols(col + distance, distance);
      products += (low * high).sum();
      squares += (low.square() + high.square()).sum() / 2;
    }
    if (products < -0.7 * squares)
      return nibble_order(fmt::format("inputs that are {} apart have traded nibbles", distance));
  }
  return std::nullopt;
}

}  // namespace

double sign_agreement(double sum, double count) {
  return sum * sum > kDeviations * kDeviations * count ? sum / count : 0;
}

std::optional<Damage> misplacement_of(const Table& stored, const Table& original,
                                      const Precision& precision, bool is_corner) {
  const Index rows = stored.rows();
  const Index cols = std::min(stored.cols(), kMostCols);
  const Table ours = signs_of(stored.leftCols(cols));
  const Table theirs = signs_of(original.leftCols(cols));
  if (precision.quantized) {
    const Table our_cols = ours.transpose();
    const Table their_cols = theirs.transpose();
    for (const Index period : kPeriods) {
      if (auto damage = reordered_codes(our_cols, their_cols, period, "inputs")) return damage;
    }
    if (auto damage = reordered_codes(ours, theirs, kPeriods.front(), "outputs")) return damage;
    if (auto damage = traded_nibbles((stored - original).leftCols(cols))) return damage;
  }
  if (precision.integer && agreement_of(ours, theirs) < -kSameSigns) {
    return Damage{"sign-convention",
                  "Its weights have the opposite signs, as when signed codes are taken for codes "
                  "with an offset."};
  }
  if (is_corner && agreement_of(ours, theirs) < kSameSigns &&
      agreement_of(ours.leftCols(rows), theirs.leftCols(rows).transpose()) > kSameSigns)
    return Damage{"transposed", "It holds the original transposed."};
  if (is_reordering(sources_of_rows(ours, theirs, rows), 0.5)) {
    return Damage{"row-order",
                  "It holds the original's rows in another order, as when the halves of each head "
                  "are interleaved for a rotary embedding, or should have been."};
  }
  return std::nullopt;
}

}  // namespace qc::compare
