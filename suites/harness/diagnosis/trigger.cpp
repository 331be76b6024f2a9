#include "suites/harness/diagnosis/trigger.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include <fmt/format.h>

namespace qc {
namespace {

using enum Condition::Test;
using Value = Params::Value;

/// An integer with more usual values than this is a size, and may take others too.
constexpr std::size_t kMostChoices = 6;
/// So is a count that goes from 1 to this.
constexpr Index kLeastCount = 16;
/// A multiple of every usual tile and group.
constexpr Index kRoomySize = 256;
/// A choice counts as irrelevant once the case has failed with this many of its values.
constexpr std::size_t kConvincingValues = 4;

/// The values of one parameter with which the case was judged.
struct Verdicts {
  std::set<Value> failing;
  std::set<Value> passing;

  bool varied() const { return failing.size() > 1 || !passing.empty(); }
};

Index integer_of(const Value& value) {
  return std::get<Index>(value);
}

class TriggerSearch {
 public:
  TriggerSearch(Params params, const Failure& failure, const UsualValues& usual,
                std::chrono::seconds budget, const std::function<CaseResult(const Params&)>& run)
      : base_(std::move(params)),
        failure_(failure),
        usual_(usual),
        run_(run),
        deadline_(std::chrono::steady_clock::now() + budget),
        names_(base_.names()) {
    // These only choose the data.
    for (const char* name : {"seed", "batch"}) std::erase(names_, name);
    std::ranges::sort(names_);
    for (const std::string& name : names_) seen_[name].failing = {base_.value(name)};
  }

  Trigger find() {
    depends_on_data_ = !fails_with_other_seeds(base_);
    // Then whether a changed case fails is too much a matter of luck to tell anything.
    if (depends_on_data_ && !make_certain()) deadline_ = {};
    // Where the data matter, so does their amount, and sizes would only show that.
    const auto is_worth_varying = [&](const std::string& name) {
      return !depends_on_data_ || !is_size(name);
    };
    for (const std::string& name : names_) {
      if (is_worth_varying(name)) survey(name);
    }
    make_room();
    for (const std::string& name : names_) {
      if (is_worth_varying(name) && !seen_[name].varied()) survey(name);
    }

    Trigger trigger{.depends_on_data = depends_on_data_};
    std::set<std::string> explained;
    // Sizes come first, so that a relation reads "hidden equals group_size".
    for (const bool sizes : {true, false}) {
      for (const std::string& name : names_) {
        if (is_size(name) != sizes || seen_[name].passing.empty() || explained.contains(name))
          continue;
        const Condition& condition = trigger.conditions.emplace_back(condition_on(name));
        for (const std::string& other : condition.related()) explained.insert(other);
      }
    }
    std::erase_if(trigger.conditions, [&](const Condition& each) {
      return explained.contains(each.name) && each.related().empty();
    });
    for (const std::string& name : names_) {
      if (explained.contains(name) || !seen_[name].passing.empty()) continue;
      if (seen_[name].varied()) {
        trigger.irrelevant.push_back(name);
      } else if (usual_.of(name) != std::vector{base_.value(name)}) {
        trigger.unvaried.push_back({name, kIs, {base_.value(name)}});
      }
    }
    return trigger;
  }

 private:
  /// Nothing if the case is not judged, or fails in another way.
  std::optional<bool> fails_once(const Params& params) const try {
    if (std::chrono::steady_clock::now() >= deadline_ || !usual_.allows(params))
      return std::nullopt;
    const CaseResult result = run_(params);
    if (result.failure)
      return is_alike(*result.failure, failure_) ? std::optional(true) : std::nullopt;
    if (result.skipped_because || result.evidence.declined) return std::nullopt;
    return false;
  } catch (const InputError&) {
    return std::nullopt;
  }

  bool fails_with_other_seeds(Params params, Index seeds = 3) const {
    for (Index step = 1; step <= seeds; ++step) {
      if (fails_once(params.set("seed", base_.seed() ^ step)) == false) return false;
    }
    return true;
  }

