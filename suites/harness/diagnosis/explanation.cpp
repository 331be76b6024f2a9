#include "suites/harness/diagnosis/explanation.hpp"

#include <algorithm>

#include "references/base/text.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

/// More ranks would only hide mistakes.
constexpr std::string_view kKeptParameters = "seed tp ep";

class Inquiry {
 public:
  Inquiry(const Failure& first, const UsualValues& usual, const Rerun& rerun, const Rerun& at_stage)
      : first_(first), usual_(usual), rerun_(rerun), at_stage_(at_stage) {}

  /// The first cause that fits the case. With a suspect, only that is tried.
  std::optional<Cause> cause_in(const Params& params,
                                const std::optional<Cause>& suspect = {}) const {
    const auto wanted = [&](const std::optional<Cause>& cause) {
      return cause && (!suspect || is_same_mistake(*cause, *suspect));
    };
    std::optional<Experiments> experiments;
    if (first_.kind == FailureKind::kWrongValues) {
      experiments.emplace(experiments_on(params, usual_, rerun_));
      // A result that does not repeat matches a mistake only by chance.
      if (std::optional<Cause> raced = race(*experiments))
        return wanted(raced) ? raced : std::nullopt;
    }
    for (const Rerun* rerun : {&rerun_, &at_stage_}) {
      const std::optional<Failure> failure =
          failure_of(*rerun, params, {.explain = true, .suspect = suspect});
      if (failure && wanted(failure->diagnosis.cause)) return failure->diagnosis.cause;
    }
    for (const auto list : RegisteredExperiments::all()) {
      for (const Experiment experiment : experiments ? list() : std::vector<Experiment>()) {
        if (std::optional<Cause> cause = experiment(*experiments); wanted(cause)) return cause;
      }
    }
    return std::nullopt;
  }

  /// Another case that fails in the same way, as near to the usual sizes as one does.
  std::optional<Params> second_case(const Params& first) const {
    constexpr Index kSeeds = 8;
    const auto deadline = std::chrono::steady_clock::now() + kSearchBudget;
    Params second = first;
    const auto adopt = [&](const Params& changed) {
      if (changed == second || std::chrono::steady_clock::now() >= deadline || !fails(changed))
        return false;
      second = changed;
      return true;
    };
    for (const auto enrich : RegisteredEnrichment::all()) adopt(enrich(second));
    // One size may need another to grow first, as the choices need experts.
    for (int pass = 0; pass < 2; ++pass) {
      for (const auto& [name, value] : first.entries()) {
        if (lists(kKeptParameters, name) || second.value(name) != value) continue;
        for (const Index larger : larger_values(second, name)) {
          if (adopt(Params(second).set(name, larger))) break;
        }
      }
    }
    for (Index step = 1; step <= kSeeds; ++step) {
      Params reseeded = Params(second).set("seed", first.seed() ^ (4 * step));
      if (fails(reseeded)) return reseeded;
    }
    return second == first ? std::nullopt : std::optional(second);
  }

 private:
  static std::optional<Failure> failure_of(const Rerun& rerun, const Params& params,
                                           const TrialOptions& options) try {
    return rerun ? rerun(params, options).failure : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }

  bool fails(const Params& params) const {
    const std::optional<Failure> failure =
        usual_.allows(params) ? failure_of(rerun_, params, {}) : std::nullopt;
    return failure && is_alike(*failure, first_);
  }

  /// A few, none of which makes a matrix square.
  std::vector<Index> larger_values(const Params& params, const std::string& name) const {
    constexpr std::size_t kMostValues = 3;
    constexpr Index kSeveral = 3;
    constexpr Index kLargestUsual = 512;
    constexpr Index kLeastSide = 16;
    constexpr Index kMostDoubled = 256;
    std::vector<Index> values = usual_.upper_half_of(name);
    if (values.empty()) return {};
    const Index own = params.integer(name);
    // Of two choices, "all but the first" is "the last".
    if (own < kSeveral && values.front() < kSeveral && values.back() >= kSeveral)
      return {kSeveral, values.front()};
    if (own == values.front()) return {};
    // A size that shrank no further is at a threshold, where "the last" and "past it" look alike.
    // And a property's largest sizes are meant to come one at a time.
    if (own > values.front() || values.front() > kLargestUsual)
      return own <= kMostDoubled ? std::vector{2 * own + 1, 3 * own} : std::vector<Index>();
    std::erase_if(values, [&](Index value) {
      if (value > 2 * kLargestUsual) return true;
      return value >= kLeastSide && std::ranges::count(params.entries(), Params::Value(value),
                                                       &Params::Entry::second) != 0;
    });
    values.resize(std::min(values.size(), kMostValues));
    return values;
  }

  const Failure& first_;
  const UsualValues& usual_;
  const Rerun& rerun_;
  const Rerun& at_stage_;
};

std::optional<Cause> cause_of_both(const Inquiry& inquiry, const Params& first) {
  std::optional<Cause> suspect = inquiry.cause_in(first);
  const std::optional<Params> second = suspect ? inquiry.second_case(first) : std::nullopt;
  if (!second) return std::nullopt;
  const std::optional<Cause> confirmed = inquiry.cause_in(*second, suspect);
  if (confirmed && confirmed->words == suspect->words) return suspect;
  // The first case may fit several mistakes, among which the larger one decides.
  if (const std::optional<Cause> other = inquiry.cause_in(*second)) {
    if (std::optional<Cause> of_both = inquiry.cause_in(first, other)) return of_both;
  }
  return confirmed ? suspect : std::nullopt;
}

}  // namespace

Failure explained(const Params& params, const Failure& failure, const UsualValues& usual,
                  const Rerun& rerun, const Rerun& at_stage) {
  if (failure.kind != FailureKind::kWrongValues && failure.kind != FailureKind::kWrongLayout)
    return failure;
  // No mistake has empty words, so this finds only the places.
  const std::optional<Failure> again = rerun(params, {.explain = true, .suspect = Cause{}}).failure;
  Failure result = again && again->kind == failure.kind ? *again : failure;
  Diagnosis& diagnosis = result.diagnosis;
  diagnosis.searched |= failure.kind == FailureKind::kWrongValues;
  if (!again && failure.kind == FailureKind::kWrongValues) {
    diagnosis.cause = {MistakeKind::kRace, "the same case passed when it was run again"};
  } else {
    diagnosis.cause = cause_of_both({failure, usual, rerun, at_stage}, params);
  }
  return result;
}

}  // namespace qc
