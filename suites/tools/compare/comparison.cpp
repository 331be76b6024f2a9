#include "suites/tools/compare/comparison.hpp"

#include <algorithm>
#include <map>

#include "references/base/parallel.hpp"
#include "suites/tools/compare/keys.hpp"
#include "suites/tools/compare/rotation.hpp"
#include "suites/tools/compare/smoothing.hpp"
#include "suites/tools/compare/vectors.hpp"

namespace qc::compare {
namespace {

/// Each thread holds some tens of megabytes of the files, and more would only wait for the disk.
constexpr Index kMostThreads = 6;
/// About the multiply-adds that comparing a weight takes.
constexpr Index kCostOfWeight = 16;

using Places = std::vector<Index>;

class Comparison {
 public:
  explicit Comparison(Pairing& pairing) : pairing_(pairing), outcomes_(pairing.pairs.size()) {}

  std::vector<Outcome> run(const OnProgress& on_progress) && {
    std::map<std::string_view, Places> by_block;
    Index weights = 0;
    for (Index place = 0; const Pair& pair : pairing_.pairs) {
      const std::string& key = pair.stored.key;
      weights += pair.original.size();
      if (pair.stored.is_vector) {
        vectors_[key] = place++;
      } else {
        by_block[block_of(key).empty() ? key : block_of(key)].push_back(place++);
      }
    }
    if (pairing_.rotation_sizes) choose_rotations(pairing_);
    for (const auto& [key, place] : vectors_) judge_vector(place);

    std::vector<const Places*> blocks;
    blocks.reserve(by_block.size());
    for (const auto& [name, places] : by_block) blocks.push_back(&places);
    set_reference_threads(std::min(usable_cores(), kMostThreads));
    in_parallel({.items = std::ssize(blocks), .cost = weights * kCostOfWeight},
                [&](Index item, Range) {
                  judge_block(*blocks[item]);
                  for (const Index place : *blocks[item])
                    on_progress(pair_at(place).original.size());
                });
    return std::move(outcomes_);
  }

 private:
  const Pair& pair_at(Index place) const { return pairing_.pairs[place]; }

  const Pair* vector_named(std::string_view key) const {
    const auto found = vectors_.find(key);
    return found == vectors_.end() ? nullptr : &pair_at(found->second);
  }

  void judge_vector(Index place) {
    const Pair& pair = pair_at(place);
    const std::string& key = pair.stored.key;
    const Values stored = pair.stored.values.flattened();
    const Values original = pair.original.flattened();
    outcomes_[place] = compare_vectors(stored, original);
    if (!outcomes_[place].damage) return;
    if (!key.ends_with(kBias)) return changed_norms_[layer_name_of(key)].push_back(place);
    // Smoothing divides a norm's bias as it does the norm.
    const Pair* norm = vector_named(stem_of(key));
    if (norm == nullptr || norm->original.rows != original.size()) return;
    for (const InputFactors& inputs : factors_of_norm(*norm, 0)) {
      const Values undone = inputs.factors.isNaN().select(original, stored * inputs.factors);
      if (is_near(undone, original, 3 * kVectorRounding)) outcomes_[place] = {};
    }
  }

  std::vector<InputFactors> candidates_for(const Places& block) const {
    const std::string& key = pair_at(block.front()).stored.key;
    std::vector<InputFactors> found;
    if (const auto norms = changed_norms_.find(layer_name_of(key)); norms != changed_norms_.end()) {
      for (const Index norm : norms->second)
        std::ranges::move(factors_of_norm(pair_at(norm), norm), std::back_inserter(found));
    }
    for (const Parameter& scales : pairing_.input_scales) {
      if (!scales.is_vector || !scales.key.starts_with(std::string(block_of(key)) + ".")) continue;
      const Values factors = scales.values.flattened();
      found.insert(found.end(), {{factors}, {1 / factors}});
    }
    return found;
  }

