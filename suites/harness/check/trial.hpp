#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "references/base/files.hpp"
#include "suites/harness/check/failure.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/harness/worker/implementation.hpp"

namespace qc {

class Diagnoser;
/// Tells a diagnoser what it knows of an output: its parts, and the mistakes that could have made
/// it wrong. It is called only to explain a failure. See diagnosis/diagnoser.hpp.
using Hypotheses = std::function<void(Diagnoser&)>;

/// What a case that passed has shown.
struct Evidence {
  /// Expectations that held. A case with none, unless declined, is a defect.
  Index checks = 0;
  /// It lay outside the declaration, and was refused.
  bool declined = false;
  /// See Comparison.
  double worst_ratio = 0;
  double slack = 0;
  /// Remarks that the run counts, such as what this case could not have seen.
  std::set<std::string> notes;
};

/// One run of one case: what a property calls the implementation through, and judges it with.
/// Every expectation throws Failure, which blames the last operation called.
class Trial {
 public:
  using Criterion = std::function<bool(const Grid<double>& actual, const Estimates& expected)>;

  /// `explain` asks for the slow search for a failure's cause.
  Trial(Implementation& implementation, Index seed, bool explain)
      : implementation_(implementation), schedule_(seed), explain_(explain) {}

  const Declaration& declaration() const { return implementation_.declaration(); }
  const ImplementationSpec& spec() const { return implementation_.spec(); }
  bool explains() const { return explain_; }
  /// A new empty folder, removed when the case ends.
  std::filesystem::path new_directory();

  Reply invoke(Call call);
  /// Later calls ask an emulated device for the opposite order of blocks and waves.
  void reverse_schedule() { schedule_ ^= 1; }
  /// Later calls are changed by this first, before any relay.
  void adjust_calls(std::function<void(Call&)> adjust) { adjust_ = std::move(adjust); }
  /// Later calls go to `relay`, which may change them on their way to the implementation.
  void relay_calls(std::function<Reply(Call)> relay) { relay_ = std::move(relay); }

  /// From now on expect_within() asks this, and not the bounds.
  void judge_by(Criterion accepts) { criterion_ = std::move(accepts); }
  /// Every element is within its bound, and an all-zero output would not have been.
  void expect_within(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                     const Hypotheses& hypotheses = {});
  /// Same type, shape and values; otherwise a wrong layout.
  void expect_same(const std::string& name, const Tensor& actual, const Tensor& expected,
                   const Hypotheses& hypotheses = {});
  /// `cause` is for an expectation whose failure proves one.
  void expect(bool holds, FailureKind kind, const std::string& otherwise,
              const std::optional<Cause>& cause = {});

  /// Runs `check`. If there is a reason why the case is not supported, a refusal passes too.
  void allow_refusal_if(const std::optional<std::string>& unsupported_reason,
                        const std::function<void()>& check);
  void note(std::string remark) { evidence_.notes.insert(std::move(remark)); }

  const Evidence& evidence() const { return evidence_; }

 private:
  Implementation& implementation_;
  Index schedule_;
  bool explain_;
  std::function<void(Call&)> adjust_;
  std::function<Reply(Call)> relay_;
  Criterion criterion_;
  std::string last_operation_;
  std::optional<TemporaryDirectory> scratch_;
  Index directories_ = 0;
  Evidence evidence_;
};

}  // namespace qc
