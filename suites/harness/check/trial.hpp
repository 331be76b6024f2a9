#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <typeinfo>
#include <vector>

#include "references/base/files.hpp"
#include "suites/harness/check/failure.hpp"
#include "suites/harness/check/gain.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/harness/check/transcript.hpp"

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
  /// Each value that a reply gave the fact `kernel`.
  std::set<std::string> kernels;
  /// One for each output that was held to its reference.
  GainGroups gains;
  InstructionCounts instructions;
};

/// How one case ended. With neither a failure nor a reason to skip, it passed.
struct CaseResult {
  std::optional<Failure> failure;
  std::optional<std::string> skipped_because;
  Evidence evidence;
};

/// Stands between a property and the harness. Any member may be empty.
struct Interceptor {
  /// Changes a call on its way to the implementation.
  std::function<void(Call&)> adjust;
  /// Judges an output in place of its bounds.
  std::function<bool(const Grid<double>& actual, const Estimates& expected)> accepts;
  /// Changes a reply on its way back.
  std::function<void(Reply&)> restore;
};

struct TrialOptions {
  /// Asks for the slow search for a failure's cause.
  bool explain = false;
  Interceptor interceptor;
  /// Where to record the case. It keeps every tensor alive, so most cases have none.
  Transcript* transcript = nullptr;
  /// That search tries only this cause.
  std::optional<Cause> suspect;
  /// Gives each reply, by calling the implementation or in another way.
  std::function<Reply(const Call&, Implementation&)> answer;
  /// Wrong values do not end the case, so that all of it is recorded.
  bool tolerant = false;
};

/// As Implementation::invoke(). But the poison of an FP8 output is a NaN that a kernel may write
/// too, such as 0x80 in FNUZ, so a second call on an output of zeros tells the two apart.
Reply invoke_telling_nans(Implementation& implementation, const Call& call);

/// One run of one case: what a property calls the implementation through, and judges it with.
/// Every expectation throws Failure, which blames the last operation called.
class Trial {
 public:
  Trial(Implementation& implementation, Index seed, TrialOptions options = {})
      : implementation_(implementation),
        schedule_(seed),
        options_(std::move(options)),
        interceptors_{options_.interceptor} {}

  const Declaration& declaration() const { return implementation_.declaration(); }
  const ImplementationSpec& spec() const { return implementation_.spec(); }
  bool is_tolerant() const { return options_.tolerant; }
  /// A new empty folder, removed when the case ends unless it is being debugged.
  std::filesystem::path new_directory();
  /// Comes before a case takes that much. Throws InputError if the machine has no room.
  void make_room(const Room& needed);
  /// The same, and then gives what `make` returns for an empty folder. A large case gets what the
  /// last one has made instead, if the key is the same, so the key must name all that decides it.
  template <class T>
  std::shared_ptr<const T> reusable(const std::string& key, const Room& needed,
                                    const std::function<T(const std::filesystem::path&)>& make) {
    return std::static_pointer_cast<const T>(
        reuse_or_make(typeid(T).name() + key, needed, [&](const std::filesystem::path& folder) {
          return std::make_shared<const T>(make(folder));
        }));
  }

  Reply invoke(Call call);
  /// The latest value of each fact, since the last call that took no state.
  const Settings& facts() const { return facts_; }
  /// The fact `kernel`, or nothing.
  std::string kernel() const;
  /// Later calls ask an emulated device for the opposite order of blocks and waves.
  void reverse_schedule() { schedule_ ^= 1; }
  /// For the rest of the case. It comes before any earlier one.
  void intercept(Interceptor interceptor) {
    interceptors_.insert(interceptors_.begin(), std::move(interceptor));
  }

  /// Every element is within its bound, and an all-zero output would not have been.
  void expect_within(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                     const Hypotheses& hypotheses = {});
  /// A second output agrees with the first, which is within its bounds. Each of two correct runs is
  /// within its own bound of its reference, so they differ by at most the sum, and by what their
  /// references do. `labels` are the second's.
  void expect_agreement(const Grid<double>& first, const Estimates& of_first,
                        const Grid<double>& second, const Estimates& of_second,
                        const Labels& labels);
  /// Same type, shape and values; otherwise a wrong layout.
  void expect_same(const std::string& name, const Tensor& actual, const Tensor& expected,
                   const Hypotheses& hypotheses = {});
  /// `cause` is for an expectation whose failure proves one. The transcript cannot show what
  /// `holds` meant, so first record() that, unless a later expectation would fail too.
  void expect(bool holds, FailureKind kind, const std::string& otherwise,
              const std::optional<Cause>& cause = {});

  void record(TranscriptStep step);

  /// Runs `steps`, and gives the failure that ended them if it is one of the `stops`. Any other is
  /// the case's. The caller judges the absence of a stop that is required.
  std::optional<Failure> stop_in(const Stops& stops, const std::function<void()>& steps);
  /// Runs `check` on a worker of its own, which ends with it.
  void in_new_worker(const ImplementationSpec& spec, const std::function<void(Trial&)>& check);
  /// Runs `check`. If there is a reason why the case is not supported, a refusal passes too.
  void allow_refusal_if(const std::optional<std::string>& unsupported_reason,
                        const std::function<void()>& check);
  void note(std::string remark) { evidence_.notes.insert(std::move(remark)); }

  const Evidence& evidence() const { return evidence_; }

 private:
  std::shared_ptr<const void> reuse_or_make(const std::string& key, const Room& needed,
                                            const LargeCases::Make& make);
  /// Holds each element to its bound. False if the bounds did not decide.
  bool judge(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
             const Hypotheses& hypotheses);
  void record_within(const Grid<double>& actual, const Estimates& expected, const Labels& labels);

  Implementation& implementation_;
  Index schedule_;
  TrialOptions options_;
  std::vector<Interceptor> interceptors_;
  std::string last_operation_;
  std::string last_family_;
  /// The type of the last call's last output.
  std::string last_type_;
  Settings facts_;
  std::optional<TemporaryDirectory> scratch_;
  Index directories_ = 0;
  Evidence evidence_;
};

}  // namespace qc
