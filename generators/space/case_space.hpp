#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// How much a run checks. Each tier has more cases than the one before, and larger ones.
enum class Tier { kQuick, kStandard, kComprehensive, kFull };
inline constexpr EnumNames<Tier, 4> kTierNames("tier", "quick", "standard", "comprehensive",
                                               "full");

/// The cases of a property, for one implementation.
class CaseSpace {
 public:
  virtual ~CaseSpace() = default;

  /// Makes a case with the choose functions below. The seed is added by the caller.
  virtual Params draw() const = 0;
  /// A first try at a case in an edge class. A space that knows the class's axis pins it.
  virtual Params draw_towards(const std::string& /*edge_class*/) const { return draw(); }
  /// Case `index` of a run. Successive cases aim at the edge classes in turn, so no seed misses
  /// one.
  virtual Params at(Index index) const;
  /// Cases of this space that are one step simpler, the boldest step first.
  virtual std::vector<Params> simpler(const Params& params) const = 0;

  /// The kinds of case that a run must include.
  virtual std::vector<std::string> edge_classes() const = 0;
  /// Those of them that a case is in.
  virtual std::vector<std::string> classify(const Params& params) const = 0;
  /// For cases that imitate a real model: a sentence for each thing that is not the model's own.
  virtual std::vector<std::string> substitutions() const { return {}; }
  /// This many successive cases have one seed, so that they can share data that is dear to make.
  virtual Index cases_per_seed() const { return 1; }
};

/// Case `index` of a run, with its seed.
Params generate_case(const CaseSpace& space, Index seed, Index index);

/// The simplest case reached from `failing` through cases that `still_fails` accepts.
Params shrink_case(const CaseSpace& space, const Params& failing,
                   const std::function<bool(const Params&)>& still_fails);

// Each of these picks a value from a RapidCheck generator, and works only while a case is drawn.

/// In [lowest, highest].
Index choose_between(Index lowest, Index highest);
inline bool one_time_in(Index times) {
  return choose_between(1, times) == 1;
}
template <class T>
T choose_from(const std::vector<T>& options) {
  return options[choose_between(0, std::ssize(options) - 1)];
}

/// Calls `draw` until it gives a case. Throws InputError if it keeps giving none.
Params first_drawn(const std::function<std::optional<Params>()>& draw);

/// For simpler(): multiples of `unit` from `lowest` up to below `size`, the smallest first.
std::vector<Index> smaller_sizes(Index size, Index lowest, Index unit = 1);

/// Cases that are walked, not sampled: case i of a run is entry i of the list, round and round.
class ListedSpace : public CaseSpace {
 public:
  struct Entry {
    Params params;
    /// Empty if it is in none.
    std::string edge_class;
  };

  explicit ListedSpace(std::vector<Entry> entries, std::vector<std::string> substitutions = {})
      : entries_(std::move(entries)), substitutions_(std::move(substitutions)) {}

  Params at(Index index) const override { return entries_[index % entries_.size()].params; }
  Params draw() const override { return choose_from(entries_).params; }
  std::vector<Params> simpler(const Params& /*params*/) const override { return {}; }
  std::vector<std::string> edge_classes() const override;
  std::vector<std::string> classify(const Params& params) const override;
  std::vector<std::string> substitutions() const override { return substitutions_; }

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> substitutions_;
};

}  // namespace qc
