#include "suites/harness/diagnosis/diagnoser.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <cstdlib>
#include <string_view>

#include "references/base/text.hpp"
#include "suites/harness/diagnosis/output_mistakes.hpp"

namespace qc {
namespace {

constexpr std::string_view kInPart = "in part of the output, ";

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

}  // namespace

Diagnoser::Diagnoser(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                     std::optional<Cause> suspect, std::chrono::steady_clock::duration budget)
    : actual_(actual),
      expected_(expected),
      comparison_(actual, expected),
      places_(actual, comparison_.wrong(), labels),
      deadline_(std::chrono::steady_clock::now() + budget),
      suspect_(std::move(suspect)) {}

bool Diagnoser::open() const {
  return !cause_ && std::chrono::steady_clock::now() < deadline_;
}

void Diagnoser::consider(const Cause& cause, const std::function<Estimates()>& outcome) {
  if (!open() || (suspect_ && !is_same_mistake(cause, *suspect_))) return;
  const Estimates mistaken = outcome();
  if (mistaken.rows() != actual_.rows() || mistaken.cols() != actual_.cols()) return;
  const std::optional<Index> witnesses =
      witnesses_to(mistaken, actual_, expected_, comparison_.wrong());
  if (!witnesses) return;
  if (std::ranges::equal(actual_.cells(), mistaken.cells(), matches)) {
    // Many mistakes give nothing but zeros, or NaNs.
    const auto is_blank = [](double value) { return value == 0 || std::isnan(value); };
    if (!std::ranges::all_of(actual_.cells(), is_blank)) cause_ = cause;
  } else if (!partial_cause_ && *witnesses >= kConvincingElements) {
    partial_cause_ = {cause.kind, std::string(kInPart) + cause.words};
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
  if (!cause_ && (!suspect_ || is_same_mistake(cause, *suspect_))) cause_ = cause;
}

Diagnosis Diagnoser::diagnosis() const {
  return {.where = places_.describe(), .cause = cause_ ? cause_ : partial_cause_, .searched = true};
}

Diagnosis diagnose(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                   const Hypotheses& hypotheses, const std::optional<Cause>& suspect) {
  Diagnoser diagnoser(actual, expected, labels, suspect);
  if (hypotheses) hypotheses(diagnoser);
  consider_output_mistakes(diagnoser);
  return diagnoser.diagnosis();
}

bool is_same_mistake(const Cause& one, const Cause& other) {
  const auto words_of = [](std::string_view text) {
    return split(text.substr(text.starts_with(kInPart) ? kInPart.size() : 0), ' ');
  };
  const auto is_near = [](std::string_view left, std::string_view right) {
    const double first = std::strtod(std::string(left).c_str(), nullptr);
    const double second = std::strtod(std::string(right).c_str(), nullptr);
    // A factor near 1 counts by its distance from 1.
    return left == right ||
           (left.find('.') != std::string_view::npos && first != 0 &&
            std::abs(first - second) <= 0.05 * std::min(std::abs(first), std::abs(first - 1)));
  };
  return one.kind == other.kind &&
         std::ranges::equal(words_of(one.words), words_of(other.words), is_near);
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

double reinterpreted(double value, DType stored, DType read) {
  std::array<std::byte, sizeof(double)> bytes{};
  store_element(stored, value, bytes.data());
  return load_element(read, bytes.data());
}

Estimates scaled(Estimates estimates, double factor) {
  for (Estimate& cell : estimates.cells())
    cell = {cell.value * factor, cell.worst * std::abs(factor), cell.variance * factor * factor};
  return estimates;
}

}  // namespace qc
