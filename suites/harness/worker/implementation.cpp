#include "suites/harness/worker/implementation.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <exception>
#include <tuple>

#include <fmt/format.h>

#include "suites/harness/check/failure.hpp"
#include "suites/harness/worker/arena.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/failed_call.hpp"
#include "suites/harness/worker/guarded_buffer.hpp"
#include "suites/harness/worker/installation.hpp"
#include "suites/harness/worker/launchers.hpp"
#include "suites/harness/worker/process.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

/// Importing an engine can take far longer than any call.
constexpr double kLeastStartSeconds = 300;
/// In processor time, which does not depend on how busy the machine is.
constexpr Seconds kCheapStart{0.05};
/// Coverage tools and leak checkers write their results at a normal exit. A profiler takes longer.
constexpr Seconds kTimeToExit{2};
constexpr Seconds kTimeToExitWrapped{30};
constexpr Seconds kNoLimit{HUGE_VAL};

std::vector<GuardedBuffer> place(const Call& call, const Declaration& declaration,
                                 Surround surround) {
  std::vector<GuardedBuffer> buffers;
  for (const Call::Argument& argument : call.arguments) {
    buffers.emplace_back(argument.name, sent_layout(call, argument, declaration), argument.contents,
                         buffers.empty() ? 0 : buffers.back().end(), surround);
    if (call.fp8_cleared) buffers.back().clear_if_fp8();
  }
  return buffers;
}

StridedTensor read_given(const JsonView& description, std::span<const std::byte> arena) {
  const std::optional<DType> dtype = dtype_named(description["dtype"].text());
  if (!dtype) description["dtype"].reject("is not a known type");
  const StridedLayout layout{*dtype, description["shape"].integers(),
                             description["strides"].integers()};
  const auto memory =
      arena.subspan(description["offset"].integer_in(0, std::ssize(arena) - layout.span_bytes()),
                    layout.span_bytes());
  return {layout, {memory.begin(), memory.end()}};
}

Process::Options process_options(const ImplementationSpec& spec) {
  if (spec.debugging) return {kNoLimit, spec.debugging->output};
  return {spec.wrap.empty() ? kTimeToExit : kTimeToExitWrapped};
}

/// Throws what the interpreter's notice of a stop amounts to.
[[noreturn]] void throw_stop(const JsonView& notice, const std::string& operation) {
  const std::string stop = notice["stop"].text();
  const std::string message = notice["message"].text();
  if (stop == "unsupported") throw interpreter_limit(message);
  throw Failure(stop == "hang" ? FailureKind::kHang : FailureKind::kCrash, operation, message);
}

/// The dynamic linker ends a process that calls a HIP function which the stand-in does not define.
void skip_if_hip_lacks_function(std::string_view message) {
  constexpr std::string_view kSign = "undefined symbol: ";
  const std::size_t sign = message.rfind(kSign);
  if (sign == std::string_view::npos) return;
  std::string_view name = message.substr(sign + kSign.size());
  name = name.substr(0, name.find_first_of(", \n"));
  if (name.starts_with("hip") || name.starts_with("__hip"))
    throw interpreter_limit(
        fmt::format("the interpreter does not support the runtime call {}", name));
}

/// Fills the reply's tensors. Throws unless the call succeeded and wrote just what it should.
void read_results(const Call& call, const JsonView& answer,
                  const std::vector<GuardedBuffer>& buffers, std::span<const std::byte> arena,
                  Reply& reply) {
  for (const GuardedBuffer& buffer : buffers) buffer.check_untouched(arena, call.operation);
  if (const std::string status = answer["status"].text(); status != "ok") {
    if (status == "device-lost") throw DeviceLost(answer["message"].text_or(""));
    if (status == "skipped") throw Skip(answer["message"].text_or(""));
    const FailureKind kind = status == "refused" || status == "late-write"
                                 ? kFailureNames.parse(status)
                                 : FailureKind::kError;
    throw Failure(kind, call.operation, answer["message"].text_or(""));
  }
  for (const GuardedBuffer& buffer : buffers) {
    if (buffer.is_output())
      reply.outputs.emplace(buffer.name(), buffer.read(arena, call.operation));
  }
  for (const auto& [name, description] : answer["tensors"].members()) {
    reply.given.emplace(name, read_given(description, arena));
  }
}

}  // namespace

