// A case as data: its calls, their replies, and what was expected of them. Diagnosis reads it, and
// `export` makes a test of it.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "references/bounds/estimate.hpp"
#include "suites/harness/worker/implementation.hpp"

namespace qc {

/// Values that were read from replies, and the bounds that they were held to.
struct ExpectedWithin {
  std::string tensor;
  Grid<double> actual;
  Estimates expected;
};

/// A tensor that was read from replies, and the one that it had to equal.
struct ExpectedSame {
  std::string tensor;
  Tensor actual;
  Tensor expected;
};

/// The last reply chose some different places in each row, and gave each a weight.
struct ExpectedChoices {
  /// Outputs of one shape.
  std::string choices;
  std::string weights;
  /// For each row and place, the column of `expected` that its weight is added to. Places that are
  /// as good as each other share one.
  Grid<Index> columns;
  Estimates expected;
  /// Rows past those of `expected` must hold -1. Otherwise they may choose any places.
  bool rest_unchosen = false;
};

/// The last reply gave a tensor that the implementation allocated. Empty strides may be any.
struct ExpectedLayout {
  std::string tensor;
  StridedLayout layout;
};

/// All of the latest value of a fact matches a regular expression, in the syntax that ECMAScript
/// and Python share.
struct ExpectedFact {
  std::string name;
  std::string pattern;
};

/// A fact of the last reply is a count, which has grown or not since its operation's call before.
struct ExpectedCount {
  std::string name;
  bool grows = false;
};

/// The ways in which the steps up to the next EndOfStops may rightly end early. "*" stands for any
/// operation.
struct Stops {
  /// The operations that may refuse, and those that may end in an error.
  Words refusing{"*"};
  Words failing;
  /// To run to the end is wrong.
  bool required = false;
};
struct EndOfStops {};

/// The calls that follow go to a second worker.
struct NewWorker {
  ImplementationSpec spec;
};

/// The values that were judged last were wrong, and a tolerant trial went on.
struct Tolerated {};

using TranscriptStep =
    std::variant<Call, Reply, ExpectedWithin, ExpectedSame, ExpectedChoices, ExpectedLayout,
                 ExpectedFact, ExpectedCount, Stops, EndOfStops, NewWorker, Tolerated>;
using Transcript = std::vector<TranscriptStep>;

}  // namespace qc
