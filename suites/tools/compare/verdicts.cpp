#include "suites/tools/compare/verdicts.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/compare/keys.hpp"
#include "suites/tools/compare/swaps.hpp"

namespace qc::compare {
namespace {

using Places = std::vector<Index>;

/// A norm or a bias that moved by less may have been tuned, or smoothed too little to tell.
constexpr double kSlightChange = 0.05;

class Jury {
 public:
  Jury(const Pairing& pairing, std::vector<Outcome>& outcomes)
      : pairing_(pairing), outcomes_(outcomes) {
    for (Index place = 0; const Pair& pair : pairing.pairs) {
      roles_[role_of(pair.stored.key)].push_back(place);
      layers_[layer_name_of(pair.stored.key)].push_back(place++);
    }
  }

  void weigh() {
    const bool smoothed = std::ranges::any_of(
        outcomes_, [](const Outcome& outcome) { return outcome.norm && !outcome.damage; });
    for (const auto& [layer, places] : layers_) account_for_vectors(places, smoothed);
    for (const auto& [role, places] : roles_) place_shared_factors(places);
    for (const auto& [layer, places] : layers_) find_unsmoothed(places);
    find_outliers();
    find_swaps(pairing_.pairs, outcomes_);
    for (const auto& [role, places] : roles_) excuse_as_a_kind(places);
  }

 private:
  const Parameter& stored(Index place) const { return pairing_.pairs[place].stored; }

  /// A factor in the rows of one module does what it would in the columns of the next. It is the
  /// first's if its level is then nearer to that of its like.
  void place_shared_factors(const Places& places) {
    std::array<std::vector<double>, 2> levels;
    for (const Index place : places) {
      const Outcome& outcome = outcomes_[place];
      if (!outcome.level || outcome.shared_factor || outcome.damage) continue;
      for (const int rule : {0, 1}) levels[rule].push_back((*outcome.level)[rule]);
    }
    const Level usual{median_of(levels[0]), median_of(levels[1])};
    const auto spread = [&](int rule) {
      std::vector<double> deviations = levels[rule];
      for (double& level : deviations) level = std::abs(level - usual[rule]);
      return median_of(deviations);
    };
    const int rule = std::abs(usual[1]) < kSlightChange || spread(1) < spread(0) ? 1 : 0;
    for (const Index place : places) {
      if (!outcomes_[place].shared_factor) continue;
      const auto [with, factor] = *outcomes_[place].shared_factor;
      const double off = (*outcomes_[place].level)[rule] - usual[rule];
      const bool is_first = std::abs(off - std::log(factor)) < std::abs(off);
      Outcome& blamed = outcomes_[is_first ? place : with];
      blamed.damage = constant_factor(factor);
      blamed.damage->message +=
          fmt::format(" It is smoothed together with {}, whose factors are more usual.",
                      full_name(stored(is_first ? with : place)));
      blamed.error = std::hypot(factor - 1, factor * blamed.error);
    }
  }

  void account_for_vectors(const Places& layer, bool smoothed) {
    std::set<Index> used;
    std::set<std::string> followed;
    std::set<std::string> left_behind;
    std::set<Index> unknown_widths;
    for (const Index place : layer) {
      const Outcome& outcome = outcomes_[place];
      if (stored(place).is_vector) continue;
      if (outcome.norm && !outcome.damage && !outcome.blames_norm) used.insert(*outcome.norm);
      const bool excused = outcome.bias_follows || outcome.damage || outcome.shared_factor;
      if (excused || outcome.level)
        (excused ? followed : left_behind).insert(stored(place).key + std::string(kBias));
      if (outcome.damage && !outcome.blames_norm) unknown_widths.insert(stored(place).values.cols);
    }
    std::set<Index> damaged_widths;
    for (const Index place : layer) {
      Outcome& outcome = outcomes_[place];
      const Index width = stored(place).values.rows;
      if (left_behind.contains(stored(place).key) && !outcome.damage)
        outcome.damage = {"unsmoothed", "The module's rows were rescaled, and this was not."};
      if (!stored(place).is_vector || !outcome.damage) continue;
      // A damaged module cannot show what its norm was smoothed by.
      const bool unknown = smoothed && outcome.damage->check == kDiffers &&
                           (unknown_widths.contains(width) || outcome.error < kSlightChange);
      if (used.contains(place) || followed.contains(stored(place).key) || unknown) {
        outcome.damage.reset();
      } else {
        damaged_widths.insert(width);
      }
    }
    for (const Index place : layer) {
      if (outcomes_[place].blames_norm && damaged_widths.contains(stored(place).values.cols))
        outcomes_[place] = {.blames_norm = true};
    }
  }