  /// A rare value is sure to come up among more tokens. This looks for a count that does that.
  bool make_certain() {
    constexpr Index kSeeds = 8;
    for (const std::string& name : names_) {
      if (!is_size(name) || unit_of(name) != 1) continue;
      const Params larger =
          Params(base_).set(name, std::max(roomy_value_of(name), base_.integer(name)));
      if (fails_once(larger) != true || !fails_with_other_seeds(larger, kSeeds)) continue;
      base_ = larger;
      return true;
    }
    return false;
  }

  /// Any change draws other data, so where the data matter, one pass proves little.
  std::optional<bool> fails(Params params) const {
    constexpr Index kSeeds = 6;
    std::optional<bool> verdict = fails_once(params);
    for (Index step = 1; depends_on_data_ && verdict == false && step < kSeeds; ++step)
      verdict = fails_once(params.set("seed", base_.seed() ^ step)).value_or(false);
    return verdict;
  }

  /// True if the value has a verdict.
  bool try_value(const std::string& name, const Value& value) {
    Verdicts& seen = seen_[name];
    if (seen.failing.contains(value) || seen.passing.contains(value)) return true;
    const std::optional<bool> failed = fails(Params(base_).set(name, value));
    if (failed) (*failed ? seen.failing : seen.passing).insert(value);
    return failed.has_value();
  }

  void try_first_of(const std::string& name, const std::vector<Index>& values) {
    for (const Index value : values) {
      if (value > 0 && value != base_.integer(name) && try_value(name, value)) return;
    }
  }

  bool is_integer(const std::string& name) const {
    return std::holds_alternative<Index>(base_.value(name));
  }
  bool is_size(const std::string& name) const {
    const std::vector<Index> usual = usual_.integers_of(name);
    return is_integer(name) && base_.integer(name) > 0 && !usual.empty() && usual.front() > 0 &&
           (usual.size() > kMostChoices || usual.back() > kRoomySize / 2 ||
            (usual.front() == 1 && usual.back() >= kLeastCount));
  }
  /// What all of a size's values are multiples of.
  Index unit_of(const std::string& name) const {
    const std::vector<Index> usual = usual_.integers_of(name);
    return std::reduce(usual.begin(), usual.end(), base_.integer(name), std::gcd<Index, Index>);
  }
  Index roomy_value_of(const std::string& name) const {
    const auto largest = static_cast<std::uint64_t>(usual_.integers_of(name).back());
    return std::min(static_cast<Index>(std::bit_ceil(largest)), kRoomySize);
  }

  /// Tries enough values to tell whether the parameter matters.
  void survey(const std::string& name) {
    if (!is_size(name)) {
      for (const Value& value : usual_.of(name)) {
        if (seen_[name].passing.empty() && seen_[name].failing.size() >= kConvincingValues) return;
        try_value(name, value);
      }
      return;
    }
    const Index size = base_.integer(name);
    const Index unit = unit_of(name);
    const Index least = usual_.integers_of(name).front();
    if (least < size) {
      std::vector<Index> smaller = usual_.integers_of(name);
      std::erase_if(smaller, [&](Index each) { return each >= size; });
      try_first_of(name, smaller);
    }
    try_first_of(name, {2 * size, 4 * size});
    if (size >= kRoomySize) return;
    try_first_of(name, {size + unit == 2 * size ? 3 * size : size + unit, 3 * size});
    if (roomy_value_of(name) > size) try_value(name, roomy_value_of(name));
  }

