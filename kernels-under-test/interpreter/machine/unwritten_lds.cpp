// Decides whether a read of LDS that was never written matters.
//
// Correct kernels make such reads: compilers widen and speculate loads, and tiles have rows that
// are computed and then dropped. Rules that follow undefined bits through masks and matrix
// instructions would be wrong both ways. So the rest of the workgroup is run several times, with
// other garbage in those bytes each time, and the read is a fault if memory that the host sees
// comes out differently. Other memory that differs becomes doubtful, and a workgroup that reads it
// is run in the same way.

#include <algorithm>
#include <optional>

#include "interpreter/machine/workgroup.hpp"

namespace interpreter {
namespace {

struct Trial {
  std::optional<Stop> stop;
  bool ended = false;
  GlobalMemory::Journal journal;
  u64 instructions = 0;
  std::vector<Lds::Read> reads;

  bool ends_like(const Trial& other) const {
    return stop.has_value() == other.stop.has_value() && ended == other.ended;
  }
  /// What it leaves in a byte.
  u8 value_at(u8* place) const {
    const auto found =
        std::ranges::lower_bound(journal.changes, place, {}, &GlobalMemory::Byte::first);
    return found != journal.changes.end() && found->first == place ? found->second : *place;
  }
};

class Trials {
 public:
  /// Runs copies of the workgroup, and leaves global memory as it was.
  Trials(Workgroup& workgroup, const Dispatch& dispatch)
      : workgroup_(workgroup), dispatch_(dispatch), limit_(dispatch.launch.instruction_limit) {
    for (int kind = 0; Trial& trial : trials_) {
      trial = run({kind++});
      const Trial& zeros = trials_[0];
      if (trial.stop && (trial.stop->kind == QC_INTERPRETER_UNSUPPORTED ||
                         (&trial == &zeros && trial.stop->kind == QC_INTERPRETER_HANG)))
        throw Stop(*trial.stop);
      // Garbage may be the bound of a loop.
      if (!zeros.stop) limit_ = 4 * zeros.instructions + 100'000;
      if (!trial.ends_like(zeros)) throw blame(kind - 1, nullptr);
    }
    if (trials_[0].stop) throw Stop(*trials_[0].stop);
  }

  bool ended() const { return trials_[0].ended; }

  /// Makes the workgroup's writes.
  void commit() {
    GlobalMemory& global = dispatch_.global;
    std::vector<std::pair<u8*, Doubts::Values>> writes;
    for (const Trial& changer : trials_) {
      for (const auto& [place, ignored] : changer.journal.changes) {
        Doubts::Values values;
        std::ranges::transform(trials_, values.begin(),
                               [at = place](const Trial& trial) { return trial.value_at(at); });
        writes.emplace_back(place, values);
        const int kind = first_that_differs(values);
        if (kind == 0) continue;
        if (!global.is_hidden(address_of(place))) throw blame(kind, place);
        // Finding the cause takes long, and a launch's workgroups nearly always share it.
        if (!dispatch_.doubt) dispatch_.doubt = std::make_shared<Stop>(blame(kind, place));
      }
    }
    for (const u64 address : trials_[kKeptGarbage].journal.settled) global.doubts.clear(address, 1);
    for (const auto& [place, values] : writes) {
      *place = values[kKeptGarbage];
      if (first_that_differs(values) != 0)
        global.doubts.mark(address_of(place), values, dispatch_.doubt);
    }
  }

 private:
  /// 0 if all are the same.
  static int first_that_differs(const Doubts::Values& values) {
    for (int kind = 1; kind < std::ssize(values); ++kind)
      if (values[kind] != values[0]) return kind;
    return 0;
  }

  Trial run(Lds::Garbage garbage) const {
    Trial trial;
    Workgroup copy = workgroup_;
    copy.lds().set_garbage(garbage);
    dispatch_.global.start_journal();
    dispatch_.program.set_counting(garbage.kind == 0);
    try {
      trial.ended = copy.run(limit_) == Workgroup::Status::kEnded;
    } catch (const Stop& stop) {
      trial.stop = stop;
    }
    dispatch_.program.set_counting(true);
    trial.journal = dispatch_.global.undo();
    if (dispatch_.host_calls) {
      std::erase_if(trial.journal.changes,
                    [buffer = dispatch_.host_calls->range()](const auto& change) {
                      return buffer.holds(address_of(change.first), 1);
                    });
    }
    trial.instructions = copy.instructions();
    trial.reads = copy.lds().unwritten_reads();
    return trial;
  }

  /// The read through which that kind of garbage changes the byte at `place`, or how the run ends.
  Stop blame(int kind, u8* place) const {
    const Trial &zeros = trials_[0], &other = trials_[kind];
    for (const Lds::Read& read : other.reads) {
      const Trial alone = run({kind, read.instruction});
      if (!alone.ends_like(zeros) ||
          (place != nullptr && alone.value_at(place) != zeros.value_at(place)))
        return fault_of(read);
    }
    return other.journal.doubt ? *other.journal.doubt : fault_of(other.reads.at(0));
  }

  Stop fault_of(const Lds::Read& read) const {
    const u32 size = workgroup_.lds().size();
    const std::string what =
        Range{0, size}.holds(read.address, read.bytes)
            ? " takes LDS that was never written"
            : " is outside the workgroup's " + std::to_string(size) + " bytes of LDS";
    return workgroup_.stop_at(read.instruction, QC_INTERPRETER_FAULT,
                              describe(Access::kRead, read.address, read.bytes) + what +
                                  ", and the kernel's result depends on it");
  }

  Workgroup& workgroup_;
  const Dispatch& dispatch_;
  u64 limit_;
  std::array<Trial, kGarbage.size()> trials_;
};

}  // namespace

bool finish_with_unwritten_lds(Workgroup& workgroup, const Dispatch& dispatch) {
  Trials trials(workgroup, dispatch);
  if (trials.ended()) {
    trials.commit();
  } else {
    workgroup.lds().set_garbage({kKeptGarbage});
  }
  return trials.ended();
}

}  // namespace interpreter
