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

void choose_rotation(Pairing& pairing, const std::vector<Index>& places) {
  constexpr Index kVoters = 3;
  constexpr Index kRows = 16;
  constexpr Index kMostHeld = Index{1} << 24;
  constexpr double kLeastCosine = 0.3;
  const Matrix& shape = pairing.pairs[places.front()].original;
  std::map<Rotation, double> votes;
  for (Index at = 0; at < std::ssize(places); at += ceil_div(std::ssize(places), kVoters)) {
    const Pair& pair = pairing.pairs[places[at]];
    if (pair.original.rows != shape.rows || pair.original.cols != shape.cols) continue;
    const Range rows{0, std::min(kRows, shape.rows)};
    const Table stored = pair.stored.values.sample(rows);
    for (const Index outputs :
         sizes_that_fit(*pairing.rotation_sizes, shape.rows, kMostHeld / shape.cols)) {
      for (const Index inputs : sizes_that_fit(*pairing.rotation_sizes, shape.cols, shape.cols)) {
        const Table expected = rotated(pair.original, {outputs, inputs}).sample(rows);
        const double cosine =
            (stored * expected).sum() / std::sqrt(stored.square().sum() * expected.square().sum());
        if (cosine > kLeastCosine)
          votes[{outputs, inputs}] = std::max(votes[{outputs, inputs}], cosine);
      }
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
    const double size = std::sqrt(stored / total(plain.cols.original * inputs.factors.square()));
    if (std::abs(std::log(size)) < std::abs(std::log(best))) best = size;
  }
  return best;
}

}  // namespace qc::compare
