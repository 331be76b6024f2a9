#include "suites/common/index_mistakes.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace qc {
namespace {

using enum MistakeKind;

/// Where a weight lies, and the sizes of the tables of its scale and its zero point.
struct Place {
  Index row;
  Index group;
  Index col;
  Index rows;
  Index groups;
  Index group_size;

  /// A row-major position in the tables.
  Index at(Index other_group) const { return row * groups + other_group; }
};

struct WrongIndex {
  /// With {0} for "scale" or "zero point".
  std::string words;
  std::function<Index(const Place&)> position;
};

std::vector<WrongIndex> wrong_indices() {
  using P = const Place&;
  std::vector<WrongIndex> all{
      {"each row's first {0} is used for all its groups", [](P p) { return p.at(0); }},
      {"each row's last {0} is used for all its groups", [](P p) { return p.at(p.groups - 1); }},
      {"one {0} is read for two groups", [](P p) { return p.at(p.group / 2 * 2); }},
      {"the last group of each row takes its neighbour's {0}",
       [](P p) { return p.at(std::min(p.group, std::max<Index>(p.groups - 2, 0))); }},
      {"each group takes the {0} of the one before",
       [](P p) { return p.at(std::max<Index>(p.group - 1, 0)); }},
      {"each group takes the {0} of the one before", [](P p) { return p.at(p.group - 1); }},
      {"each group takes the {0} of the one before",
       [](P p) { return p.at((p.group + p.groups - 1) % p.groups); }},
      {"each group takes the {0} of the next",
       [](P p) { return p.at(std::min(p.group + 1, p.groups - 1)); }},
      {"each group takes the {0} of the next", [](P p) { return p.at(p.group + 1); }},
      {"each group takes the {0} of the next", [](P p) { return p.at((p.group + 1) % p.groups); }},
      {"each row's {0}s are read in reverse", [](P p) { return p.at(p.groups - 1 - p.group); }},
      {"the {0}s of groups are swapped in pairs",
       [](P p) { return p.at(std::min(p.group ^ 1, p.groups - 1)); }},
      {"groups are taken to be twice as long, for the {0}s", [](P p) { return p.at(p.group / 2); }},
      {"each group's last weight takes the next {0}",
       [](P p) { return p.at(std::min((p.col + 1) / p.group_size, p.groups - 1)); }},
      {"each group's first weight takes the {0} before",
       [](P p) { return p.at((p.col - 1) / p.group_size); }},
      {"a {0} is found by the remainder of K's index, not the quotient",
       [](P p) { return p.at(p.col % p.groups); }},
      {"the first row of {0}s is used for all rows", [](P p) { return p.group; }},
      {"each row takes the {0}s of the next",
       [](P p) { return p.at(p.group + p.groups) % (p.rows * p.groups); }},
      {"each row takes the {0}s of the one before",
       [](P p) { return p.row == 0 ? p.group : p.at(p.group - p.groups); }},
      {"rows of {0}s are swapped in pairs", [](P p) { return (p.row ^ 1) * p.groups + p.group; }},
      {"one row of {0}s is read for two rows",
       [](P p) { return p.row / 2 * 2 * p.groups + p.group; }},
      {"rows of {0}s are taken to be one apart", [](P p) { return p.row + p.group; }},
      {"row-major {0}s are read as column-major", [](P p) { return p.group * p.rows + p.row; }},
      {"column-major {0}s are read as row-major",
       [](P p) { return p.at(p.group) % p.rows * p.groups + p.at(p.group) / p.rows; }},
  };
  for (const Index size : {128, 64, 32}) {
    const std::string words = fmt::format("groups are taken to be {} long, for the {{0}}s", size);
    all.push_back({words, [=](P p) { return p.at(std::min(p.col / size, p.groups - 1)); }});
    all.push_back({words, [=](P p) { return (p.at(0) * p.group_size + p.col) / size; }});
  }
  return all;
}

WeightMistake misplaced(const WrongIndex& wrong, bool scales, bool zeros) {
  const char* noun = !zeros ? "scale" : scales ? "scale and zero point" : "zero point";
  const auto applies = [=](const WeightMatrix& matrix) {
    const QuantizedMatrix* logical = quantized_of(matrix);
    return logical != nullptr && logical->scheme.quantized() &&
           !(zeros && logical->scheme.weights.symmetric);
  };
  const auto misread = [=, position = wrong.position](StoredRow& row) {
    const QuantizedMatrix& logical = *row.logical;
    const Index group_size = logical.scheme.weights.group_size;
    for (Index col = 0; col < row.size(); ++col) {
      const Index read = std::clamp<Index>(
          position({logical.block_of(row.index), logical.group_map[col], col, logical.scales.rows(),
                    logical.groups(), group_size == 0 ? row.size() : group_size}),
          0, std::ssize(logical.scales.cells()) - 1);
      if (scales) row.scales[col] = logical.scales.cells()[read];
      if (zeros) row.zeros[col] = logical.zeros.cells()[read];
    }
  };
  return {{scales ? kScaleLayout : kZeroPoint, fmt::format(fmt::runtime(wrong.words), noun)},
          applies,
          misread};
}

}  // namespace