struct Implementation::Worker {
  Worker(std::vector<std::string> command, const Settings& environment,
         const ImplementationSpec& spec)
      : process(std::move(command), environment, process_options(spec)),
        arena(process.arena_descriptor()),
        emulated(!spec.emulate.empty()),
        patient(spec.debugging.has_value()) {}

  /// The greeting or the reply. A stop of the interpreter outweighs whatever the implementation
  /// does next, since it may ignore the error, or abort on it.
  JsonView receive(double timeout_seconds, const std::string& operation) {
    const Seconds timeout = patient ? kNoLimit : Seconds(timeout_seconds);
    std::optional<JsonView> stop;
    JsonView message;
    outlived_stop = false;
    try {
      while (true) {
        message = JsonView::parse(process.receive(timeout, operation), "the worker's reply");
        if (!message["stop"].present()) break;
        if (!stop) stop = message;
      }
    } catch (const Failure& failure) {
      ended = true;
      if (stop) throw_stop(*stop, operation);
      if (emulated) skip_if_hip_lacks_function(failure.what());
      throw;
    }
    outlived_stop = stop.has_value();
    if (stop) throw_stop(*stop, operation);
    if (emulated) skip_if_hip_lacks_function(message["message"].text_or(""));
    return message;
  }

  Process process;
  Arena arena;
  bool emulated;
  bool patient;
  bool ended = false;
  /// It answered the last request after the interpreter had stopped a kernel, which does no harm.
  bool outlived_stop = false;
  bool holds_state = false;
  bool started_cheaply = false;
};

Implementation::Implementation(ImplementationSpec spec) : spec_(std::move(spec)) {
  start();
}

Implementation::~Implementation() = default;

void Implementation::start() {
  Settings environment = spec_.environment;
  environment["QUANTCHECK_MUTANTS"] = fmt::format("{}", fmt::join(spec_.mutants, ","));
  // Set even when empty, so that no run is emulated without saying so.
  environment[protocol::kEmulateVariable] = spec_.emulate;
  environment[protocol::kInterpreterVariable] = interpreter_library();
  std::vector<std::string> command = worker_command(spec_);
  if (spec_.sanitize) put_under_sanitizer(command, environment);
  if (!spec_.wrap.empty()) put_under(spec_.wrap, command);
  worker_ = std::make_unique<Worker>(std::move(command), environment, spec_);

  JsonView hello;
  try {
    hello = worker_->receive(std::max(spec_.timeout_seconds, kLeastStartSeconds), "start");
  } catch (const Failure& failure) {
    throw InputError(spec_.name, fmt::format("cannot be started: it {}", failure.what()));
  } catch (const Skip& limit) {
    throw Unavailable(fmt::format("{} cannot run here: {}", spec_.name, limit.what()));
  }
  const std::string status = hello["status"].text();
  const std::string message = hello["message"].text_or("");
  if (status == "refused")
    throw Unavailable(fmt::format("{} cannot run here: {}", spec_.name, message));
  if (status != "ok") throw InputError(spec_.name, "cannot be started: " + message);

  worker_->started_cheaply = spec_.wrap.empty() && worker_->process.processor_time() < kCheapStart;
  try {
    declaration_ = {hello["operations"].texts(), settings_of(hello["declarations"]),
                    settings_of(hello["withdrawn"])};
  } catch (const InputError& error) {
    throw InputError(spec_.name, error.what());
  }
  if (!spec_.emulate.empty()) {
    declaration_.override_value("backend", "interpreter");
    declaration_.override_value("architecture", spec_.emulate + ":emulated");
  }
  if (!spec_.numerics.empty()) judge_by(spec_.numerics);
}

