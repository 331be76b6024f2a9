#include "suites/harness/check/trial.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

/// Whole numbers in 32-bit words are packed codes, which read best in hexadecimal.
std::string element_text(const Tensor& tensor, Index position) {
  const double value = tensor.at(position);
  if (tensor.dtype() != DType::kI32) return fmt::format("{}", value);
  return fmt::format("{:#010x}", static_cast<std::uint32_t>(static_cast<std::int32_t>(value)));
}

bool is_among(const std::string& operation, const Words& names) {
  return std::ranges::count(names, operation) + std::ranges::count(names, "*") != 0;
}

bool has_fp8_nan(const Reply& reply) {
  for (const auto& [name, output] : reply.outputs) {
    for (Index position = 0; is_fp8(output.dtype()) && position < output.size(); ++position) {
      if (std::isnan(output.at(position))) return true;
    }
  }
  return false;
}

}  // namespace

Reply invoke_telling_nans(Implementation& implementation, const Call& call) {
  try {
    return implementation.invoke(call);
  } catch (const Failure& failure) {
    const auto is_fp8_output = [](const Call::Argument& argument) {
      return !argument.contents && is_fp8(argument.layout.dtype);
    };
    if (failure.kind != FailureKind::kUnwrittenOutput ||
        std::ranges::none_of(call.arguments, is_fp8_output))
      throw;
    Call again = call;
    again.fp8_cleared = true;
    Reply reply = implementation.invoke(again);
    if (!has_fp8_nan(reply)) throw;
    return reply;
  }
}

std::filesystem::path Trial::new_directory() {
  if (!spec().debugging && !scratch_) scratch_.emplace();
  const std::filesystem::path& parent = scratch_ ? scratch_->path() : spec().debugging->folder;
  while (true) {
    std::filesystem::path directory = parent / std::to_string(directories_++);
    if (std::filesystem::create_directory(directory)) return directory;
  }
}

void Trial::make_room(const Room& needed) {
  if (needed.is_large()) implementation_.make_room(needed);
}

std::shared_ptr<const void> Trial::reuse_or_make(const std::string& key, const Room& needed,
                                                 const LargeCases::Make& make) {
  if (needed.is_large() && !spec().debugging)
    return implementation_.reuse_or_make(key, needed, make);
  make_room(needed);
  return make(new_directory());
}

Reply Trial::invoke(Call call) {
  // A saved case may be run on an implementation that would never have been sent it.
  if (call.operation != protocol::kReleaseOperation) declaration().require({call.operation});
  last_operation_ = call.operation;
  last_family_ = call.family;
  for (const Call::Argument& argument : call.arguments) {
    if (!argument.contents) last_type_ = name_of(argument.layout.dtype);
  }
  call.set("schedule", schedule_);
  for (const Interceptor& interceptor : interceptors_) {
    if (interceptor.adjust) interceptor.adjust(call);
  }
  if (options_.transcript != nullptr) record(call);
  if (call.handle == 0) facts_.clear();
  Reply reply = options_.answer ? options_.answer(call, implementation_)
                                : invoke_telling_nans(implementation_, call);
  for (const Interceptor& interceptor : interceptors_) {
    if (interceptor.restore) interceptor.restore(reply);
  }
  add_to(evidence_.instructions, reply.instructions);
  for (const auto& [name, value] : reply.facts) facts_[name] = value;
  if (!kernel().empty()) evidence_.kernels.insert(kernel());
  if (options_.transcript != nullptr) record(reply);
  return reply;
}

std::string Trial::kernel() const {
  const auto found = facts_.find("kernel");
  return found == facts_.end() ? "" : found->second;
}

void Trial::expect_within(const Grid<double>& actual, const Estimates& expected,
                          const Labels& labels, const Hypotheses& hypotheses) {
  record_within(actual, expected, labels);
  if (!judge(actual, expected, labels, hypotheses) || last_family_.empty()) return;
  const std::optional<Gain> gain =
      gain_of(actual, expected, declaration().numerics(last_family_, facts_));
  if (!gain) return;
  // Kernels take one path for a few rows, and another for many.
  constexpr Index kFewRows = 8;
  const std::string rows =
      fmt::format("{} with {} {} {}s", last_type_, actual.rows() <= kFewRows ? "at most" : "over",
                  kFewRows, labels.row);
  for (const std::string& group : {kAllOutputs, last_type_, rows, kernel()}) {
    if (!group.empty()) evidence_.gains[group].add(*gain);
  }
}

bool Trial::judge(const Grid<double>& actual, const Estimates& expected, const Labels& labels,
                  const Hypotheses& hypotheses) {
  expect(actual.rows() == expected.rows() && actual.cols() == expected.cols(),
         FailureKind::kWrongLayout,
         fmt::format("{} has {} rows of {}, and should have {} of {}", labels.tensor, actual.rows(),
                     actual.cols(), expected.rows(), expected.cols()));
  for (const Interceptor& interceptor : interceptors_) {
    if (!interceptor.accepts) continue;
    expect(interceptor.accepts(actual, expected), FailureKind::kWrongValues,
           "the criterion rejects " + labels.tensor);
    return false;
  }
  const Comparison comparison(actual, expected);
  if (options_.tolerant) {
    if (!comparison.passed()) record(Tolerated{});
    return false;
  }
  if (!comparison.passed()) {
    Diagnosis diagnosis = options_.explain
                              ? diagnose(actual, expected, labels, hypotheses, options_.suspect)
                              : Diagnosis{};
    diagnosis.map = comparison.error_map(labels);
    throw Failure(FailureKind::kWrongValues, last_operation_, comparison.describe(labels),
                  diagnosis);
  }
  expect(!comparison.zeros_would_pass(), FailureKind::kWeakCase,
         fmt::format("an all-zero {} would pass, so this case checks nothing", labels.tensor));
  evidence_.worst_ratio = std::max(evidence_.worst_ratio, comparison.worst_ratio());
  evidence_.slack = std::max(evidence_.slack, comparison.median_slack());
  return true;
}

