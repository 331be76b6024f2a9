#include "suites/harness/diagnosis/diagnoser.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

#include <fmt/core.h>

namespace qc {
namespace {

/// So many elements do not agree with a mistake by chance.
constexpr Index kConvincingElements = 8;

bool matches(double actual, const Estimate& estimate) {
  if (std::isnan(estimate.value)) return !std::isfinite(actual);
  return std::abs(actual - estimate.value) <= estimate.bound();
}

/// Whether a mistake accounts for the wrong elements, and how many of them say so.
std::optional<Index> witnesses_to(const Estimates& mistaken, const Grid<double>& actual,
                                  const Estimates& expected, const std::vector<Index>& wrong) {
  Index witnesses = 0;
  double error = 0;
  double unexplained = 0;
  for (const Index position : wrong) {
    const double value = actual.cells()[position];
    const Estimate& estimate = mistaken.cells()[position];
    if (!matches(value, estimate)) return std::nullopt;
    if (!std::isfinite(value)) continue;
    error += std::abs(value - expected.cells()[position].value);
    unexplained += std::abs(value - estimate.value);
    // Many mistakes give a zero, and a wide bound takes anything.
    if (std::abs(estimate.value) > 2 * estimate.bound()) ++witnesses;
  }
  // An output that is just outside its bounds is inside those of many a small change.
  if (unexplained > error / 2) return std::nullopt;
  return witnesses;
}

void consider_transposition(Diagnoser& diagnoser) {
  const Estimates& expected = diagnoser.expected();
  diagnoser.consider({MistakeKind::kScaleLayout, "the output is written column by column"}, [&] {
    Estimates transposed = expected;
    for (Index i = 0; Estimate& cell : transposed.cells()) {
      cell = expected(i % expected.rows(), i / expected.rows());
      ++i;
    }
    return transposed;
  });
}

void consider_constant_factor(Diagnoser& diagnoser) {
  double product = 0;
  double square = 0;
  for (Index i = 0; const Estimate& estimate : diagnoser.expected().cells()) {
    product += estimate.value * diagnoser.actual().cells()[i++];
    square += estimate.value * estimate.value;
  }
  const double fitted = product / square;
  if (!std::isnormal(fitted)) return;
  const auto consider = [&](double factor) {
    diagnoser.consider(
        {MistakeKind::kScaleEncoding,
         fmt::format(
             "a scale is off by a constant factor: values are {:.4g} times what they should be",
             factor)},
        [&] { return scaled(diagnoser.expected(), factor); });
  };
  consider(std::copysign(std::exp2(std::round(std::log2(std::abs(fitted)))), fitted));
  // In a single row, any other factor may as well be that row's own, such as a router weight.
  if (diagnoser.actual().rows() > 1 &&
      std::ssize(diagnoser.actual().cells()) >= kConvincingElements)
    consider(fitted);
}

}  // namespace

Diagnoser::Diagnoser(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                     std::chrono::steady_clock::duration budget)
    : actual_(actual),
      expected_(expected),
      comparison_(actual, expected),
      places_(actual, comparison_.wrong(), labels),
      deadline_(std::chrono::steady_clock::now() + budget) {}

bool Diagnoser::open() const {
  return !cause_ && std::chrono::steady_clock::now() < deadline_;
}

void Diagnoser::consider(const Cause& cause, const std::function<Estimates()>& outcome) {
  if (!open()) return;
  const Estimates mistaken = outcome();
  if (mistaken.rows() != actual_.rows() || mistaken.cols() != actual_.cols()) return;
  const std::optional<Index> witnesses =
      witnesses_to(mistaken, actual_, expected_, comparison_.wrong());
  if (!witnesses) return;
  if (std::ranges::equal(actual_.cells(), mistaken.cells(), matches)) {
    const auto is_zero = [](double value) { return value == 0; };
    if (!std::ranges::all_of(actual_.cells(), is_zero)) cause_ = cause;
  } else if (!partial_cause_ && *witnesses >= kConvincingElements) {
    partial_cause_ = {cause.kind, "in part of the output, " + cause.words};
  }
}

void Diagnoser::consider_cells(const Cause& cause, const Cells& spoiled) {
  std::vector<Index> positions;
  for (Index position = 0; position < std::ssize(actual_.cells()); ++position) {
    if (spoiled(position / actual_.cols(), position % actual_.cols()))
      positions.push_back(position);
  }
  if (positions == comparison_.wrong()) conclude(cause);
}

void Diagnoser::conclude(const Cause& cause) {
  if (!cause_) cause_ = cause;
}

Diagnosis Diagnoser::diagnosis() const {
  return {.where = places_.describe(), .cause = cause_ ? cause_ : partial_cause_, .searched = true};
}

Diagnosis diagnose(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                   const Hypotheses& hypotheses) {
  Diagnoser diagnoser(actual, expected, labels);
  if (hypotheses) hypotheses(diagnoser);
  consider_transposition(diagnoser);
  consider_constant_factor(diagnoser);
  return diagnoser.diagnosis();
}

Hypotheses reordering_hypotheses(MistakeKind kind) {
  return [kind](Diagnoser& diagnoser) {
    const auto sorted = [](Grid<double> values) {
      std::ranges::sort(values.cells(), [](double left, double right) {
        return std::strong_order(left, right) < 0;
      });
      return values;
    };
    if (sorted(diagnoser.actual()) == sorted(values_of(diagnoser.expected())))
      diagnoser.conclude({kind, "the elements are right, and in another order"});
  };
}

Diagnosis of_unloaded_tensor(const Failure& failure) {
  Diagnosis diagnosis = failure.diagnosis;
  diagnosis.cause = {MistakeKind::kUninitialised, "memory that nothing was loaded into is used"};
  return diagnosis;
}

Estimates scaled(Estimates estimates, double factor) {
  for (Estimate& cell : estimates.cells())
    cell = {cell.value * factor, cell.worst * std::abs(factor), cell.variance * factor * factor};
  return estimates;
}

}  // namespace qc