  /// A shrunk case is often too small for a larger group, or for more ranks or choices. This
  /// enlarges the sizes that do not matter.
  void make_room() {
    const bool is_large = std::ranges::any_of(names_, [&](const std::string& name) {
      return is_size(name) && base_.integer(name) > 2 * kRoomySize;
    });
    for (const std::string& name : names_) {
      if (!is_size(name) || !seen_[name].passing.empty()) continue;
      // A case that is large in one size cannot afford to be in the others.
      if (is_large && unit_of(name) != 1) continue;
      const Index size = base_.integer(name);
      // Counts, such as of tokens, divide nothing.
      const Index larger =
          unit_of(name) == 1 ? std::max<Index>(4, std::min(3 * size, kRoomySize / 4)) : kRoomySize;
      const Params roomy = Params(base_).set(name, larger);
      // More room may set the fault off in a second way, which would hide the first.
      const auto still_turns = [&](const std::string& other) {
        const std::set<Value>& passing = seen_[other].passing;
        return passing.empty() || fails(Params(roomy).set(other, *passing.begin())) != true;
      };
      if (size < larger && fails(roomy) == true && std::ranges::all_of(names_, still_turns))
        base_ = roomy;
    }
  }

  Condition condition_on(const std::string& name) {
    const Verdicts& seen = seen_[name];
    if (is_integer(name)) {
      if (is_size(name)) {
        const Index size = base_.integer(name);
        for (const Index value : {3 * size, size + unit_of(name), size - unit_of(name)})
          try_first_of(name, {value});
      }
      if (seen.failing.size() == 1 && *seen.passing.rbegin() > *seen.failing.begin()) {
        if (std::optional<Condition> relation = equality_of(name)) return *relation;
      }
      if (is_size(name) || seen.failing.size() > 1) {
        if (std::optional<Condition> rule = rule_for(name)) return *rule;
      }
    }
    // Of a size, the values that were not tried are the most, and are more like the commoner kind.
    if (seen.passing.size() < seen.failing.size())
      return {name, kIsNot, {seen.passing.begin(), seen.passing.end()}};
    return {name, kIs, {seen.failing.begin(), seen.failing.end()}};
  }

  /// The other integers that have this value.
  Words others_at(const std::string& name, Index value) const {
    Words others = names_;
    std::erase_if(others, [&](const std::string& other) {
      return other == name || !is_integer(other) || base_.integer(other) != value;
    });
    return others;
  }

  /// The verdict on the first case that `change` makes of another value of `other`, if any has one.
  std::optional<bool> fails_at_another(const std::string& other,
                                       const std::function<void(Params&, Index)>& change) const {
    const Index own = base_.integer(other);
    std::vector<Index> values = usual_.integers_of(other);
    if (is_size(other)) values = {2 * own, 3 * own};
    for (const Index value : values) {
      if (value <= 0 || value == own) continue;
      Params changed = Params(base_).set(other, value);
      change(changed, value);
      if (const std::optional<bool> failed = fails(changed)) return failed;
    }
    return std::nullopt;
  }

  /// For a size that fails at one value alone: another parameter, or the product of two, that it
  /// must keep up with.
  std::optional<Condition> equality_of(const std::string& name) const {
    const Index size = base_.integer(name);
    const auto follows = [&](const std::string& other, Index factor) {
      return fails_at_another(
          other, [&](Params& changed, Index value) { changed.set(name, value * factor); });
    };
    std::optional<Condition> found;
    for (const std::string& other : names_) {
      if (other == name || !is_integer(other)) continue;
      const Index own = base_.integer(other);
      if (own <= 1 || size % own != 0) continue;
      const Words factors = others_at(name, size / own);
      if (own != size && factors.empty()) continue;
      const bool matters = !seen_.at(other).passing.empty();
      if (!follows(other, size / own).value_or(matters && own == size)) continue;
      for (const std::string& factor : factors) {
        if (factor != other && !is_size(factor) && follows(factor, own) == true)
          return Condition{name, kEquals, {other, factor}};
      }
      if (own == size && !found) found = {name, kEquals, {other}};
    }
    return found;
  }

