// Workgroups run one after another. One that waits for another is set aside, and stays resident.

#include "interpreter/machine/launch.hpp"

#include <cfenv>
#include <list>

#include "interpreter/machine/workgroup.hpp"

namespace interpreter {
namespace {

using Status = Workgroup::Status;

/// Arithmetic must not depend on how the caller has set the processor to round or to flush.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

Status advance(Workgroup& workgroup, const Dispatch& dispatch) {
  try {
    return workgroup.run(dispatch.launch.instruction_limit);
  } catch (const UnwrittenRead&) {
    return finish_with_unwritten_lds(workgroup, dispatch) ? Status::kEnded
                                                          : advance(workgroup, dispatch);
  }
}

/// Runs the waiting workgroups until no more than `most` are left.
void drain(std::list<Workgroup>& waiting, std::size_t most, const Dispatch& dispatch) {
  while (waiting.size() > most) {
    const u64 changes = dispatch.global.changes();
    bool all_spin = true;
    waiting.remove_if([&](Workgroup& workgroup) {
      const Status status = advance(workgroup, dispatch);
      all_spin &= status == Status::kSpinning;
      return status == Status::kEnded;
    });
    if (all_spin && changes == dispatch.global.changes())
      waiting.front().hang("it repeats the same steps forever");
  }
}

}  // namespace

void run(Program& program, const Launch& launch, GlobalMemory& global) {
  const DefaultArithmetic arithmetic;
  const Dispatch dispatch(program, launch, global);
  // The stand-in reports an occupancy of one, and hand-tuned launchers assume up to two.
  const std::size_t most_resident = std::size_t{2} * program.target().architecture->multiprocessors;
  std::list<Workgroup> waiting;
  Workgroup workgroup(dispatch);
  for (u32 z = 0; z < launch.grid[2]; ++z) {
    for (u32 y = 0; y < launch.grid[1]; ++y) {
      for (u32 x = 0; x < launch.grid[0]; ++x) {
        workgroup.start({x, y, z});
        if (advance(workgroup, dispatch) == Status::kEnded) continue;
        waiting.push_back(workgroup);
        drain(waiting, most_resident - 1, dispatch);
      }
    }
  }
  drain(waiting, 0, dispatch);
}

}  // namespace interpreter