void Trial::expect_agreement(const Grid<double>& first, const Estimates& of_first,
                             const Grid<double>& second, const Estimates& of_second,
                             const Labels& labels) {
  // Outputs that are each within their own bounds agree, so a reader needs only those.
  record_within(second, of_second, labels);
  Estimates expected = exactly(first);
  for (std::size_t i = 0; Estimate& cell : expected.cells()) {
    cell.value += of_second.cells()[i].value - of_first.cells()[i].value;
    cell.add_error(of_first.cells()[i].bound() + of_second.cells()[i].bound());
    ++i;
  }
  judge(second, expected, labels, {});
}

void Trial::expect_same(const std::string& name, const Tensor& actual, const Tensor& expected,
                        const Hypotheses& hypotheses) {
  expect(actual.dtype() == expected.dtype() && actual.shape() == expected.shape(),
         FailureKind::kWrongLayout,
         fmt::format("{} is {}, and should be {}", name, actual.type_and_shape(),
                     expected.type_and_shape()));
  record(ExpectedSame{name, actual, expected});
  if (actual == expected) return;
  if (options_.tolerant) return record(Tolerated{});
  const Index count = actual.size();
  const Index width = size_of(actual.dtype());
  Index differing = 0;
  Index first = 0;
  for (Index position = count; position-- > 0;) {
    const std::byte* element = actual.data() + position * width;
    if (std::equal(element, element + width, expected.data() + position * width)) continue;
    ++differing;
    first = position;
  }
  throw Failure(
      FailureKind::kWrongLayout, last_operation_,
      fmt::format("{} of {} elements of {} ({}) differ\nfirst: {}: expected {}, got {}", differing,
                  count, name, actual.type_and_shape(), coordinates_of(first, actual.shape()),
                  element_text(expected, first), element_text(actual, first)),
      options_.explain ? diagnose(actual.to_grid(), exactly(expected.to_grid()), {name}, hypotheses,
                                  options_.suspect)
                       : Diagnosis{});
}

void Trial::expect(bool holds, FailureKind kind, const std::string& otherwise,
                   const std::optional<Cause>& cause) {
  if (!holds) throw Failure(kind, last_operation_, otherwise, {.cause = cause});
  ++evidence_.checks;
}

void Trial::record(TranscriptStep step) {
  if (options_.transcript != nullptr) options_.transcript->push_back(std::move(step));
}

void Trial::record_within(const Grid<double>& actual, const Estimates& expected,
                          const Labels& labels) {
  const bool comparable = actual.rows() == expected.rows() && actual.cols() == expected.cols();
  if (options_.transcript != nullptr && comparable && !(labels.derived && options_.tolerant))
    record(ExpectedWithin{labels.tensor, actual, expected});
}

std::optional<Failure> Trial::stop_in(const Stops& stops, const std::function<void()>& steps) {
  std::optional<Failure> stop;
  record(stops);
  try {
    steps();
  } catch (const Failure& failure) {
    const bool allowed =
        (failure.kind == FailureKind::kRefused && is_among(failure.operation, stops.refusing)) ||
        (failure.kind == FailureKind::kError && is_among(failure.operation, stops.failing));
    if (!allowed) throw;
    stop = failure;
    ++evidence_.checks;
  }
  record(EndOfStops{});
  return stop;
}

void Trial::in_new_worker(const ImplementationSpec& spec,
                          const std::function<void(Trial&)>& check) {
  record(NewWorker{spec});
  Implementation implementation(spec);
  Trial other(implementation, schedule_, options_);
  check(other);
  expect(other.evidence_.checks > 0, FailureKind::kWeakCase,
         "nothing was expected of the second worker");
  evidence_.notes.merge(other.evidence_.notes);
  add_to(evidence_.instructions, other.evidence_.instructions);
}

void Trial::allow_refusal_if(const std::optional<std::string>& unsupported_reason,
                             const std::function<void()>& check) {
  if (!unsupported_reason) return check();
  try {
    if (!stop_in({}, check)) return;
  } catch (const Failure& failure) {
    if (failure.kind == FailureKind::kWeakCase) throw;
    Diagnosis diagnosis = failure.diagnosis;
    diagnosis.undeclared = true;
    throw Failure(failure.kind, failure.operation,
                  fmt::format("{}\nnot declared: {}; refuse such a case, or get it right",
                              failure.what(), *unsupported_reason),
                  diagnosis);
  }
  evidence_.declined = true;
  note("refused, outside the declaration: " + *unsupported_reason);
}

}  // namespace qc
