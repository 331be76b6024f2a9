// Decides whether a read of LDS that was never written matters.
//
// Correct kernels make such reads: compilers widen and speculate loads, and tiles have rows that
// are computed and then dropped. Rules that follow undefined bits through masks and matrix
// instructions would be wrong both ways. So the rest of the workgroup is run several times, with
// other garbage in those bytes each time, and the read is a fault if global memory comes out
// differently.

#include <optional>

#include "interpreter/machine/workgroup.hpp"

namespace interpreter {
namespace {

/// After zeros: NaN or -1, and a large positive number in every format. A maximum drops a NaN.
constexpr u8 kGarbage[] = {0xff, 0x7b};

struct Trial {
  std::optional<Stop> stop;
  bool ended = false;
  GlobalMemory::Bytes changes;
  u64 instructions = 0;
  std::vector<Lds::Read> reads;

  bool agrees_with(const Trial& other) const {
    return stop.has_value() == other.stop.has_value() && ended == other.ended &&
           (!ended || changes == other.changes);
  }
};

/// Runs a copy of the workgroup, and leaves global memory as it was.
Trial try_with(Workgroup copy, const Dispatch& dispatch, Lds::Garbage garbage, u64 limit) {
  Trial trial;
  copy.lds().set_garbage(garbage);
  dispatch.global.start_journal();
  dispatch.program.set_counting(garbage.byte == 0);
  try {
    trial.ended = copy.run(limit) == Workgroup::Status::kEnded;
  } catch (const Stop& stop) {
    trial.stop = stop;
  }
  dispatch.program.set_counting(true);
  trial.changes = dispatch.global.undo();
  if (dispatch.host_calls) {
    std::erase_if(trial.changes, [buffer = dispatch.host_calls->range()](const auto& change) {
      return buffer.holds(address_of(change.first), 1);
    });
  }
  trial.instructions = copy.instructions();
  trial.reads = copy.lds().unwritten_reads();
  return trial;
}

[[noreturn]] void blame(Workgroup& workgroup, const Lds::Read& read) {
  const u32 size = workgroup.lds().size();
  const std::string what =
      Range{0, size}.holds(read.address, read.bytes)
          ? " takes LDS that was never written"
          : " is outside the workgroup's " + std::to_string(size) + " bytes of LDS";
  throw workgroup.stop_at(read.instruction, QC_INTERPRETER_FAULT,
                          describe(Access::kRead, read.address, read.bytes) + what +
                              ", and the kernel's result depends on it");
}

}  // namespace

bool finish_with_unwritten_lds(Workgroup& workgroup, const Dispatch& dispatch) {
  const Trial zeros = try_with(workgroup, dispatch, {}, dispatch.launch.instruction_limit);
  if (zeros.stop && zeros.stop->kind != QC_INTERPRETER_FAULT) throw Stop(*zeros.stop);
  // Garbage may be the bound of a loop.
  const u64 limit =
      zeros.stop ? dispatch.launch.instruction_limit : 4 * zeros.instructions + 100000;
  for (const u8 byte : kGarbage) {
    const Trial other = try_with(workgroup, dispatch, {byte}, limit);
    if (other.stop && other.stop->kind == QC_INTERPRETER_UNSUPPORTED) throw Stop(*other.stop);
    if (other.agrees_with(zeros)) continue;
    for (const Lds::Read& read : other.reads) {
      if (!try_with(workgroup, dispatch, {byte, read.instruction}, limit).agrees_with(zeros))
        blame(workgroup, read);
    }
    blame(workgroup, other.reads.front());
  }
  if (zeros.stop) throw Stop(*zeros.stop);
  if (!zeros.ended) {
    workgroup.lds().set_garbage({kGarbage[0]});
    return false;
  }
  for (const auto& [place, byte] : zeros.changes) *place = byte;
  return true;
}

}  // namespace interpreter
