#include "suites/harness/diagnosis/output_mistakes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace qc {
namespace {

using enum MistakeKind;

void consider_each(Diagnoser& diagnoser, const Cause& cause,
                   const std::function<Estimate(Index row, Index col)>& element) {
  diagnoser.consider(cause, [&] {
    Estimates mistaken = diagnoser.expected();
    for (Index i = 0; Estimate& cell : mistaken.cells()) {
      cell = element(i / mistaken.cols(), i % mistaken.cols());
      ++i;
    }
    return mistaken;
  });
}

void consider_places(Diagnoser& diagnoser) {
  const Estimates& right = diagnoser.expected();
  const Index rows = right.rows();
  const Index cols = right.cols();
  const auto consider = [&](MistakeKind kind, const char* words, const auto& element) {
    consider_each(diagnoser, {kind, words}, element);
  };
  consider(kScaleLayout, "the output is written column by column", [&](Index row, Index col) {
    return right((row * cols + col) % rows, (row * cols + col) / rows);
  });
  consider(kPackedLayout, "the output's columns are swapped in pairs",
           [&](Index row, Index col) { return right(row, std::min(col ^ 1, cols - 1)); });
  consider(kPackedLayout, "the output's columns are in reverse",
           [&](Index row, Index col) { return right(row, cols - 1 - col); });
  consider(kScaleLayout, "every row of the output is the first",
           [&](Index, Index col) { return right(0, col); });
  consider(kScaleLayout, "each row of the output is the one before",
           [&](Index row, Index col) { return right(std::max<Index>(row - 1, 0), col); });
  consider(kScaleLayout, "the output's rows are in reverse",
           [&](Index row, Index col) { return right(rows - 1 - row, col); });
  for (const Index tile : {4, 8, 16, 32, 64, 128}) {
    consider_each(diagnoser,
                  {kScaleLayout, fmt::format("the first {} rows of the output repeat", tile)},
                  [&](Index row, Index col) { return right(row % tile, col); });
  }
}

void consider_missing_ends(Diagnoser& diagnoser) {
  const Grid<double>& actual = diagnoser.actual();
  Index rows = 0;
  Index cols = 0;
  for (Index i = 0; i < std::ssize(actual.cells()); ++i) {
    if (actual.cells()[i] == 0) continue;
    rows = i / actual.cols() + 1;
    cols = std::max(cols, i % actual.cols() + 1);
  }
  consider_each(diagnoser, {kUninitialised, "the last rows of the output are not computed"},
                [&](Index row, Index col) {
                  return row < rows ? diagnoser.expected()(row, col) : Estimate{};
                });
  consider_each(diagnoser, {kUninitialised, "the last columns of the output are not computed"},
                [&](Index row, Index col) {
                  return col < cols ? diagnoser.expected()(row, col) : Estimate{};
                });
}

void consider_running_sums(Diagnoser& diagnoser) {
  const Estimates& right = diagnoser.expected();
  const Grid<double>& actual = diagnoser.actual();
  // What was stored before has been rounded, which the sum that it was read from had not.
  const auto added_to = [](double before, Estimate cell) {
    cell.value += before;
    cell.add_error(std::ldexp(std::abs(before) + std::abs(cell.value), -7));
    return cell;
  };
  consider_each(diagnoser, {kUninitialised, "sums are not cleared from one row to the next"},
                [&](Index row, Index col) {
                  return row == 0 ? right(row, col)
                                  : added_to(actual(row - 1, col), right(row, col));
                });
  consider_each(diagnoser, {kUninitialised, "sums are not cleared from one column to the next"},
                [&](Index row, Index col) {
                  return col == 0 ? right(row, col)
                                  : added_to(actual(row, col - 1), right(row, col));
                });
}

void consider_epilogues(Diagnoser& diagnoser) {
  const auto mapped = [&](const Cause& cause, const std::function<double(double)>& map) {
    consider_each(diagnoser, cause, [&](Index row, Index col) {
      const Estimate& cell = diagnoser.expected()(row, col);
      const double value = map(cell.value);
      Estimate result{value};
      result.add_error(std::max(std::abs(map(cell.value + cell.bound()) - value),
                                std::abs(map(cell.value - cell.bound()) - value)));
      return result;
    });
  };
  mapped({kActivation, "negative outputs are set to zero"},
         [](double value) { return std::max(value, 0.0); });
  mapped({kActivation, "the signs of the outputs are lost"},
         [](double value) { return std::abs(value); });
  double largest = 0;
  for (const double value : diagnoser.actual().cells())
    largest = std::max(largest, std::abs(value));
  if (std::isnormal(largest)) {
    mapped({kOverflow, fmt::format("outputs are clamped at {:.4g}", largest)},
           [=](double value) { return std::clamp(value, -largest, largest); });
  }
  for (const auto& [stored, read] :
       {std::pair(DType::kF16, DType::kBF16), std::pair(DType::kBF16, DType::kF16)}) {
    mapped({kScaleEncoding,
            fmt::format("the output is stored as {}, not {}", name_of(stored), name_of(read))},
           [from = stored, to = read](double value) { return reinterpreted(value, from, to); });
  }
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
        {kScaleEncoding,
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

void consider_output_mistakes(Diagnoser& diagnoser) {
  consider_places(diagnoser);
  consider_constant_factor(diagnoser);
  consider_missing_ends(diagnoser);
  consider_running_sums(diagnoser);
  consider_epilogues(diagnoser);
}

}  // namespace qc