void Implementation::judge_by(const std::string& numerics) {
  numerics_named(numerics);
  spec_.numerics = numerics;
  declaration_.override_value("numerics", spec_.numerics);
}

void Implementation::with_numerics(const std::string& numerics,
                                   const std::function<void()>& steps) {
  const std::pair before(spec_.numerics, declaration_);
  judge_by(numerics);
  steps();
  std::tie(spec_.numerics, declaration_) = before;
}

Reply Implementation::invoke(const Call& call) {
  if (!worker_) start();
  try {
    return exchange(call);
  } catch (const Failure& failure) {
    // After these the process is gone, or its memory may be damaged.
    using enum FailureKind;
    const bool is_grave = failure.kind == kCrash || failure.kind == kHang ||
                          failure.kind == kOutOfBoundsWrite || failure.kind == kLateWrite;
    if (is_grave && !worker_->outlived_stop) worker_.reset();
    // How much memory an implementation takes for itself is not known beforehand.
    if (large_cases_.in_progress() && failure.kind == kCrash &&
        std::string_view(failure.what()).starts_with(ending_of(SIGKILL))) {
      throw InputError(fmt::format(
          "the worker was killed in {} of a large case, as happens when memory runs out. That is "
          "no failed check: run it with more memory",
          call.operation));
    }
    throw;
  } catch (const Skip&) {
    if (worker_->ended) worker_.reset();
    throw;
  }
}

void Implementation::make_room(const Room& needed) {
  empty_arena();
  large_cases_.begin(needed);
}

std::shared_ptr<const void> Implementation::reuse_or_make(const std::string& key,
                                                          const Room& needed,
                                                          const LargeCases::Make& make) {
  if (std::shared_ptr<const void> kept = large_cases_.resume(key)) return kept;
  make_room(needed);
  return large_cases_.keep(key, make);
}

void Implementation::release_all() {
  std::exception_ptr failure;
  try {
    release_state();
  } catch (const Failure&) {
    failure = std::current_exception();
  }
  if (large_cases_.in_progress() && room_is_shared()) empty_arena();
  large_cases_.end();
  if (failure) std::rethrow_exception(failure);
}

void Implementation::empty_arena() {
  if (worker_) discard_pages(worker_->arena.map());
}

void Implementation::release_state() {
  if (!worker_ || !std::exchange(worker_->holds_state, false)) return;
  try {
    invoke(Call(protocol::kReleaseOperation));
  } catch (const Skip&) {
    // The case has been judged. The state goes with the process.
    worker_.reset();
  }
}

void Implementation::replace_worker_if_cheap() {
  if (worker_ && worker_->started_cheaply) worker_.reset();
}

Reply Implementation::exchange(const Call& call) {
  const std::vector<GuardedBuffer> buffers =
      place(call, declaration_, spec_.sanitize ? Surround::kNothing : call.surround);
  const Index used = buffers.empty() ? 0 : buffers.back().end();
  worker_->arena.reserve(used);
  Json tensors = Json::object();
  for (const GuardedBuffer& buffer : buffers) {
    buffer.write(worker_->arena.map());
    tensors[buffer.name()] = buffer.describe();
  }
  const Json request{{"operation", call.operation},
                     {"handle", call.handle},
                     {"attributes", call.attributes.to_json()},
                     {"tensors", tensors},
                     {"watched", call.watched},
                     {"free_offset", used}};
  worker_->process.send(compact(request));
  const JsonView answer = worker_->receive(spec_.timeout_seconds, call.operation);

  Reply reply{answer["handle"].integer_or(0), settings_of(answer["facts"])};
  for (const auto& [mnemonic, count] : answer["instructions"].members())
    reply.instructions[mnemonic] = count.integer();
  worker_->holds_state |= reply.handle != 0;
  try {
    read_results(call, answer, buffers, worker_->arena.map(), reply);
  } catch (const Failure& failure) {
    throw FailedCall(failure, reply.facts);
  }
  return reply;
}

}  // namespace qc
