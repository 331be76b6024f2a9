#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "suites/harness/check/judge.hpp"

namespace qc {

/// Finds the words for where an output is wrong: the smallest part of its rows, and of its columns,
/// that holds every wrong element and is mostly wrong. Tails of tiles and strides need no naming.
class Places {
 public:
  /// Takes an index into the output as it was judged.
  using Members = std::function<bool(Index)>;

  /// `wrong` holds row-major positions, at least one.
  Places(const Grid<double>& actual, const std::vector<Index>& wrong, const Labels& labels);

  /// `name` is such as "the tokens of expert 3". Of equal parts, the first is used.
  void name_rows(const std::string& name, const Members& members) { rows_.offer(name, members); }
  void name_cols(const std::string& name, const Members& members) { cols_.offer(name, members); }

  /// Empty if there is no pattern.
  std::string describe() const;

 private:
  struct Axis {
    void offer(const std::string& name, const Members& members, Index least = 2);
    /// The best part, the regular ones included.
    std::string describe() const;

    std::string noun;
    /// The place of each index in the whole output.
    std::vector<Index> numbers;
    std::set<Index> wrong;
    std::string best;
    Index best_size = 0;
  };

  Axis rows_;
  Axis cols_;
  /// What all the wrong elements are, if they are alike.
  std::string likeness_;
};

}  // namespace qc
