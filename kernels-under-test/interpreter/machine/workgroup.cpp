#include "interpreter/machine/workgroup.hpp"

#include <algorithm>
#include <utility>

namespace interpreter {
namespace {

using State = Wave::State;

/// How many instructions pass between two looks at whether a workgroup is waiting.
constexpr u64 kBetweenLooks = 1 << 17;

u64 hash_of(const void* data, u64 bytes) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
}

/// Brent's method of finding a cycle in a sequence.
class CycleFinder {
 public:
  bool repeats(u64 state) {
    if (seen_ > 0 && state == kept_) return true;
    if (std::has_single_bit(++seen_)) kept_ = state;
    return false;
  }

 private:
  u64 seen_ = 0, kept_ = 0;
};

}  // namespace

Workgroup::Workgroup(const Dispatch& dispatch)
    : dispatch_(&dispatch), waves_(dispatch.waves_in_a_workgroup()) {}

void Workgroup::start(const Size3& id) {
  id_ = id;
  clock_ = 0;
  gave_way_ = false;
  lds_.reset(dispatch_->lds_bytes());
  for (int number = 0; Wave& wave : waves_) dispatch_->start(wave, id, number++);
}

Workgroup::Status Workgroup::run(u64 instruction_limit) {
  CycleFinder cycle;
  u64 next_look = clock_ + kBetweenLooks, changes = dispatch_->global.changes();
  while (take_turns()) {
    if (clock_ > instruction_limit)
      hang("it has not ended after " + std::to_string(instruction_limit) + " instructions");
    if (clock_ < next_look) continue;
    next_look = clock_ + kBetweenLooks;
    const bool slept = std::exchange(slept_, false);
    if (changes != dispatch_->global.changes()) {
      changes = dispatch_->global.changes();
      cycle = {};
    } else if (cycle.repeats(fingerprint())) {
      return Status::kSpinning;
    } else if (slept ? clock_ / kBetweenLooks % 8 == 0 : gives_way()) {
      return Status::kQuiet;
    }
  }
  return Status::kEnded;
}

/// A loop that counts while it waits never repeats a state. So a long workgroup lets the later ones
/// run first, but only once, or every workgroup of a kernel that hangs would run to the limit.
bool Workgroup::gives_way() {
  return clock_ > 16 * kBetweenLooks && !dispatch_->global.keeps_journal() &&
         !std::exchange(gave_way_, true);
}

/// Gives each wave a turn, and says whether any is left.
bool Workgroup::take_turns() {
  bool ran = false, left = false;
  for (Wave& wave : waves_) {
    if (wave.state == State::kRunning) {
      take_turn(wave);
      ran = true;
    }
    left |= wave.state != State::kEnded;
  }
  if (left && !ran) hang("its waves wait at a barrier that one of them never signalled");
  release_barrier();
  return left;
}

void Workgroup::take_turn(Wave& wave) {
  wave.lds = &lds_;
  wave.clock = clock_;
  HostCalls* host = dispatch_->host_calls.get();
  try {
    dispatch_->program.run(wave);
    if (host != nullptr) host->answer(/*print=*/dispatch_->program.is_counting());
  } catch (const Stop& stop) {
    std::string printed = host != nullptr ? host->last_printed() : "";
    printed.erase(printed.find_last_not_of('\n') + 1);
    throw stop_at(wave.pc, stop.kind,
                  stop.what() + (printed.empty() ? "" : ", after it printed \"" + printed + '"'));
  }
  clock_ = wave.clock;
  if (wave.state == State::kSleeping) {
    wave.state = State::kRunning;
    slept_ = true;
  }
}

void Workgroup::release_barrier() {
  // As on the hardware, the barrier does not wait for a wave that has ended.
  const bool complete = std::ranges::all_of(
      waves_, [](const Wave& wave) { return wave.signalled || wave.state == State::kEnded; });
  for (Wave& wave : waves_) {
    if (complete) wave.signalled = false, wave.released = true;
    if (wave.state == State::kAtBarrier && (wave.released || waves_.size() == 1))
      wave.state = State::kRunning, wave.released = false;
  }
}

u64 Workgroup::fingerprint() const {
  u64 hash = hash_of(lds_.data(), lds_.size());
  const auto add = [&hash](const void* data, u64 bytes) {
    hash = hash * 0x9e3779b97f4a7c15 + hash_of(data, bytes);
  };
  for (const Wave& wave : waves_) {
    const u64 rest[] = {wave.pc,        wave.mode,     wave.scc,
                        wave.signalled, wave.released, static_cast<u64>(wave.state)};
    add(rest, sizeof rest);
    add(wave.s.data(), sizeof wave.s);
    add(wave.v.data(), wave.v.size() * sizeof(Row));
    add(wave.scratch.data(), wave.scratch.size());
  }
  return hash;
}

Stop Workgroup::stop_at(u64 pc, qc_interpreter_stop kind, const std::string& message) const {
  return {kind, message + "; in workgroup (" + std::to_string(id_[0]) + ", " +
                    std::to_string(id_[1]) + ", " + std::to_string(id_[2]) + ") of " +
                    dispatch_->program.describe(pc)};
}

void Workgroup::hang(const std::string& reason) const {
  const auto waiting = std::ranges::count(waves_, State::kAtBarrier, &Wave::state);
  auto shown = std::ranges::find(waves_, State::kRunning, &Wave::state);
  std::string message = "the kernel hangs: " + reason;
  if (shown == waves_.end()) {
    shown = std::ranges::find(waves_, State::kAtBarrier, &Wave::state);
  } else if (waiting > 0) {
    message += ", while " + std::to_string(waiting) + " of " + std::to_string(waves_.size()) +
               " waves wait at a barrier";
  }
  throw stop_at(shown->pc, QC_INTERPRETER_HANG, message);
}

}  // namespace interpreter
