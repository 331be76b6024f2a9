#include "suites/tools/export/recording.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "suites/harness/run/runner.hpp"
#include "suites/harness/worker/failed_call.hpp"

namespace qc {
namespace {

/// An implementation, called with the recording's handles in place of its own.
class Callee {
 public:
  bool has_state_for(const Call& call) const {
    return call.handle == 0 || handles_.contains(call.handle);
  }

  Reply invoke(Implementation& implementation, Call call, Index number) {
    if (call.handle != 0) call.handle = handles_.at(call.handle);
    Reply reply = invoke_telling_nans(implementation, call);
    if (reply.handle != 0) handles_[number + 1] = std::exchange(reply.handle, number + 1);
    return reply;
  }

 private:
  std::map<Handle, Handle> handles_;
};

class StandIn {
 public:
  explicit StandIn(bool computes) : computes_(computes) {}

  /// Answers the last of the calls.
  Reply answer(const std::vector<Call>& calls) {
    const Call& call = calls.back();
    if (std::optional<Reply> reply = computed(calls)) return *std::move(reply);
    Reply zeros{.handle = std::ssize(calls)};
    for (const auto& [name, layout, contents] : call.arguments) {
      if (contents) continue;
      zeros.outputs[name] = {
          layout.dtype, layout.shape,
          std::vector<std::byte>(element_count(layout.shape) * size_of(layout.dtype))};
    }
    return zeros;
  }

 private:
  std::optional<Reply> computed(const std::vector<Call>& calls) try {
    if (!computes_) return std::nullopt;
    if (!builtin_) builtin_.emplace(ImplementationSpec());
    const Index last = std::ssize(calls) - 1;
    const Handle handle = calls.back().handle;
    if (!callee_.has_state_for(calls.back())) {
      callee_.invoke(*builtin_, calls[handle - 1], handle - 1);
      for (Index number = handle; number < last; ++number) {
        if (calls[number].handle == handle && calls[number].arguments.empty())
          callee_.invoke(*builtin_, calls[number], number);
      }
    }
    if (!callee_.has_state_for(calls.back())) return std::nullopt;
    return callee_.invoke(*builtin_, calls.back(), last);
  } catch (const Failure&) {
    return std::nullopt;
  }

  bool computes_;
  std::optional<Implementation> builtin_;
  Callee callee_;
};

bool judges_values(const TranscriptStep& step) {
  return std::holds_alternative<ExpectedWithin>(step) || std::holds_alternative<ExpectedSame>(step);
}

}  // namespace

Recording::Recording(const Property& property, const Params& params, Implementation& implementation)
    : property_(property), params_(params), implementation_(implementation) {
  const CaseResult result = record(std::numeric_limits<Index>::max());
  if (result.skipped_because) throw Skip(*result.skipped_because);
  const auto is_tolerated = [](const auto& step) {
    return std::holds_alternative<Tolerated>(step);
  };
  // A property records an expectation just before it judges it.
  shows_failure_ = std::ranges::count(stood_in_, true) != 0 ||
                   std::ranges::any_of(transcript_, is_tolerated) ||
                   (result.failure && !transcript_.empty() && !judges_values(transcript_.back()) &&
                    !std::holds_alternative<Reply>(transcript_.back()));
  // A reply of the wrong form ends the case before its values are judged.
  const auto last = std::ranges::find_if(
      transcript_.rbegin(), transcript_.rend(),
      [](const auto& step) { return std::holds_alternative<Reply>(step) || judges_values(step); });
  if (result.failure && result.failure->kind != FailureKind::kWrongChoice &&
      last != transcript_.rend() && !judges_values(*last) && !stood_in_.back())
    record(std::ssize(stood_in_) - 1);

  for (const TranscriptStep& step : transcript_) {
    if (const auto* reply = std::get_if<Reply>(&step)) replies_.push_back(*reply);
  }
  Index calls = 0;
  transcript_.erase(std::ranges::find_if(transcript_,
                                         [&](const TranscriptStep& step) {
                                           calls += std::holds_alternative<Call>(step) ? 1 : 0;
                                           return is_tolerated(step) && !stood_in_[calls - 1];
                                         }),
                    transcript_.end());
}

CaseResult Recording::record(Index most_calls) {
  transcript_.clear();
  stood_in_.clear();
  std::vector<Call> calls;
  Callee real;
  // Emulating a layer of a real model's size takes minutes.
  StandIn stand_in(property_.input == Input::kGenerated);
  Settings real_facts;
  const auto answer = [&](const Call& call, Implementation& implementation) {
    const Index number = std::ssize(calls);
    calls.push_back(call);
    keep_checkpoint_of(call);
    if (call.handle == 0) real_facts.clear();
    try {
      if (number < most_calls && real.has_state_for(call)) {
        Reply reply = real.invoke(implementation, call, number);
        for (const auto& [name, value] : reply.facts) real_facts[name] = value;
        stood_in_.push_back(false);
        return reply;
      }
    } catch (const Failure& failure) {
      if (const auto* answered = dynamic_cast<const FailedCall*>(&failure)) {
        for (const auto& [name, value] : answered->facts) real_facts[name] = value;
      }
      // Any other failure may have taken the worker, and its state, with it.
      if (failure.kind != FailureKind::kRefused && failure.kind != FailureKind::kError)
        most_calls = number;
    }
    stood_in_.push_back(true);
    Reply reply = stand_in.answer(calls);
    // What the implementation said before it failed, such as how it quantizes, still holds.
    for (const auto& [name, value] : real_facts) reply.facts[name] = value;
    return reply;
  };
  return run_case(property_, params_, implementation_,
                  {.transcript = &transcript_, .answer = answer, .tolerant = true});
}

void Recording::keep_checkpoint_of(const Call& call) {
  // The user's own checkpoint stays where it is.
  if (!call.attributes.has("checkpoint") || property_.input == Input::kSafetensors) return;
  const std::string& folder = call.attributes.text("checkpoint");
  if (checkpoints_.contains(folder)) return;
  const std::filesystem::path copy = copies_.path() / std::to_string(checkpoints_.size());
  std::filesystem::copy(folder, copy, std::filesystem::copy_options::recursive);
  checkpoints_[folder] = copy;
}

Transcript Recording::replayed(const Alteration& alter) const {
  Index number = 0;
  const auto answer = [&](const Call& /*call*/, Implementation& /*implementation*/) {
    if (number == std::ssize(replies_)) throw Skip("the recording has ended");
    Reply reply = replies_[number];
    for (auto& [name, output] : reply.outputs) output = alter(number, name, output);
    for (auto& [name, given] : reply.given)
      given.layout.scatter(alter(number, name, given.values()), given.memory);
    ++number;
    return reply;
  };
  Transcript transcript;
  run_case(property_, params_, implementation_,
           {.transcript = &transcript, .answer = answer, .tolerant = true});
  return transcript;
}

TensorMap tensors_of(const Reply& reply) {
  TensorMap tensors = reply.outputs;
  for (const auto& [name, given] : reply.given) tensors[name] = given.values();
  return tensors;
}

}  // namespace qc
