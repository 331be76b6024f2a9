#include "suites/tools/compare/rotation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "suites/tools/compare/keys.hpp"

namespace qc::compare {
namespace {

std::vector<Index> sizes_that_fit(std::vector<Index> sizes, Index length, Index most) {
  sizes.insert(sizes.end(), {1, length});
  std::erase_if(sizes, [&](Index size) {
    return size < 1 || size > most || !std::has_single_bit(static_cast<std::uint64_t>(size)) ||
           length % size != 0;
  });
  return sizes;
}

std::vector<Rotation> rotations_for(const Pair& pair, const std::vector<Index>& sizes) {
  // The rows that are mixed are held at once.
  constexpr Index kMostHeld = Index{1} << 24;
  const Matrix& matrix = pair.original;
  std::vector<Rotation> rotations;
  for (const Index outputs : sizes_that_fit(sizes, matrix.rows, kMostHeld / matrix.cols)) {
    for (const Index inputs : sizes_that_fit(sizes, matrix.cols, matrix.cols)) {
      rotations.push_back({outputs, inputs});
      if (pair.stored.key == kEmbeddingKey) rotations.push_back({outputs, inputs, true});
    }
  }
  return rotations;
}

void choose_rotation(Pairing& pairing, const std::vector<Index>& places) {
  constexpr Index kVoters = 3;
  constexpr Index kRows = 16;
  constexpr double kLeastCosine = 0.3;
  const Matrix& shape = pairing.pairs[places.front()].original;
  std::map<Rotation, double> votes;
  for (Index at = 0; at < std::ssize(places); at += ceil_div(std::ssize(places), kVoters)) {
    const Pair& pair = pairing.pairs[places[at]];
    if (pair.original.rows != shape.rows || pair.original.cols != shape.cols) continue;
    const Range rows{0, std::min(kRows, shape.rows)};
    const Table stored = pair.stored.values.sample(rows);
    for (const Rotation rotation : rotations_for(pair, *pairing.rotation_sizes)) {
      const Table expected = rotated(pair.original, rotation).sample(rows);
      const double cosine =
          (stored * expected).cast<double>().sum() /
          std::sqrt(stored.square().cast<double>().sum() * expected.square().cast<double>().sum());
      if (cosine > kLeastCosine) votes[rotation] = std::max(votes[rotation], cosine);
    }
  }
  if (votes.empty()) return;
  const Rotation best =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  for (const Index place : places) {
    Pair& pair = pairing.pairs[place];
    if (pair.original.rows % best.outputs == 0 && pair.original.cols % best.inputs == 0)
      pair.rotation = best;
  }
}

}  // namespace

void choose_rotations(Pairing& pairing) {
  std::map<std::string, std::vector<Index>> by_role;
  for (Index place = 0; const Pair& pair : pairing.pairs) {
    if (!pair.stored.is_vector) by_role[role_of(pair.stored.key)].push_back(place);
    ++place;
  }
  for (const auto& [role, places] : by_role) choose_rotation(pairing, places);
}

double relative_size(const Pair& pair, std::span<const InputFactors> candidates) {
  const Measurement plain = measure(pair.stored.values, pair.original, {});
  const double stored = total(plain.cols.stored);
  double best = std::sqrt(stored / total(plain.cols.original));
  for (const InputFactors& inputs : candidates) {
    if (inputs.factors.size() != pair.original.cols) continue;
    const Values factors = inputs.factors.isNaN().select(1, inputs.factors);
    const double size = std::sqrt(stored / total(plain.cols.original * factors.square()));
    if (std::abs(std::log(size)) < std::abs(std::log(best))) best = size;
  }
  return best;
}

}  // namespace qc::compare