  /// Projections that read the same input must all make up for its norm.
  void find_unsmoothed(const Places& layer) {
    constexpr double kClearChange = 0.1;
    const auto input_of = [&](Index place) {
      const std::string& key = stored(place).key;
      const bool shares = !stored(place).is_vector &&
                          lists("q_proj k_proj v_proj gate_proj up_proj", projection_of(key));
      return shares ? role_of(block_of(key)) + std::to_string(stored(place).values.cols) : "";
    };
    std::map<std::string, Index> norms;
    for (const Index place : layer) {
      const Outcome& outcome = outcomes_[place];
      if (!outcome.damage && outcome.norm_change > kClearChange)
        norms.emplace(input_of(place), *outcome.norm);
    }
    norms.erase("");
    for (const Index place : norms.empty() ? Places() : layer) {
      Outcome& outcome = outcomes_[place];
      const auto norm = norms.find(input_of(place));
      if (norm == norms.end() || outcome.norm || outcome.damage || outcome.blames_norm ||
          stored(place).key.find("cross") != std::string::npos)
        continue;
      outcome.damage = {"unsmoothed",
                        fmt::format("{} was rescaled, and the other modules that it feeds make up "
                                    "for that, but this one has the original's weights.",
                                    stored(norm->second).module)};
    }
  }

  /// The limits leave room for GPTQ. A model that needs none of it is held to its own standard.
  void find_outliers() {
    constexpr double kMostOfUsual = 2;
    constexpr Index kLeastModules = 6;
    std::vector<double> ratios;
    for (Index place = 0; const Outcome& outcome : outcomes_) {
      if (stored(place++).precision.quantized && !outcome.damage) ratios.push_back(outcome.ratio());
    }
    if (std::ssize(ratios) < kLeastModules) return;
    std::ranges::sort(ratios);
    constexpr double kRoundsToNearest = 1.1;
    const double usual = ratios[(ratios.size() - 2) * 19 / 20];
    if (usual > kRoundsToNearest) return;
    for (Index place = 0; Outcome& outcome : outcomes_) {
      if (stored(place++).precision.quantized && !outcome.damage &&
          outcome.ratio() > kMostOfUsual) {
        outcome.damage = {kDiffers, error_sentence(outcome.error, outcome.explained) +
                                        " The model's other modules are rounded to nearest."};
      }
    }
  }

  /// Where most modules of a role differ alike, that may be on purpose.
  void excuse_as_a_kind(const Places& places) {
    Places damaged = places;
    std::erase_if(damaged, [&](Index place) { return !outcomes_[place].damage; });
    if (2 * damaged.size() <= places.size()) return;
    std::vector<double> sizes;
    std::vector<double> errors;
    for (const Index place : damaged) {
      sizes.push_back(outcomes_[place].size);
      errors.push_back(outcomes_[place].error);
    }
    const bool tuned =
        stored(places.front()).is_vector && damaged.size() > 1 && median_of(errors) < kSlightChange;
    if (pairing_.doubt.empty() && !tuned) return;
    const double usual_size = median_of(sizes);
    for (const Index place : damaged) {
      Outcome& outcome = outcomes_[place];
      if (pairing_.doubt.empty() && outcome.error >= 2 * kSlightChange) continue;
      const double most = 0.1 + outcome.explained;
      if (outcome.lost) {
        outcome.damage = outcome.lost;
      } else if (std::abs(usual_size - 1) < most / 2 && std::abs(outcome.size - 1) > 2 * most) {
        outcome.damage = {"wrong-size",
                          fmt::format("Its weights are {:.3g} times as large as the original's, "
                                      "which no rotation does.",
                                      outcome.size)};
      } else if (outcome.damage->check != "not-finite") {
        outcome.damage.reset();
        outcome.in_doubt = true;
      }
    }
  }

  const Pairing& pairing_;
  std::vector<Outcome>& outcomes_;
  std::map<std::string, Places> roles_;
  std::map<std::string_view, Places> layers_;
};

}  // namespace

void weigh_outcomes(const Pairing& pairing, std::vector<Outcome>& outcomes) {
  Jury(pairing, outcomes).weigh();
}

}  // namespace qc::compare
