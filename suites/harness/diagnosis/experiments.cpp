#include "suites/harness/diagnosis/experiments.hpp"

#include <algorithm>
#include <cmath>

#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/harness/worker/guarded_buffer.hpp"

namespace qc {
namespace {

bool is_within(const Grid<double>& actual, const Estimates& expected) {
  return Comparison(actual, expected).passed();
}

Observation observation_of(const Transcript& transcript) {
  Observation seen;
  for (const auto& step : transcript) {
    if (const auto* call = std::get_if<Call>(&step)) {
      for (const Call::Argument& argument : call->arguments) {
        seen.far_offsets |=
            !argument.layout.strides.empty() && argument.layout.span_bytes() >= Index{1} << 31;
        if (argument.contents && size_of(argument.layout.dtype) == 2)
          seen.short_inputs.insert(argument.name);
      }
    } else if (const auto* reply = std::get_if<Reply>(&step)) {
      for (const auto& [name, output] : reply->outputs) seen.saw_poison |= holds_poison(output);
    } else if (const auto* held = std::get_if<ExpectedWithin>(&step)) {
      if (!is_within(held->actual, held->expected)) seen.wrong = {held->actual, held->expected};
    }
  }
  return seen;
}

/// Shows nothing if the property has no such case.
Observation observe(const Rerun& rerun, const Params& params,
                    const Experiments::Alteration& alter) try {
  Transcript transcript;
  // By the bounds alone: a changed case may be a weak one, and still shows whether it is wrong.
  const CaseResult result =
      rerun(params, {.interceptor = {alter, is_within}, .transcript = &transcript});
  Observation seen = observation_of(transcript);
  seen.passed = !result.failure && !result.skipped_because && !result.evidence.declined;
  return seen;
} catch (const InputError&) {
  return {};
}

}  // namespace

Experiments experiments_on(const Params& params, const UsualValues& usual, const Rerun& rerun) {
  return {params, usual, rerun, std::chrono::steady_clock::now() + kSearchBudget,
          observe(rerun, params, {})};
}

std::optional<Cause> race(const Experiments& experiments) {
  const Observation& first = experiments.first;
  if (!first.wrong) return std::nullopt;
  const Grid<double> right = values_of(first.wrong->expected);
  // The bit of 2 is left alone: it pads rows.
  for (const Index flip : {1, 4, 5}) {
    const Observation other = experiments.run(experiments.params, [=](Call& call) {
      call.set("schedule", call.attributes.integer("schedule") ^ flip);
    });
    const bool same_output = other.wrong && values_of(other.wrong->expected) == right;
    if ((other.passed || same_output) &&
        first.wrong->far_from(other.passed ? right : other.wrong->actual))
      return Cause{MistakeKind::kRace,
                   "the result changes from one launch to another, by more than rounding can"};
  }
  return std::nullopt;
}

bool Observation::Output::finite() const {
  return std::ranges::all_of(actual.cells(), [](double value) { return std::isfinite(value); });
}

bool Observation::Output::all_zero() const {
  return std::ranges::all_of(actual.cells(), [](double value) { return value == 0; });
}

bool Observation::Output::mostly_wrong() const {
  return 2 * Comparison(actual, expected).wrong().size() > actual.cells().size();
}

bool Observation::Output::far_from(const Grid<double>& other) const {
  // Another order of a sum that is too narrow moves a value by some bounds, but not by this much.
  constexpr double kBounds = 16;
  constexpr double kShareOfLargest = 0.03;
  double largest = 0;
  for (const Estimate& estimate : expected.cells())
    largest = std::max(largest, std::abs(estimate.value));
  for (Index i = 0; const Estimate& estimate : expected.cells()) {
    const double first = actual.cells()[i];
    const double second = other.cells()[i++];
    if (std::isfinite(first) != std::isfinite(second)) return true;
    if (std::abs(first - second) > std::max(kBounds * estimate.bound(), kShareOfLargest * largest))
      return true;
  }
  return false;
}

bool Observation::Output::looks_like_rounding() const {
  constexpr double kMostRelativeError = 0.03;
  constexpr Index kLeastElements = 16;
  double error_square = 0;
  double value_square = 0;
  Index larger = 0;
  Index smaller = 0;
  for (Index i = 0; const Estimate& estimate : expected.cells()) {
    const double error = actual.cells()[i++] - estimate.value;
    error_square += error * error;
    value_square += estimate.value * estimate.value;
    if (std::abs(error) > estimate.bound() / 4) ++(error * estimate.value > 0 ? larger : smaller);
  }
  const Index size = std::ssize(actual.cells());
  return size >= kLeastElements &&
         error_square <= kMostRelativeError * kMostRelativeError * value_square &&
         8 * (larger + smaller) >= size && 8 * std::min(larger, smaller) >= larger + smaller;
}

bool Observation::has_nan() const {
  return wrong &&
         std::ranges::any_of(wrong->actual.cells(), [](double value) { return std::isnan(value); });
}

Observation Experiments::run(const Params& changed, const Alteration& alter) const {
  if (std::chrono::steady_clock::now() >= deadline) return {};
  return observe(rerun, changed, alter);
}

bool Experiments::cured_by(const Params& changed, const Alteration& alter) const {
  // An output at the edge of its bounds may pass after any change.
  if (first.wrong && first.wrong->looks_like_rounding()) return false;
  return run(changed, alter).passed;
}

Params Experiments::with(std::string_view name, Params::Value value) const {
  return Params(params).set(name, std::move(value));
}

Words Experiments::other_values(std::string_view name) const {
  Words others;
  for (const Params::Value& value : usual.of(name)) {
    if (params.has(name) && value != params.value(name)) others.push_back(to_string(value));
  }
  return others;
}

}  // namespace qc
