// All of a case as a transcript, even where the implementation fails before the case's end.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// A call that fails leaves nothing to record after it, though the test must judge what a fixed
/// implementation gives. So the built-in answers such a call, or where it cannot, zeros do.
class Recording {
 public:
  /// Changes the values of a tensor in the reply to a call.
  using Alteration = std::function<Tensor(Index call, const std::string& name, const Tensor&)>;

  /// All three must outlive this. Throws Skip if the implementation skips the case.
  Recording(const Property& property, const Params& params, Implementation& implementation);

  /// Calls are numbered from 0, and a handle is one more than the number of the call that gave it.
  /// It ends with the first wrong values, since what is expected later may rest on them.
  const Transcript& transcript() const { return transcript_; }
  /// Whether a call failed, or something that the transcript states did not hold.
  bool shows_failure() const { return shows_failure_; }
  bool was_stood_in_for(Index call) const { return stood_in_.at(call); }
  /// Copies of the checkpoints that the case wrote, by the path that its calls name.
  const std::map<std::string, std::filesystem::path>& checkpoints() const { return checkpoints_; }

  /// Runs the case on the recorded replies, altered. The implementation is not called.
  Transcript replayed(const Alteration& alter) const;

 private:
  /// The implementation gets no more than that many calls.
  CaseResult record(Index most_calls);
  void keep_checkpoint_of(const Call& call);

  const Property& property_;
  const Params& params_;
  Implementation& implementation_;
  Transcript transcript_;
  std::vector<Reply> replies_;
  std::vector<bool> stood_in_;
  bool shows_failure_ = false;
  TemporaryDirectory copies_;
  std::map<std::string, std::filesystem::path> checkpoints_;
};

/// A reply's outputs, and the values of the tensors that it gave.
TensorMap tensors_of(const Reply& reply);

}  // namespace qc
