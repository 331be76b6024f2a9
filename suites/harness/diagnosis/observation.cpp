#include "suites/harness/diagnosis/observation.hpp"

#include <algorithm>
#include <cmath>

#include "suites/harness/run/runner.hpp"
#include "suites/harness/worker/guarded_buffer.hpp"

namespace qc {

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

Observation observe(const Property& property, const Params& params, Implementation& implementation,
                    const std::function<void(Call&)>& alter) {
  Observation seen;
  Property watched = property;
  watched.check = [&](const Params& same, Trial& trial) {
    trial.relay_calls([&](Call call) {
      if (alter) alter(call);
      for (const Call::Argument& argument : call.arguments) {
        seen.far_offsets |=
            !argument.layout.strides.empty() && argument.layout.span_bytes() >= Index{1} << 31;
        if (argument.contents && size_of(argument.layout.dtype) == 2)
          seen.short_inputs.insert(argument.name);
      }
      Reply reply = implementation.invoke(call);
      for (const auto& [name, output] : reply.outputs) seen.saw_poison |= holds_poison(output);
      return reply;
    });
    trial.judge_by([&](const Grid<double>& actual, const Estimates& expected) {
      if (!Comparison(actual, expected).passed()) seen.wrong = {actual, expected};
      return !seen.wrong;
    });
    property.check(same, trial);
  };
  try {
    const CaseResult result = run_case_in_place(watched, params, implementation);
    seen.passed = !result.failure && !result.skipped_because && !result.evidence.declined;
  } catch (const InputError&) {
    return {};
  }
  return seen;
}

}  // namespace qc
