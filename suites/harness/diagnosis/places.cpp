#include "suites/harness/diagnosis/places.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace qc {
namespace {

/// Some elements of a faulty part are right by chance.
constexpr double kLeastWrongShare = 0.75;
/// Fewer do not show a period.
constexpr Index kLeastRepeats = 3;

std::string likeness_of(const Grid<double>& actual, const std::vector<Index>& wrong) {
  const auto all = [&](bool (*is)(double)) {
    return std::ranges::all_of(wrong, [&](Index position) { return is(actual.cells()[position]); });
  };
  if (all([](double value) { return value == 0; })) return "zero";
  if (all([](double value) { return std::isnan(value); })) return "NaN";
  if (all([](double value) { return !std::isfinite(value); })) return "infinite or NaN";
  return "";
}

}  // namespace

Places::Places(const Grid<double>& actual, const std::vector<Index>& wrong, const Labels& labels)
    : rows_{labels.row}, cols_{labels.col}, likeness_(likeness_of(actual, wrong)) {
  for (Index row = 0; row < actual.rows(); ++row) rows_.numbers.push_back(labels.row_number(row));
  for (Index col = 0; col < actual.cols(); ++col) cols_.numbers.push_back(labels.col_number(col));
  for (const Index position : wrong) {
    rows_.wrong.insert(position / actual.cols());
    cols_.wrong.insert(position % actual.cols());
  }
}

std::string Places::describe() const {
  std::vector<std::string> parts{rows_.describe(), cols_.describe()};
  std::erase(parts, "");
  std::string text = parts.empty() ? "" : fmt::format("only in {}", fmt::join(parts, ", and "));
  if (likeness_.empty()) return text;
  return fmt::format("{}{}every wrong element is {}", text, text.empty() ? "" : "; ", likeness_);
}

void Places::Axis::offer(const std::string& name, const Members& members, Index least) {
  if (!std::ranges::all_of(wrong, members)) return;
  Index size = 0;
  for (Index index = 0; index < std::ssize(numbers); ++index) size += members(index) ? 1 : 0;
  const bool telling =
      size >= least && size < std::ssize(numbers) &&
      static_cast<double>(wrong.size()) >= kLeastWrongShare * static_cast<double>(size);
  if (!telling || (!best.empty() && size >= best_size)) return;
  best = name;
  best_size = size;
}

std::string Places::Axis::describe() const {
  Axis axis = *this;
  const Index size = numbers.back() + 1;
  for (const Index tile : {256, 128, 64, 32, 16, 8}) {
    axis.offer(
        fmt::format("the tail of the {}s, past the last multiple of {}", noun, tile),
        [&](Index index) { return numbers[index] >= size / tile * tile; }, 1);
  }
  for (const Index tile : {256, 128, 64, 32, 16, 8}) {
    axis.offer(fmt::format("the {}s after the first {}", noun, tile),
               [&](Index index) { return numbers[index] >= tile; });
  }
  const Index first = numbers[*wrong.begin()];
  for (const Index period : {2, 4, 8, 16, 32, 64}) {
    const Index phase = first % period;
    axis.offer(
        period == 2 ? fmt::format("the {} {}s", phase == 0 ? "even" : "odd", noun)
                    : fmt::format("every {}th {}, from {}", period, noun, phase),
        [&](Index index) { return numbers[index] % period == phase; }, kLeastRepeats);
  }
  // A run to the end says less than a part that was named, however tight it is.
  if (axis.best.empty() && 2 * first >= size) {
    axis.offer(fmt::format("the last {} {}s", size - first, noun),
               [&](Index index) { return numbers[index] >= first; });
  }
  return axis.best;
}

}  // namespace qc