  /// Fits the modules of one block, and notes in `outcomes` what the smoothing was.
  std::vector<Fit> fit_block(const Places& block, std::span<const InputFactors> candidates,
                             std::span<Outcome> outcomes) const {
    std::vector<Fit> fits;
    for (const Index place : block) {
      const InputFactors inputs = choose_inputs(pair_at(place), candidates);
      Outcome& outcome = outcomes[fits.size()];
      outcome.norm = inputs.norm;
      if (inputs.norm) outcome.norm_change = (inputs.factors - 1).abs().mean();
      fits.emplace_back(pair_at(place).stored, expected_of(pair_at(place), inputs));
    }
    for (std::size_t first = 0; first < fits.size(); ++first) {
      const std::string& key = fits[first].stored->key;
      const auto fed =
          std::ranges::find_if(fits, [&](const Fit& fit) { return feeds(key, fit.stored->key); });
      if (fed == fits.end()) continue;
      Link link = link_of(fits[first], *fed, pairing_.heads);
      Outcome& outcome = outcomes[first];
      if (link.factors.size() != 0) outcome.level = level_of(link.factors);
      if (link.shared_factor)
        outcome.shared_factor = {block[fed - fits.begin()], *link.shared_factor};
      outcome.bias_follows = bias_follows(fits[first], link.factors);
      fits[first] = std::move(link.first);
      *fed = std::move(link.second);
    }
    return fits;
  }

  bool bias_follows(const Fit& plain, Values factors) const {
    const Pair* bias = vector_named(plain.stored->key + std::string(kBias));
    if (bias == nullptr || bias->original.rows != plain.target.rows) return false;
    if (factors.size() == 0) factors = plain.measured.rows.factors();
    const Values expected = factors * bias->original.flattened();
    const double share = 0.02 + plain.measured.explained();
    return (bias->stored.values.flattened() - expected).square().sum() <=
           share * share * expected.square().sum();
  }

  /// If a smoothed norm is damaged, all that it feeds seem so. They then agree with each other.
  void try_shared_columns(const Places& block, const std::vector<Fit>& fits,
                          std::span<Outcome> outcomes) const {
    const auto is_bad = [&](std::size_t at) {
      return !fits[at].holds() || outcomes[at].shared_factor;
    };
    const auto is_linked = [&](const std::string& key) {
      return std::ranges::any_of(fits, [&](const Fit& other) {
        return feeds(key, other.stored->key) || feeds(other.stored->key, key);
      });
    };
    std::vector<std::size_t> bad;
    const Pair* witness = nullptr;
    for (std::size_t at = 0; at < fits.size(); ++at) {
      if (is_bad(at)) bad.push_back(at);
      const bool is_larger = witness == nullptr || fits[at].target.rows > witness->original.rows;
      if (is_bad(at) && is_larger && !is_linked(fits[at].stored->key))
        witness = &pair_at(block[at]);
    }
    if (witness == nullptr || bad.size() < 2) return;
    const InputFactors shared{
        measure(witness->stored.values, witness->original, witness->stored.precision)
            .cols.factors()};
    std::vector<Outcome> after(block.size());
    const std::vector<Fit> again = fit_block(block, {&shared, 1}, after);
    std::erase_if(bad,
                  [&](std::size_t at) { return !again[at].holds() || after[at].shared_factor; });
    // One fused module may as well be damaged itself.
    if (bad.empty() || fits[bad.front()].stored->module == fits[bad.back()].stored->module) return;
    for (const std::size_t at : bad) outcomes[at].blames_norm = true;
  }

  void judge_block(const Places& block) {
    const std::vector<InputFactors> candidates = candidates_for(block);
    std::vector<Outcome> outcomes(block.size());
    const std::vector<Fit> fits = fit_block(block, candidates, outcomes);
    if (changed_norms_.contains(layer_name_of(fits.front().stored->key)))
      try_shared_columns(block, fits, outcomes);
    for (std::size_t at = 0; const Fit& fit : fits) {
      Outcome& outcome = outcomes[at];
      outcome.error = fit.measured.error();
      outcome.explained = fit.measured.explained();
      outcome.original_is_finite = fit.measured.original_is_finite;
      outcome.dead_inputs = fit.dead_inputs;
      if (!fit.holds()) outcome.damage = diagnose(fit);
      if (!fit.holds() && pairing_.rotation_sizes) {
        outcome.size = relative_size(pair_at(block[at]), candidates);
        outcome.lost = lost_values(fit);
      }
      outcomes_[block[at++]] = std::move(outcome);
    }
  }

  Pairing& pairing_;
  std::vector<Outcome> outcomes_;
  std::map<std::string_view, Index> vectors_;
  /// By layer.
  std::map<std::string_view, Places> changed_norms_;
};

}  // namespace

std::vector<Outcome> compare_pairs(Pairing& pairing, const OnProgress& on_progress) {
  return Comparison(pairing).run(on_progress);
}

}  // namespace qc::compare