  /// A threshold, or a multiple, that tells the failing values from the passing ones.
  std::optional<Condition> rule_for(const std::string& name) {
    const Verdicts& seen = seen_[name];
    const auto divides = [](const std::set<Value>& values, Index tile, bool wanted) {
      return std::ranges::all_of(
          values, [=](const Value& value) { return (integer_of(value) % tile == 0) == wanted; });
    };
    const auto is_over = [&] { return *seen.passing.rbegin() < *seen.failing.begin(); };
    const auto is_under = [&] { return *seen.failing.rbegin() < *seen.passing.begin(); };
    if (is_over())
      narrow(name, integer_of(*seen.passing.rbegin()), integer_of(*seen.failing.begin()));
    if (is_under())
      narrow(name, integer_of(*seen.failing.rbegin()), integer_of(*seen.passing.begin()));
    if (is_over()) return threshold(name, kOver, integer_of(*seen.passing.rbegin()));
    if (is_under() && seen.failing.size() > 1)
      return threshold(name, kUnder, integer_of(*seen.passing.begin()));

    for (Index tile = 2; is_size(name) && tile <= 4 * kRoomySize; tile *= 2) {
      for (const bool multiples_fail : {false, true}) {
        const auto fits = [&] {
          return divides(seen.failing, tile, multiples_fail) &&
                 divides(seen.passing, tile, !multiples_fail);
        };
        if (!fits()) continue;
        for (const Index value : {tile, 3 * tile, tile / 2 * 3}) try_first_of(name, {value});
        if (fits()) return Condition{name, multiples_fail ? kMultipleOf : kNotMultipleOf, {tile}};
      }
    }
    return std::nullopt;
  }

  /// Halves the gap between two values with opposite verdicts.
  void narrow(const std::string& name, Index low, Index high) {
    const Verdicts& seen = seen_[name];
    const bool low_fails = seen.failing.contains(low);
    for (Index unit = unit_of(name); is_size(name) && high - low > unit;) {
      const Index middle = std::max((low + high) / 2 / unit, low / unit + 1) * unit;
      if (middle < high && try_value(name, middle)) {
        (seen.failing.contains(middle) == low_fails ? low : high) = middle;
      } else {
        unit *= 2;
      }
    }
  }

  /// `edge` is the nearest value that passes. It is named if it moves with another parameter.
  Condition threshold(const std::string& name, Condition::Test test, Index edge) const {
    for (const std::string& other : edge > 1 ? others_at(name, edge) : Words()) {
      const auto fails_at = [&](Index halves) {
        return fails_at_another(
            other, [&](Params& changed, Index value) { changed.set(name, value * halves / 2); });
      };
      if (fails_at(2) == false && fails_at(test == kOver ? 4 : 1) == true)
        return {name, test, {other}};
    }
    return {name, test, {edge}};
  }

  /// The case that failed, perhaps with more room.
  Params base_;
  const Failure& failure_;
  const UsualValues& usual_;
  const std::function<CaseResult(const Params&)>& run_;
  std::chrono::steady_clock::time_point deadline_;
  Words names_;
  std::map<std::string, Verdicts> seen_;
  bool depends_on_data_ = false;
};

}  // namespace

std::vector<Condition> Trigger::narrowest() const {
  std::vector<Condition> all = conditions;
  std::ranges::copy_if(unvaried, std::back_inserter(all), [](const Condition& each) {
    return std::holds_alternative<std::string>(each.operands.front());
  });
  return all;
}

std::string to_string(const Trigger& trigger) {
  Words conditions;
  for (const Condition& condition : trigger.conditions) conditions.push_back(to_string(condition));
  std::string text =
      conditions.empty() ? "fails" : fmt::format("fails when {}", fmt::join(conditions, " and "));
  if (trigger.depends_on_data) text += ", with some seeds only";
  if (!trigger.irrelevant.empty()) {
    text += fmt::format("{} any {}", text == "fails" ? " with" : ";",
                        fmt::join(trigger.irrelevant, ", "));
  }
  Words unvaried;
  for (const Condition& condition : trigger.unvaried) unvaried.push_back(condition.name);
  if (!unvaried.empty()) text += fmt::format("; not varied: {}", fmt::join(unvaried, ", "));
  return text;
}

Trigger find_trigger(const Params& params, const Failure& failure, const UsualValues& usual,
                     std::chrono::seconds budget,
                     const std::function<CaseResult(const Params&)>& run) {
  return TriggerSearch(params, failure, usual, budget, run).find();
}

}  // namespace qc
