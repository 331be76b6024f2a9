#include "suites/tools/compare/swaps.hpp"

#include <algorithm>
#include <bitset>
#include <map>

#include <fmt/core.h>

#include "suites/tools/compare/keys.hpp"
#include "suites/tools/compare/misplacement.hpp"

namespace qc::compare {
namespace {

/// The signs of a matrix's first weights, which no smoothing changes.
class Fingerprint {
 public:
  explicit Fingerprint(const Matrix& matrix) {
    const Index cols = std::min<Index>(matrix.cols, kSigns / 16);
    const Table first = matrix.sample({0, std::min<Index>(matrix.rows, kSigns / cols)});
    for (Index at = 0; at < first.rows() * cols; ++at) {
      known_[at] = first(at / cols, at % cols) != 0;
      negative_[at] = first(at / cols, at % cols) < 0;
    }
  }

  double agreement_with(const Fingerprint& other) const {
    const auto known = known_ & other.known_;
    const auto count = static_cast<double>(known.count());
    return sign_agreement(count - 2.0 * ((negative_ ^ other.negative_) & known).count(), count);
  }

 private:
  static constexpr std::size_t kSigns = 2048;

  std::bitset<kSigns> known_;
  std::bitset<kSigns> negative_;
};

}  // namespace

void find_swaps(const std::vector<Pair>& pairs, std::vector<Outcome>& outcomes) {
  // Experts that began as copies of one are alike, so the other must be clearly nearer.
  constexpr double kLead = 0.15;
  std::map<std::string, std::vector<Index>> groups;
  const auto groups_of = [&](Index place) {
    const std::string& key = pairs[place].stored.key;
    const std::string_view layer = layer_name_of(key);
    return std::array{&groups[std::string(layer)], &groups["*" + key.substr(layer.size())]};
  };
  for (Index place = 0; place < std::ssize(pairs); ++place) {
    if (pairs[place].stored.is_vector) continue;
    for (std::vector<Index>* group : groups_of(place)) group->push_back(place);
  }
  std::map<Index, Fingerprint> originals;
  const auto original_at = [&](Index place) -> const Fingerprint& {
    const Pair& pair = pairs[place];
    return originals.try_emplace(place, rotated(pair.original, pair.rotation)).first->second;
  };

  for (Index place = 0; place < std::ssize(pairs); ++place) {
    const Parameter& stored = pairs[place].stored;
    std::optional<Damage>& damage = outcomes[place].damage;
    if (stored.is_vector || !damage || damage->check != kDiffers) continue;
    const Fingerprint ours(stored.values);
    double best = std::max(kSameSigns, ours.agreement_with(original_at(place)) + kLead);
    for (const std::vector<Index>* group : groups_of(place)) {
      for (const Index other : *group) {
        const Matrix& theirs = pairs[other].original;
        if (theirs.rows != stored.values.rows || theirs.cols != stored.values.cols) continue;
        const double agreement = ours.agreement_with(original_at(other));
        if (agreement <= best) continue;
        best = agreement;
        damage = {"swapped", fmt::format("It holds the weights of the original's {}: the two were "
                                         "swapped, or one was copied over the other.",
                                         pairs[other].original_name)};
      }
    }
  }
}

}  // namespace qc::compare
