#include "suites/harness/check/judge.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include <fmt/core.h>

namespace qc {
namespace {

/// Among more outputs than this, a correct kernel's largest error grows, so the bound does too.
constexpr std::size_t kManyOutputs = 1'000'000;
constexpr int kMostRunsShown = 4;

/// "every row", "row 3" or "rows 0-7, 12, ... (20 of 64)".
std::string describe_indices(const std::set<Index>& indices, Index total, const std::string& noun) {
  if (indices.size() == 1) return fmt::format("{} {}", noun, *indices.begin());
  if (std::ssize(indices) == total) return "every " + noun;
  std::string runs;
  int shown = 0;
  for (const Index first : indices) {
    if (indices.contains(first - 1)) continue;
    runs += shown == 0 ? "" : ", ";
    if (++shown > kMostRunsShown) {
      runs += "...";
      break;
    }
    Index last = first;
    while (indices.contains(last + 1)) ++last;
    runs += last == first ? std::to_string(first) : fmt::format("{}-{}", first, last);
  }
  return fmt::format("{}s {} ({} of {})", noun, runs, indices.size(), total);
}

}  // namespace

Comparison::Comparison(const Grid<double>& actual, const Estimates& expected)
    : actual_(actual),
      expected_(expected),
      sigmas_(actual.cells().size() > kManyOutputs ? kSigmas + 1 : kSigmas) {
  for (Index position = 0; position < std::ssize(actual.cells()); ++position) {
    const double ratio = ratio_at(position);
    if (!(ratio <= 1)) wrong_.push_back(position);
    if (ratio > worst_ratio_) {
      worst_ratio_ = ratio;
      worst_ = position;
    }
  }
}

double Comparison::median_slack() const {
  std::vector<double> slacks;
  for (const Estimate& estimate : expected_.cells()) {
    if (estimate.value != 0) slacks.push_back(estimate.bound(sigmas_) / std::abs(estimate.value));
  }
  return median_of(std::move(slacks));
}

bool Comparison::zeros_would_pass() const {
  return std::ranges::all_of(expected_.cells(), [&](const Estimate& estimate) {
    return std::abs(estimate.value) <= estimate.bound(sigmas_);
  });
}

std::string Comparison::describe(const Labels& labels) const {
  std::set<Index> rows;
  std::set<Index> cols;
  for (const Index position : wrong_) {
    rows.insert(labels.row_number(position / actual_.cols()));
    cols.insert(labels.col_number(position % actual_.cols()));
  }
  return fmt::format("{} of {} elements of {} are wrong, in {} and {}\nfirst: {}\nworst: {}",
                     wrong_.size(), actual_.cells().size(), labels.tensor,
                     describe_indices(rows, actual_.rows(), labels.row),
                     describe_indices(cols, actual_.cols(), labels.col),
                     element(wrong_.front(), labels), element(worst_, labels));
}

ErrorMap Comparison::error_map(const Labels& labels) const {
  const auto axis = [](const std::string& name, Index size) {
    return ErrorMap::Axis{name, size, ceil_div(size, ErrorMap::kMostCells)};
  };
  ErrorMap map{labels.tensor, axis(labels.row, labels.row_number(actual_.rows() - 1) + 1),
               axis(labels.col, labels.col_number(actual_.cols() - 1) + 1)};
  map.ratios = {ceil_div(map.row.size, map.row.step), ceil_div(map.col.size, map.col.step)};
  for (Index position = 0; position < std::ssize(actual_.cells()); ++position) {
    float& cell = map.ratios(labels.row_number(position / actual_.cols()) / map.row.step,
                             labels.col_number(position % actual_.cols()) / map.col.step);
    cell = std::max(cell, static_cast<float>(ratio_at(position)));
  }
  return map;
}

double Comparison::ratio_at(Index position) const {
  const Estimate& estimate = expected_.cells()[position];
  const double error = std::abs(actual_.cells()[position] - estimate.value);
  if (error == 0) return 0;
  return std::isfinite(error) ? error / estimate.bound(sigmas_)
                              : std::numeric_limits<double>::infinity();
}

std::string Comparison::element(Index position, const Labels& labels) const {
  const Estimate& estimate = expected_.cells()[position];
  return fmt::format("{} {}, {} {}: expected {:.6g}, got {:.6g}, allowed {:.3g} either way",
                     labels.row, labels.row_number(position / actual_.cols()), labels.col,
                     labels.col_number(position % actual_.cols()), estimate.value,
                     actual_.cells()[position], estimate.bound(sigmas_));
}

double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace qc
