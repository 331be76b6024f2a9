#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "suites/harness/check/trial.hpp"
#include "suites/harness/diagnosis/places.hpp"

namespace qc {

/// No new step of a search begins after this long.
inline constexpr std::chrono::seconds kSearchBudget{10};

/// So many elements do not agree with a mistake by chance.
inline constexpr Index kConvincingElements = 8;

/// The search for why one output is wrong. It knows the output and its reference, and nothing of
/// the implementation. Of the causes that fit, the first that is offered is named.
class Diagnoser {
 public:
  using Cells = std::function<bool(Index row, Index col)>;

  /// The first three must outlive this. With a suspect, no other cause is considered.
  Diagnoser(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
            std::optional<Cause> suspect = {},
            std::chrono::steady_clock::duration budget = kSearchBudget);

  const Grid<double>& actual() const { return actual_; }
  const Estimates& expected() const { return expected_; }
  /// For naming the parts of the output.
  Places& places() { return places_; }
  /// No cause is named yet, and there is time left.
  bool open() const;

  /// `outcome` is the reference with the mistake made, in which a NaN stands for any value that is
  /// not finite. It fits if it reproduces the output, or failing all others, the wrong part of it.
  void consider(const Cause& cause, const std::function<Estimates()>& outcome);
  /// For a mistake that spoils known elements in no known way. It fits if they are the wrong ones.
  void consider_cells(const Cause& cause, const Cells& spoiled);
  /// For a cause that the caller has proved.
  void conclude(const Cause& cause);

  Diagnosis diagnosis() const;

 private:
  const Grid<double>& actual_;
  const Estimates& expected_;
  Comparison comparison_;
  Places places_;
  std::chrono::steady_clock::time_point deadline_;
  std::optional<Cause> suspect_;
  std::optional<Cause> cause_;
  std::optional<Cause> partial_cause_;
};

/// For an output that does not match `expected`: asks `suspects`, then tries the mistakes that any
/// output can show.
Diagnosis diagnose(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                   const Hypotheses& hypotheses, const std::optional<Cause>& suspect = {});

/// Whether two cases' causes are one: in all of the output or in a part, and by nearly the same
/// factor.
bool is_same_mistake(const Cause& one, const Cause& other);

/// For a tensor that was only to be moved: if it has the right elements in another order, that is
/// a mistake of this kind.
Hypotheses reordering_hypotheses(MistakeKind kind);

/// For a failure with a checkpoint that was given without all of some tensor.
Diagnosis of_unloaded_tensor(const Failure& failure);

/// A value's bits in one type, read as another of the same size.
double reinterpreted(double value, DType stored, DType read);

/// Every value, with its error, times `factor`.
Estimates scaled(Estimates estimates, double factor);

}  // namespace qc
