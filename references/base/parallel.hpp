// The references' threads. They are started for one large piece of work and then joined, so a
// small case starts none, and a process may fork between cases.
#pragma once

#include <functional>

#include "references/base/grid.hpp"

namespace qc {

/// The cores that this process may run on.
Index usable_cores();

/// The most threads that work on references at once, callers included. At first, usable_cores().
void set_reference_threads(Index count);

/// Independent items, such as experts, whose columns are independent too.
struct WorkGrid {
  Index items = 1;
  Index cols = 1;
  /// Columns are cut only at multiples of this.
  Index unit = 1;
  /// About how many multiply-adds there are in all.
  Index cost = 0;
  /// The most columns in one part.
  Index widest = cols;
};

/// Calls `task` for each part of each item, on several threads if the cost repays them. How the
/// columns are cut depends on the threads, so a task's results must not. A task that calls this
/// again stays on its thread. Throws what the first task to fail, in their order, has thrown.
void in_parallel(const WorkGrid& work, const std::function<void(Index item, Range cols)>& task);

}  // namespace qc