std::vector<WeightMistake> table_mistakes() {
  std::vector<WeightMistake> mistakes;
  for (const auto& [scales, zeros] :
       {std::pair(true, false), std::pair(false, true), std::pair(true, true)}) {
    for (const WrongIndex& wrong : wrong_indices())
      mistakes.push_back(misplaced(wrong, scales, zeros));
  }
  return mistakes;
}

std::vector<WeightMistake> loop_mistakes() {
  std::vector<WeightMistake> mistakes;
  // `is_hit` gets an index along K, K itself, and the size of a group.
  const auto add = [&](const std::string& words, double times, Index least_k, auto is_hit) {
    const auto misread = [=](StoredRow& row) {
      const Index group = row.logical == nullptr ? 0 : row.logical->scheme.weights.group_size;
      for (Index col = 0; col < row.size(); ++col) {
        if (is_hit(col, row.size(), group == 0 ? row.size() : group)) row.scales[col] *= times;
      }
    };
    mistakes.push_back({{kUninitialised, words + (times == 0 ? " is left out" : " is added twice")},
                        [=](const WeightMatrix& matrix) { return matrix.cols() > least_k; },
                        misread});
  };
  for (const double times : {0, 2}) {
    add("the last element of K", times, 1, [](Index col, Index k, Index) { return col == k - 1; });
    add("the first element of K", times, 1, [](Index col, Index, Index) { return col == 0; });
    add("the last element of each group", times, 1,
        [](Index col, Index, Index group) { return (col + 1) % group == 0; });
    add("the first element of each group", times, 1,
        [](Index col, Index, Index group) { return col % group == 0; });
    add("the last group of K", times, 1,
        [](Index col, Index k, Index group) { return col / group == (k - 1) / group; });
    add("the first group of K", times, 1,
        [](Index col, Index, Index group) { return col < group; });
    for (const Index tile : {256, 128, 64, 32, 16, 8, 4}) {
      add(fmt::format("the part of K past the last multiple of {}", tile), times, tile,
          [=](Index col, Index k, Index) { return col >= k / tile * tile; });
      add(fmt::format("the last tile of {} along K, whole or not,", tile), times, tile,
          [=](Index col, Index k, Index) { return col / tile == (k - 1) / tile; });
    }
  }
  add("each group of K but the last", 0, 1,
      [](Index col, Index k, Index group) { return col / group != (k - 1) / group; });
  add("each group of K but the first", 0, 1,
      [](Index col, Index, Index group) { return col >= group; });
  add("every other element of K", 0, 1, [](Index col, Index, Index) { return col % 2 == 1; });
  add("every other group of K", 0, 1,
      [](Index col, Index, Index group) { return col / group % 2 == 1; });
  add("the second half of K", 0, 1, [](Index col, Index k, Index) { return col >= k / 2; });
  for (const Index most : {4096, 2048, 1024, 512, 256, 128, 64, 32}) {
    add(fmt::format("all of K past the first {}", most), 0, most,
        [=](Index col, Index, Index) { return col >= most; });
    add(fmt::format("each group past its first {}", most), 0, most,
        [=](Index col, Index, Index group) { return col % group >= most; });
  }
  return mistakes;
}

}  // namespace qc
